"""Lists with a line for each image or face: Seanlinx's anno.txt, CUHK's landmark list, MTFL, CelebA; and FDDB."""

import re
from pathlib import Path

import numpy as np

from mtcnn.arrays import Array
from mtcnn.datasets.dataset import Listing
from mtcnn.datasets.text import Line, counted_blocks, from_sizes, line_error, numbers, read_lines

# A name ends at its image suffix, so that it may hold spaces; without one, at the first space.
_NAMED = re.compile(r"(.+?\.(?:jpe?g|png|bmp|webp|tiff?)|\S+)(?:\s+|$)(.*)", re.IGNORECASE)


def split_name(line: Line) -> tuple[str, Line]:
    name, rest = _NAMED.match(line.text).groups()  # type: ignore[union-attr]
    return name, Line(line.number, rest)


def _named_rows(path: Path, lines: list[Line], columns: int, expected: str) -> tuple[list[str], Array]:
    pairs = [split_name(line) for line in lines]
    rests = [rest if rest.text else line for (_, rest), line in zip(pairs, lines, strict=True)]
    return [name for name, _ in pairs], numbers(path, rests, columns, f"an image's name and then {expected}")


def boxes_around(landmarks: Array) -> Array:
    """Estimate WIDER-style boxes from (N, 5, 2) points. The factors are a least-squares fit to WIDER's training faces."""
    middle = landmarks.mean(axis=1)
    spread = np.sqrt(((landmarks - middle[:, None]) ** 2).sum(axis=2).mean(axis=1))[:, None]
    centres = middle - 1.32 * (landmarks[:, 2] - middle) + 0.24 * (landmarks[:, :2].mean(axis=1) - middle)
    half = spread.clip(min=0.5) * (1.78, 2.28)
    return np.hstack([centres - half, centres + half])


def _landmark_listing(names: list[str], landmarks: Array, folders: tuple[Path, ...] = ()) -> Listing:
    return Listing(names, np.arange(len(names)), boxes_around(landmarks), landmarks, boxed=False, folders=folders)


def read_mtfl(path: Path) -> Listing:
    names, rows = _named_rows(path, read_lines(path), 14, "five x, five y and four attributes")
    return _landmark_listing(names, rows[:, :10].reshape(-1, 2, 5).transpose(0, 2, 1))
