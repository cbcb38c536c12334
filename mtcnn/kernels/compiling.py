"""The one way that a function becomes a compiled kernel."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import overload

# Numba's cache notices a change to a kernel's own file, but not to the kernels that it calls, the constants that it
# imports, or bounds checking. A test holds every kernel's globals to these sources.
_PACKAGE = Path(__file__).parent.parent
STAMPED = sorted(_PACKAGE.glob("kernels/*.py"))
STAMPED += [_PACKAGE / name for name in ("nets/layers.py", "nets/mirror.py", "crops/targets.py", "training/graph.py")]
_STAMP = zlib.crc32(b"".join(path.read_bytes() for path in STAMPED), bool(numba.config.BOUNDSCHECK))  # type: ignore[attr-defined]
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


class _ForgivingCache(FunctionCache):
    """A file that a kill or a full disk has cut off costs a compilation, and no more."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # The public method first imports all that Numba can compile, and SciPy, which is a third of start-up.
            return self._load_overload(signature, context)
        except Exception:  # Unpickling a damaged file raises errors of many kinds.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    function.__qualname__ += f"_{_STAMP:x}"
    return cast("Function", numba.njit(function, **_OPTIONS, **options))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiled on first use, cached on disk, and run without the GIL. It cannot allocate."""
    compiled: Any = _compile(function)
    # Where neither the package's folder nor the user's cache is writable, each process compiles.
    with suppress(RuntimeError):
        compiled._cache = _ForgivingCache(function)
    return cast("Function", compiled)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel, which Python cannot call."""
    return _compile(function, no_cpython_wrapper=True)


def by_type(choose: Callable[..., Any]) -> Callable[..., Any]:
    """A part of a kernel that is whichever `inner` function `choose` returns for the types of its arguments."""

    def chosen(*arguments: Any) -> Any:
        raise NotImplementedError("only a kernel can call this")

    overload(chosen, jit_options=_OPTIONS, strict=False)(lambda *types: choose(*types).py_func)
    return chosen
