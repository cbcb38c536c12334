"""Match detections to faces, and turn the matches into curves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtcnn.geometry.nearest import Nearest
from mtcnn.runtime.arrays import Array

MATCH_IOU = 0.5


class Marks(NamedTuple):
    """One image's detections, best first."""

    scores: Array
    faces: Array  # the face that each detection found first, or -1
    judged: Array  # False where it lies on a face that does not count
    counted: Array  # for each face


def mark(closest: Nearest, scores: Array, counted: Array) -> Marks:
    """Each detection claims the face that it overlaps most; a second claim on a face is false."""
    faces, judged = np.full(len(scores), -1), np.ones(len(scores), bool)
    near = np.flatnonzero(closest.overlap >= MATCH_IOU)
    claimed, first = np.unique(closest.rows[near], return_index=True)
    faces[near[first]], judged[near] = claimed, counted[closest.rows[near]]
    return Marks(scores, faces, judged, counted)


class Curve(NamedTuple):
    """Running totals down the judged detections of all images, best first."""

    scores: Array
    found: Array
    false: Array
    total: int

    @classmethod
    def of(cls, marks: Sequence[Marks]) -> Curve:
        scores = np.concatenate([it.scores[it.judged] for it in marks])
        order = np.argsort(-scores, kind="stable")
        hits = np.concatenate([it.faces[it.judged] >= 0 for it in marks])[order]
        return cls(scores[order], hits.cumsum(), (~hits).cumsum(), sum(int(it.counted.sum()) for it in marks))

    @property
    def recall(self) -> Array:
        return self.found / max(self.total, 1)

    @property
    def precision(self) -> Array:
        return self.found / (self.found + self.false)

    def at_cuts(self, cuts: Array) -> Curve:
        """The totals at each of some falling score thresholds."""
        last = np.searchsorted(-self.scores, -cuts, side="right") - 1
        last = last[last >= 0]
        return Curve(self.scores[last], self.found[last], self.false[last], self.total)

    def average_precision(self) -> float:
        envelope = np.maximum.accumulate(self.precision[::-1])[::-1]
        return round(float(np.diff(self.recall, prepend=0) @ envelope), 4)

    def recall_at(self, false: float) -> float:
        return round(float(self.recall[self.false <= false].max(initial=0)), 4)
