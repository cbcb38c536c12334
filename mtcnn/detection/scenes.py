"""Tell a cut between scenes from motion and changes of light."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from mtcnn.runtime.arrays import Array

REACH = 4  # how many of a thumbnail's pixels the picture may move in one frame
LEAST_LIKENESS = 0.35  # a correlation
# Edges count from this step in the sum of the colours, and in full from twice that.
EDGE = 4
LEAST_EDGES = 12
_STEPS = np.linspace(-2, 2, 4 * EDGE + 1, dtype=np.float32)
_EDGES = _STEPS - _STEPS.clip(-1, 1)


class Scenes:
    """Compares where thumbnails have edges. Brightness alone is much alike in any two landscapes or interviews."""

    def __init__(self) -> None:
        self._last: Array | None = None

    def begins_with(self, thumbnail: Array) -> bool:
        """Whether a (side, side, 3) thumbnail is of another scene than the last. A blank one is passed over."""
        grey = thumbnail[..., 0].astype(np.intp) + thumbnail[..., 1] + thumbnail[..., 2]
        edges = np.empty((len(grey) - 1, len(grey) - 1, 2), np.float32)
        for axis, before in enumerate((grey[1:, :-1], grey[:-1, 1:])):
            edges[..., axis] = _EDGES.take(grey[1:, 1:] - before + 2 * EDGE, mode="clip")
        if np.vdot(edges, edges) < LEAST_EDGES:
            return False
        last, self._last = self._last, edges
        return last is None or not (_are_alike(last, edges) or any(_are_alike(*it) for it in _shifts(last, edges)))


def _are_alike(last: Array, edges: Array) -> bool:
    return bool(np.vdot(last, edges) > LEAST_LIKENESS * math.sqrt(np.vdot(last, last) * np.vdot(edges, edges)))


def _shifts(last: Array, edges: Array) -> Iterator[tuple[Array, Array]]:
    middle = last[REACH:-REACH, REACH:-REACH].copy()
    for top, left in itertools.product(range(2 * REACH + 1), repeat=2):
        yield middle, edges[top:, left:][: len(middle), : len(middle)].copy()
