"""An underexposed image is brightened before the nets see it, as 8-bit arithmetic would round its faces away."""

import numpy as np

from mtcnn.nets.layers import Stage
from mtcnn.runtime.arrays import Array, Tensor

# An image whose brightest value is below DIM is scaled up to it, so nothing is ever clipped.
DIM, MOST_GAIN = 160, 12


def gain(brightest: Tensor) -> Tensor:
    """From and in single precision. The products are rounded down."""
    return DIM / brightest.clip(DIM / MOST_GAIN, DIM)


def brightened(image: Array, first: Stage) -> Array:
    few = image[:: len(image) // 8 + 1, :: image.shape[1] // 24 + 1]  # They settle it for nearly every image.
    if not first.brightens or few.max() >= DIM or (brightest := image.max()) >= DIM:
        return image
    return (np.arange(DIM, dtype=np.float32) * gain(np.array([brightest], np.float32))).astype(np.uint8).take(image)
