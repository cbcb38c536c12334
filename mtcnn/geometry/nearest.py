"""For each box, the other box that overlaps it most, without a table of all pairs."""

from typing import NamedTuple

import numpy as np

from mtcnn.kernels.compiling import kernel
from mtcnn.runtime.arrays import Array


class Nearest(NamedTuple):
    rows: Array  # of equal overlaps the earliest, and 0 where there is none
    overlap: Array


def nearest(boxes: Array, others: Array, of_own_area: bool = False) -> Nearest:
    """(N, 4), (M, 4) -> (N,) each. Overlap is over the union, or with `of_own_area` over the box's own area."""
    found = Nearest(np.zeros(len(boxes), np.intp), np.zeros(len(boxes)))
    if len(boxes) and len(others):
        order = np.argsort(others[:, 0])
        swept = others[order].astype(np.float64, order="C")
        starts = np.maximum.accumulate(swept[:, 2]).searchsorted(boxes[:, 0])
        _sweep(boxes.astype(np.float64, order="C"), swept, order, starts, of_own_area, *found)
    return found


@kernel
def _sweep(
    boxes: Array, others: Array, order: Array, starts: Array, of_own_area: bool, index: Array, overlap: Array
) -> None:
    """`others` are sorted by their left edge, and none before a box's start reaches as far right as that box."""
    for box in range(len(boxes)):
        x1, y1, x2, y2 = boxes[box, 0], boxes[box, 1], boxes[box, 2], boxes[box, 3]
        area = (x2 - x1) * (y2 - y1)
        for at in range(starts[box], len(others)):
            left, top, right, bottom = others[at, 0], others[at, 1], others[at, 2], others[at, 3]
            if left >= x2:
                break
            shared = max(min(x2, right) - max(x1, left), 0.0) * max(min(y2, bottom) - max(y1, top), 0.0)
            if shared > 0:
                share = shared / (area if of_own_area else area + (right - left) * (bottom - top) - shared)
                if share > overlap[box] or (share == overlap[box] and order[at] < index[box]):
                    index[box], overlap[box] = order[at], share
