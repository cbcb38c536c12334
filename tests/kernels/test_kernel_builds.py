import ast
import platform

import pytest
from conftest import ROOT, spawn

from mtcnn.kernels.compiling import STAMPED
from mtcnn.kernels.processor import HAS_AVX512

# Optimising less compiles sooner, and checks the same bounds.
CHECKED = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "1"}
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}


@pytest.mark.parametrize(
    "target",
    [
        {},
        {"NUMBA_CPU_NAME": "generic"},
        pytest.param(AVX2, marks=pytest.mark.skipif(not HAS_AVX512, reason="as the host")),
    ],
    ids=["host", "portable", "avx2"],
)
def test_kernels_pass_with_bounds_checking(target):
    files = [
        "tests/kernels/test_kernels.py",
        "tests/training/test_engines.py::test_threads_do_not_change_the_compiled_gradient",
        *([] if target else ["tests/geometry/test_boxes.py", "tests/training/test_batches.py"]),
    ]
    ended = spawn("-m", "pytest", *files, "-p", "no:cacheprovider", cwd=ROOT, env=CHECKED | target)
    assert ended.status == 0, ended.out


def test_bounds_checking_covers_the_vector_loads():
    program = """
import numba, numpy as np
from mtcnn.kernels.vectors import load, store
numba.njit(lambda array: store(array, 0, load(array, 1, 16)))(np.zeros(16, np.float32))
"""
    assert "IndexError" in spawn("-c", program, env=CHECKED).err


@pytest.mark.skipif(platform.machine() != "x86_64", reason="x86 only")
@pytest.mark.parametrize(("name", "form"), [("haswell", "AVX2"), ("nehalem", "portable")])
def test_the_form_follows_the_cpu_that_numba_is_given(name, form):
    program = "from mtcnn.kernels.dots import FORM_NAME; print(FORM_NAME)"
    assert spawn("-c", program, env=AVX2 | {"NUMBA_CPU_NAME": name}).out.strip() == form


def test_the_cache_stamp_covers_whatever_a_kernel_imports():
    checked = 0
    for path in (ROOT / "mtcnn").rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        imports = [it for it in tree.body if isinstance(it, ast.ImportFrom) and it.module.startswith("mtcnn")]
        homes = {alias.name: ROOT / f"{it.module.replace('.', '/')}.py" for it in imports for alias in it.names}
        if "kernel" in homes or "inner" in homes:
            functions = [it for it in tree.body if isinstance(it, ast.FunctionDef) and it.decorator_list]
            functions = [it for it in functions if ast.unparse(it.decorator_list[0]) != "cache"]
            frozen = [
                *(it for it in tree.body if isinstance(it, ast.Assign)),
                *(x for it in functions for x in it.body),
            ]
            used = {it.id for node in frozen for it in ast.walk(node) if isinstance(it, ast.Name)} & homes.keys()
            assert {homes[name] for name in used} <= set(STAMPED), path
            checked += len(used)
    assert checked > 20


def test_a_cut_off_cache_is_compiled_anew(tmp_path):
    program = "import numpy, mtcnn.geometry.nearest as it; print(it.nearest(*[numpy.tri(4).T] * 2))"
    cached = {"NUMBA_CACHE_DIR": str(tmp_path)}
    expected = spawn("-c", program, env=cached)
    for suffix in ("nbc", "nbi"):
        (file,) = tmp_path.rglob(f"*.{suffix}")
        size = file.stat().st_size
        file.write_bytes(file.read_bytes()[: size // 2])
        assert spawn("-c", program, env=cached) == expected
        assert file.stat().st_size > size // 2
