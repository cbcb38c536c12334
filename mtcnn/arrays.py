"""Names for the array types."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A NumPy array, a PyTorch tensor or an MXNet symbol, in code that is written once for several of them.
Tensor: TypeAlias = Any
