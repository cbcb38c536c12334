"""YOLO: a text file of relative boxes for each image, with or without data.yaml and five-point poses."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from mtcnn.arrays import Array
from mtcnn.datasets.listing import Listing
from mtcnn.datasets.splits import in_split
from mtcnn.datasets.text import Line, line_error, read_lines, read_text
from mtcnn.errors import MtcnnError, require
from mtcnn.images import images_under

_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "labels/classes.txt", "_darknet.labels")
_EXPECTED = "a class, then centre x, centre y, width and height as fractions of the image, then five points or none"


def label_file(image: str) -> str | None:
    """In the `labels` folder that matches the image's `images` folder, or beside it."""
    beside = f"{os.path.splitext(image)[0]}.txt"
    before, images, after = beside.rpartition(f"{os.sep}images{os.sep}")
    return next(filter(os.path.isfile, [f"{before}{os.sep}labels{os.sep}{after}"] * bool(images) + [beside]), None)


def read_yolo(source: Path, split: str) -> Listing:
    folder = source if source.is_dir() else source.parent
    settings = _read_settings(source) if source.is_file() else {}
    images = _listed_images(source, settings, split) or in_split(images_under(folder), folder, split)
    names, points = _class_names(folder, settings, images), settings.get("kpt_shape")
    owners, labels, rows = [], [], []
    for owner, image in enumerate(images):  # An image without a label file has no objects.
        file = label_file(image)
        for line in read_lines(Path(file)) if file else ():
            label, row = _row(Path(str(file)), line, points)
            owners.append(owner)
            labels.append(names.get(label, str(label)))
            rows.append(row)
    table = np.array(rows).reshape(-1, 14)
    boxes = np.hstack([table[:, :2] - table[:, 2:4] / 2, table[:, :2] + table[:, 2:4] / 2])
    return Listing(images, np.array(owners, int), boxes, table[:, 4:].reshape(-1, 5, 2), labels=labels, relative=True)


def _row(file: Path, line: Line, shape: Any) -> tuple[int, Array]:
    try:
        label, *values = map(float, line.text.split())
    except ValueError:
        raise line_error(file, line, _EXPECTED) from None
    row, extra = np.full(14, np.nan), len(values) - 4
    other_pose = isinstance(shape, list) and shape[:1] != [5]
    if (
        extra < 0
        or not (other_pose or extra in (0, 1, 10, 15))
        or not label.is_integer()
        or not all(abs(it) <= 1.5 for it in values[:4])
    ):
        raise line_error(file, line, _EXPECTED)
    row[:4] = values[:4]
    if extra >= 10 and not other_pose:
        points = np.reshape(values[4:], (5, -1))
        # Absent points are written as invisible, as zeros or as -1.
        if (points[:, 2:] > 0).all() and points[:, :2].any(axis=1).all() and (points != -1).all():
            row[4:] = points[:, :2].ravel()
    return int(label), row


def _read_settings(path: Path) -> dict[str, Any]:
    yaml, text = require("yaml", "train"), read_text(path, 1 << 20)
    try:
        settings = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise MtcnnError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict) or not {"train", "val", "names"} & settings.keys():
        raise MtcnnError(f"{path} is not YOLO's data.yaml, which has train, val and names")
    return settings


def _listed_images(path: Path, settings: dict[str, Any], split: str) -> list[str]:
    """The split's images. Paths are often those of another machine, so ever shorter ends of them are tried here."""
    entries, images = settings.get(split) or [], []
    for entry in entries if isinstance(entries, list) else [entries]:
        if not isinstance(entry, str | int):
            raise MtcnnError(f"{path}: {split} must be a folder, a list file, or a list of them")
        root = settings.get("path")
        if (found := _resolve(path.parent, str(entry), root if isinstance(root, str) else "")) is None:
            raise MtcnnError(f"{path}: its {split} images, {entry}, were not found; correct that path")
        if found.is_dir():
            images += images_under(found)
        else:
            images += [str(_resolve(found.parent, line.text, "") or line.text) for line in read_lines(found)]
    return images


def _resolve(folder: Path, entry: str, root: str) -> Path | None:
    entry, root = entry.replace("\\", "/"), root.replace("\\", "/")
    parts = f"{root}/{entry}".split("/")
    choices = [
        os.path.join(folder, root, entry),
        *(os.path.join(folder, *parts[start:]) for start in range(len(parts)) if parts[start:] != [""]),
    ]
    # A copy of the data set must read its own files, not those at the place that it was copied from.
    choices.sort(key=lambda choice: not Path(os.path.abspath(choice)).is_relative_to(folder))
    return next((Path(os.path.abspath(choice)) for choice in choices if os.path.exists(choice)), None)


def _class_names(folder: Path, settings: dict[str, Any], images: list[str]) -> dict[int, str]:
    names = settings.get("names")
    labelled = next(filter(None, map(label_file, images)), None)
    homes = [folder, *([Path(labelled).parent] if labelled else []), folder.parent]
    if not names and (
        file := next((home / name for home in homes for name in _NAME_FILES if (home / name).is_file()), None)
    ):
        names = [line.text for line in read_lines(file)]
    pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else [])
    return {int(key): str(name) for key, name in pairs if str(key).isdecimal() and not isinstance(name, list | dict)}
