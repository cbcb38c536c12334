"""Annotated photographs, whatever format they came in."""

import zlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mtcnn.arrays import Array
from mtcnn.boxes import sizes


@dataclass(frozen=True, eq=False)
class Photo:
    path: Path
    boxes: Array  # (N, 4), in pixels of the upright image
    landmarks: Array  # (N, 5, 2), NaN for a face that has none
    ignored: Array  # (N,) invalid, difficult or crowd boxes: neither face nor background
    boxed: bool = True  # False for landmark lists, which mark one face and whose boxes follow other conventions

    @property
    def has_landmarks(self) -> Array:
        return np.isfinite(self.landmarks[:, 0, 0])


@dataclass(frozen=True)
class Dataset:
    format: str
    source: Path
    photos: list[Photo]
    absent: int = 0  # images that are listed but not there
    dropped: Counter[str] = field(default_factory=Counter)  # reason -> faces

    def summary(self) -> str:
        faces = sum(int((~photo.ignored).sum()) for photo in self.photos)
        notes = [f"{self.absent:,} listed images are absent"] if self.absent else []
        notes += [f"{count:,} dropped: {reason}" for reason, count in self.dropped.items()]
        return "; ".join([f"{self.source} ({self.format}): {len(self.photos):,} images, {faces:,} faces", *notes])


@dataclass
class Listing:
    """What a reader returns: image names as the file gives them, and one row for each face."""

    names: list[str]
    owners: Array  # (N,) index into names
    boxes: Array
    landmarks: Array | None = None
    ignored: Array | None = None
    boxed: bool = True
    folders: tuple[Path, ...] = ()  # where this format usually keeps its images
    relative: bool = False  # coordinates are fractions of the image's size
    listed_sizes: Array | None = None  # (len(names), 2) width and height, where the file states them


def usable_rows(boxes: Array, landmarks: Array) -> tuple[Array, Array]:
    """Which boxes have an area, and which faces have five points near their box."""
    size = sizes(boxes)
    near = (landmarks >= (boxes[:, :2] - size / 2)[:, None]) & (landmarks <= (boxes[:, 2:] + size / 2)[:, None])
    return (size > 0).all(axis=1), near.all(axis=(1, 2))


def fingerprint(photos: list[Photo]) -> str:
    """Changes with the annotations or an image's length, but not when the data set is moved."""
    total = 0
    for photo in photos:
        total = zlib.crc32(ascii((photo.path.name, photo.path.stat().st_size, photo.boxed)).encode(), total)
        for array in (photo.boxes, photo.landmarks, photo.ignored):
            total = zlib.crc32(array.tobytes(), total)
    return f"{total:08x}"


def held_out(photos: list[Photo], share: float = 0.04) -> Array:
    """Which photos are kept for validation. It goes by file name, so every stage holds out the same ones."""
    hashes = np.array([zlib.crc32(ascii(photo.path.name).encode()) for photo in photos])
    chosen = hashes < share * 2**32
    with_faces = [index for index, photo in enumerate(photos) if photo.boxed and not photo.ignored.all()]
    if len(with_faces) > 1 and not chosen[with_faces].any():
        chosen[with_faces[hashes[with_faces].argmin()]] = True
    return chosen & ~chosen[with_faces].all()
