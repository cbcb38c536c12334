"""The faces found in one image."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mtcnn.geometry.boxes import areas, clip_to
from mtcnn.runtime.arrays import Array, Tensor


class Candidates(NamedTuple):
    """What a stage passes on, best first. `images` says which image of the batch each belongs to."""

    boxes: Tensor
    logits: Tensor
    images: Tensor
    landmarks: Tensor | None = None

    def select(self, rows: Tensor) -> Candidates:
        return Candidates(*(None if column is None else column[rows] for column in self))

    def joined(self, others: Candidates, xp: Any = np) -> Candidates:
        return Candidates(*(None if a is None else xp.concatenate([a, b]) for a, b in zip(self, others, strict=True)))


@dataclass(frozen=True, eq=False)
class Detections:
    """Best first. Landmarks go by the viewer's side: left eye, right eye, nose, left and right mouth corner."""

    boxes: Array  # (N, 4) x1, y1, x2, y2
    scores: Array  # (N,)
    landmarks: Array | None = None  # (N, 5, 2), or None if the weights know no landmarks
    ids: Array | None = None  # (N,) integers from a Tracker

    @classmethod
    def from_candidates(
        cls, found: Candidates, width: int, height: int, clip: bool = True, ids: Array | None = None
    ) -> Detections:
        inside = clip_to(found.boxes, width, height)
        faces = cls(inside if clip else found.boxes, 0.5 + 0.5 * np.tanh(0.5 * found.logits), found.landmarks, ids)
        has_area = inside[:, 2:] > inside[:, :2]
        return faces if has_area.all() else faces[has_area.all(axis=1)]

    @classmethod
    def from_json(cls, faces: list[dict[str, Any]]) -> Detections:
        """The inverse of `to_json`."""
        points = [face.get("landmarks") or [[np.nan] * 2] * 5 for face in faces]
        ids = [face.get("id") for face in faces]
        return cls(
            np.array([face["box"] for face in faces], float).reshape(len(faces), 4),
            np.array([face.get("score", 1) for face in faces], float).reshape(len(faces)),
            np.array(points, float).reshape(len(faces), 5, 2) if any(face.get("landmarks") for face in faces) else None,
            np.array(ids) if ids and all(type(it) is int for it in ids) else None,
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: int | slice | Array) -> Detections:
        chosen = rows if isinstance(rows, slice | list) else np.atleast_1d(rows)
        landmarks, ids = (None if column is None else column[chosen] for column in (self.landmarks, self.ids))
        return Detections(self.boxes[chosen], self.scores[chosen], landmarks, ids)

    def largest(self, count: int) -> Detections:
        """At most `count` faces, by their boxes' areas. They stay in their order."""
        return self[np.sort(np.argsort(-areas(self.boxes), kind="stable")[:count])]

    def to_json(self) -> list[dict[str, Any]]:
        """A dict for each face, as `mtcnn detect --out` writes it."""
        boxes, scores = self.boxes.astype(float).round(2).tolist(), self.scores.astype(float).round(7).tolist()
        points = [None] * len(self) if self.landmarks is None else self.landmarks.astype(float).round(2).tolist()
        ids = [{}] * len(self) if self.ids is None else [{"id": number} for number in self.ids.tolist()]
        return [
            {**named, "box": box, "score": score, "landmarks": five}
            for named, box, score, five in zip(ids, boxes, scores, points, strict=True)
        ]
