"""A blur among faces of its own size and height is probably one of them, and a blur by itself probably is not.

A net sees one crop at a time, so it cannot know. The constants were fitted on held-out training images.
"""

from typing import Any

import numpy as np

from mtcnn.kernels.compiling import inner, kernel
from mtcnn.runtime.arrays import Array, Tensor

# A neighbour counts a quarter at this relative difference in height, or this many heights to the side or above.
OTHER_SIZE, ASIDE, ABOVE = 0.3, 15.0, 1.3
# The count of a face without neighbours, and the one that changes nothing.
ALONE, USUAL = 0.05, 0.6
# From this logit, that of 0.9, a score is the face's own. Below it the change sets in over this range.
SURE, ONSET = 2.197, 2.5
MOST_GAIN = 1.5
PAIRS_AT_ONCE = 4_000_000


def likeness(face: Tensor, other: Tensor) -> Tensor:
    """Of two boxes, or of tensors whose first axis holds the corners. It is 0 for two boxes on one face."""
    height, other_height = face[3] - face[1], other[3] - other[1]
    unit = abs(height * other_height) + 1
    aside = (face[0] + face[2] - other[0] - other[2]) ** 2 / (4 * unit)
    above = (face[1] + face[3] - other[1] - other[3]) ** 2 / (4 * unit)
    unlike = 1 + (height - other_height) ** 2 / unit / OTHER_SIZE**2 + aside / ASIDE**2 + above / ABOVE**2
    apart = (aside + above) ** 2
    return apart / ((apart + 0.25) * unlike**2)


def in_company(xp: Any, strength: float, logits: Tensor, neighbours: Tensor) -> Tensor:
    gains = (strength * xp.log2((ALONE + neighbours) / USUAL)).clip(max=MOST_GAIN)
    return logits + gains * ((SURE - logits) / ONSET).clip(0, 1)


def count_in_tensors(boxes: Tensor, groups: Tensor, others: Tensor, their_groups: Tensor, weights: Tensor) -> Tensor:
    """For each box, the weighted likeness of the others in its group."""
    faces, neighbours = [boxes[:, side, None] for side in range(4)], [others[:, side] for side in range(4)]
    is_together = abs(groups[:, None] - their_groups) < 1
    return (likeness(faces, neighbours) * weights * is_together).sum(1)


def count(boxes: Array, groups: Array, others: Array, their_groups: Array, weights: Array) -> Array:
    """The same for one image, without a table of all pairs."""
    counts = np.zeros(len(boxes), np.float32)
    _count(boxes, others, weights, counts)
    return counts


_likeness = inner(likeness)


@kernel
def _count(boxes: Array, others: Array, weights: Array, counts: Array) -> None:
    for other in range(len(others)):
        for box in range(len(boxes) if weights[other] else 0):
            counts[box] += weights[other] * _likeness(boxes[box], others[other])
