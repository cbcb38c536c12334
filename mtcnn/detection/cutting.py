"""The gate to the resampling kernels: an image as their source, checked windows, and each thread's buffers."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np

from mtcnn.geometry.boxes import with_context
from mtcnn.kernels import octaves, passes
from mtcnn.kernels.resample import MAX_SIDE, PIXEL_STRIDE, work_size
from mtcnn.kernels.team import as_team
from mtcnn.kernels.vectors import LANES
from mtcnn.nets.layers import Stage
from mtcnn.runtime.arrays import Array, aligned
from mtcnn.runtime.errors import MtcnnError, check_range

# Below this many pixels, waking another thread to halve them costs more than it saves.
PIXELS_PER_THREAD = 400_000
_SPARE = 4 * LANES


class _Scratch(threading.local):
    """Each thread's buffers, which all detectors share. They grow to the largest need and then stay."""

    buffers: Array = np.empty((3, 0), np.float32)
    tables: Array = np.empty((2, 0), np.intp)
    floats: Array = np.empty(0, np.float32)
    shorts: Array = np.empty(0, np.uint16)

    def fit(self, words: int, entries: int, image: Array) -> tuple[Array, Array, Array, Array]:
        if self.buffers.shape[1] < words + _SPARE:
            self.buffers = aligned(3 * (words + -words % LANES + _SPARE)).reshape(3, -1)
        if self.tables.shape[1] < entries + 2 * MAX_SIDE:
            self.tables = np.zeros((2, entries + 2 * MAX_SIDE), np.intp)
        if len(self.floats) < work_size(image):
            self.floats, self.shorts = aligned(work_size(image)), aligned(octaves.WORK_SHORTS // 2).view(np.uint16)
        return self.buffers, self.tables, self.floats, self.shorts


scratch = _Scratch()
_octave_shapes = lru_cache(maxsize=128)(octaves.octave_shapes)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False  # Numba would compile everything twice for arrays that differ in this flag.
    return view


class Picture:
    """An image that crops and tiles are cut from. Its octaves are made when a stage first asks for them."""

    def __init__(self, image: Array, threads: int = 1) -> None:
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
            raise MtcnnError(f"expected a (height, width, 3) uint8 image, not {image.dtype} {image.shape}")
        self.image, self.threads = _read_only(np.ascontiguousarray(image)), threads
        self._octaves: tuple[Array, Array, Array] | None = None

    def source(self, stage: Stage) -> Any:
        if stage.from_octaves and self._octaves is None:
            shapes = _octave_shapes(*self.image.shape[:2])
            out, counters = np.empty(shapes[-1, 2] + 3, np.uint8), np.zeros(2, np.int64)
            flat, halvings = self.image.reshape(-1), _read_only(out)
            members = min(self.threads, flat.size // 3 // PIXELS_PER_THREAD + 1)
            as_team(lambda: octaves.halve(flat, halvings, out, shapes, counters), members)
            self._octaves = flat, halvings, shapes
        return self._octaves if stage.from_octaves else self.image

    def crops(self, windows: Array, stage: Stage) -> Array:
        """(N, 4) windows -> (N, side, side, 3) uint8, exactly as that stage's net sees them but for rounding."""
        return self._cut(self.source(stage), with_context(windows, stage.context), stage.crop_size)

    def _cut(self, source: Any, boxes: Array, side: int) -> Array:
        crops = np.empty((len(boxes), side, side, 3), np.uint8)
        passes.cut(source, grids_over(boxes, side), crops, scratch.fit(PIXEL_STRIDE * side * side, 0, self.image))
        return crops


def grids_over(boxes: Array, side: int) -> Array:
    """(N, 4) boxes -> each one's corner, and the size of its pixels if it has `side` a side."""
    grids = np.array(boxes, np.float32, order="C").astype(float)
    if grids.ndim != 2 or grids.shape[1] != 4:
        raise MtcnnError(f"expected (N, 4) boxes, not {grids.shape}")
    grids[:, 2:] = steps = (grids[:, 2:] - grids[:, :2]) / side
    if len(steps) and not 0 <= steps.min() <= steps.max() < np.inf:
        raise MtcnnError("a box is not finite or has a negative side")
    return grids


def cut_crops(image: Array, boxes: Array, side: int) -> Array:
    """(N, 4) boxes -> (N, side, side, 3) uint8 area means."""
    check_range("a crop's side", side, 1, MAX_SIDE)
    picture = Picture(image)
    return picture._cut(picture.image, boxes, side)
