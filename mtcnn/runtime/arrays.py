"""Names for the array types, and users' values as arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mtcnn.runtime.errors import MtcnnError

type Array = NDArray[Any]
# A NumPy array, a PyTorch tensor or an MXNet symbol, in code that is written once for several of them.
type Tensor = Any
CACHE_LINE = 64


def as_array(values: object) -> Array:
    try:
        return np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:  # Ragged lists; tensors with gradients or on a GPU.
        raise MtcnnError(f"this {type(values).__name__} cannot be read as an array: {error}") from error


def aligned(count: int, dtype: type = np.float32) -> Array:
    """Zeros that start on a cache line."""
    spare: Array = np.zeros(count + CACHE_LINE, dtype)
    start = -spare.ctypes.data % CACHE_LINE // spare.itemsize
    return spare[start : start + count]
