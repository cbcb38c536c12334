"""What is stored beside each crop."""

import numpy as np

from mtcnn import boxes
from mtcnn.arrays import Array
from mtcnn.datasets.dataset import Photo
from mtcnn.stages import BOX, LANDMARKS

CLASSES = ("negative", "part", "positive", "landmark")
NEGATIVE, PART, POSITIVE, LANDMARK = range(4)
UNUSED = -1
NEGATIVE_BELOW, PART_FROM, POSITIVE_FROM = 0.3, 0.4, 0.65
# A window this far inside an ignored box may show one of a crowd's faces.
INSIDE_IGNORED = 0.3
PAIRS_AT_ONCE = 100_000

# Columns of a target row. The first 15 line up with a net's outputs: IoU, box offsets, landmarks, NaN where unknown.
IOU, CLASS, FACE_SIZE, COLUMNS = 0, 15, 16, 17


def label_windows(windows: Array, photo: Photo, trainable: Array) -> Array:
    """(N, 4) windows -> (N, COLUMNS) targets. Only `trainable` faces give parts and positives."""
    targets = np.full((len(windows), COLUMNS), np.nan, np.float32)
    targets[:, [IOU, FACE_SIZE]], targets[:, CLASS] = 0, NEGATIVE
    if not len(photo.boxes):
        return targets
    parts = np.array_split(windows, len(windows) * len(photo.boxes) // PAIRS_AT_ONCE + 1)
    nearest, overlap, in_ignored = map(
        np.concatenate, zip(*(_nearest_faces(part, photo) for part in parts), strict=True)
    )
    kinds = np.where(
        trainable[nearest] & (overlap >= PART_FROM), np.where(overlap >= POSITIVE_FROM, POSITIVE, PART), UNUSED
    )
    kinds[(overlap < NEGATIVE_BELOW) & ~in_ignored] = NEGATIVE
    targets[:, IOU], targets[:, CLASS] = overlap, kinds
    rows = np.flatnonzero(kinds > NEGATIVE)
    faces = nearest[rows]
    targets[rows, FACE_SIZE] = boxes.long_sides(photo.boxes)[faces]
    targets[rows, LANDMARKS] = boxes.points_within(windows[rows], photo.landmarks[faces]).reshape(-1, 10)
    if photo.boxed:
        targets[rows, BOX] = boxes.offsets_to(windows[rows], photo.boxes[faces])
    return targets


def _nearest_faces(windows: Array, photo: Photo) -> tuple[Array, Array, Array]:
    overlaps = boxes.iou(windows[:, None], photo.boxes)
    inside = boxes.intersections(windows[:, None], photo.boxes[photo.ignored]).max(axis=1, initial=0) / boxes.areas(
        windows
    )
    return overlaps.argmax(axis=1), overlaps.max(axis=1), inside >= INSIDE_IGNORED


def class_counts(targets: Array) -> dict[str, int]:
    return dict(zip(CLASSES, np.bincount(targets[:, CLASS].astype(int), minlength=len(CLASSES)).tolist(), strict=True))
