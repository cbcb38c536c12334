"""MXNet's last release predates NumPy 2. It runs beside it, given the names that it looks up as it loads."""

import importlib
from types import ModuleType

import numpy as np

_CONSTANTS = {"PZERO": 0.0, "NZERO": -0.0, "PINF": np.inf, "NINF": -np.inf, "Inf": np.inf, "NAN": np.nan, "NaN": np.nan}
# Only `mxnet.numpy`, which we do not use, would call these.
_FUNCTIONS = "alltrue in1d mirr msort npv pmt ppmt product pv rate round_ sometrue trapz"


def import_mxnet() -> ModuleType:
    """NumPy is left as it was."""
    wanted = _CONSTANTS | dict.fromkeys(_FUNCTIONS.split())
    lent = {name: value for name, value in wanted.items() if name not in vars(np)}
    vars(np).update(lent)
    try:
        return importlib.import_module("mxnet")
    finally:
        for name in lent:
            del vars(np)[name]


def mxnet_hint(for_gpu: bool = False) -> str:
    """Its wheels ask for NumPy 1, so pip must not follow their requirements."""
    return f"run: pip install --no-deps {'mxnet-cu117' if for_gpu else 'mxnet'}==1.9.1"
