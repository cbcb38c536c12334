"""The error that a user can fix, and the checks that raise it."""

import importlib
import numbers
from collections.abc import Sequence
from types import ModuleType
from typing import Any


class MtcnnError(ValueError):
    """Bad input or a bad setting. The message names the cause; the command line prints it without a traceback."""


class UsageError(MtcnnError):
    """A setting is out of range or at odds with another."""


def differences(earlier: dict[str, Any], wanted: dict[str, Any]) -> str:
    return "; ".join(
        f"{name} was {earlier.get(name)} and is now {wanted.get(name)}"
        for name in wanted | earlier
        if earlier.get(name) != wanted.get(name)
    )


def check_range(name: str, value: object, low: float, high: float) -> None:
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise UsageError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be {' or '.join(str(it) for it in choices if it is not None)}, not {value!r}")


def check_version(path: object, found: object, newest: int) -> None:
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise MtcnnError(
            f"{path} has format version {found}, and this release reads up to {newest}; upgrade mtcnn-cascade"
        )


def check_fields(path: object, content: dict[str, Any], **kinds: Any) -> None:
    """Refuse a saved file's description unless each named field is of its kind. Integers are never negative."""
    for name, kind in kinds.items():
        if not isinstance(content.get(name), kind) or (kind is int and content[name] < 0):
            raise MtcnnError(f"{path} is damaged: its {name} is missing or wrong; restore it or make it again")


def install_hint(extra: str) -> str:
    return f'run: pip install "mtcnn-cascade[{extra}]"'


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MtcnnError(f"this needs {module} ({error}); {install_hint(extra)}") from error
