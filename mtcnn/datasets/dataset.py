"""Annotated photographs, whatever format they came in."""

import os
import zlib
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mtcnn.geometry.boxes import areas, clip_to
from mtcnn.imaging.images import UnreadableImageError, image_header
from mtcnn.runtime.arrays import Array
from mtcnn.runtime.terminal import counted

LEAST_SEEN = 1 / 3
HELD_OUT_SHARES = (0.04, 0.2)
SIZE_BANDS = ("<10", "10-20", "20-40", "40-80", "80-160", "160+")


def size_band(sides: Array) -> Array:
    """Each long side's index into SIZE_BANDS."""
    return np.searchsorted([10, 20, 40, 80, 160], sides, side="right")


@dataclass(eq=False, slots=True)
class Photo:
    path: str
    boxes: Array  # (N, 4), in pixels of the upright image
    landmarks: Array  # (N, 5, 2), NaN for a face that has none
    ignored: Array  # (N,) invalid, difficult or crowd boxes: neither face nor background
    boxed: bool = True  # False for landmark lists, which mark one face and whose boxes follow other conventions
    listed_size: tuple[float, float] | None = None  # the width and height that the annotations assume

    @property
    def has_landmarks(self) -> Array:
        return np.isfinite(self.landmarks[:, 0, 0])

    def fitted(self) -> Photo:
        """With the annotations moved onto the upright image, if they were made on one of another size."""
        if self.listed_size is None:
            return self
        (width, height), orientation = image_header(self.path)
        listed, points = self.listed_size, np.hstack([self.boxes.reshape(-1, 2, 2), self.landmarks])
        if listed == (width, height):
            return self
        if orientation >= 5 and listed == (height, width):  # The labelling tool ignored the EXIF rotation.
            turned = np.array([orientation in (6, 7), orientation in (7, 8)])
            points = np.where(turned, (width, height) - points[..., ::-1], points[..., ::-1])
        elif abs(listed[0] * height / (listed[1] * width) - 1) < 0.02:
            points = points * (width / listed[0], height / listed[1])
        else:
            raise UnreadableImageError(
                f"{self.path}: it is {width}x{height}, but was labelled as {listed[0]:g}x{listed[1]:g}"
            )
        points = points.astype(np.float32)
        return replace(
            self, boxes=np.sort(points[:, :2], axis=1).reshape(-1, 4), landmarks=points[:, 2:], listed_size=None
        )

    def framed(self, width: int, height: int) -> Photo:
        """For training: a face that is mostly outside its image would teach black padding, so it is ignored."""
        seen = areas(clip_to(self.boxes, width, height)) / areas(self.boxes).clip(min=1e-6)
        if np.count_nonzero(seen == 0) > len(seen) / 2:
            raise UnreadableImageError(
                f"{self.path}: its boxes lie outside its {width}x{height} pixels; it may have been resized or cut "
                "since it was labelled"
            )
        return replace(self, ignored=self.ignored | (seen < LEAST_SEEN))


@dataclass(frozen=True)
class Dataset:
    format: str
    source: Path
    photos: list[Photo]
    absent: int = 0  # images that are listed but not there
    dropped: Counter[str] = field(default_factory=Counter)  # reason -> faces
    unlabelled: int = 0  # images that have no faces only because they have no label file

    def summary(self) -> str:
        faces = int(np.count_nonzero(~np.concatenate([photo.ignored for photo in self.photos])))
        notes = [f"{self.absent:,} listed images are absent"] if self.absent else []
        notes += [f"{count:,} dropped: {reason}" for reason, count in self.dropped.items()]
        contents = f"{counted(len(self.photos), 'image')}, {counted(faces, 'face')}"
        return "; ".join([f"{self.source} ({self.format}): {contents}", *notes])


def seeded_choice(photos: list[Photo], most: int | None, seed: int = 0) -> list[Photo]:
    """In their order. The first images of a list are often all alike."""
    return [photos[at] for at in np.sort(np.random.default_rng(seed).permutation(len(photos))[:most])]


def held_out(photos: list[Photo], wanted: int = 0) -> Array:
    """Which photos are kept for validation. It goes by file name, so every stage holds out the same ones.

    About `wanted` of them, within HELD_OUT_SHARES.
    """
    share = np.clip(wanted / max(len(photos), 1), *HELD_OUT_SHARES)
    hashes = np.array([zlib.crc32(ascii(os.path.basename(photo.path)).encode()) for photo in photos])
    chosen = hashes < share * 2**32
    with_faces = [index for index, photo in enumerate(photos) if photo.boxed and not photo.ignored.all()]
    if len(with_faces) > 1 and not chosen[with_faces].any():
        chosen[with_faces[hashes[with_faces].argmin()]] = True
    return chosen & ~chosen[with_faces].all()
