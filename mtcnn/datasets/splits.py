"""Tell a data set's parts by their names, so that validation and test images are not trained on."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from mtcnn.errors import MtcnnError

log = logging.getLogger(__name__)

Name = TypeVar("Name", str, Path)

# What each part may be called, in order of preference.
PART_NAMES = {"train": ("train", "training", "trainval"), "val": ("val", "valid", "validation", "test", "testing")}
# A folder is a part if its name has only these beside the part's: train2017 is one, train_station is not.
_FILLERS = {"images", "image", "imgs", "labels", "annotations", "data", "set", "wider", "obj", "faces", ""}


def part_of(name: str, is_file: bool = False) -> str | None:
    words = set(re.split(r"[^a-z]+", name.lower()))
    parts = (word for names in PART_NAMES.values() for word in names if word in words)
    return next((word for word in parts if is_file or words - _FILLERS == {word}), None)


def in_split(paths: Sequence[Name], root: Path, split: str, by_file_name: bool = False) -> list[Name]:
    """Those of `paths` below `root` that are named for the split; if none is, those that are named for no part."""
    places = [os.path.split(str(path)[len(str(root)) :]) for path in paths]
    folders = {it: next(filter(None, map(part_of, it.split(os.sep))), None) for it in {folder for folder, _ in places}}
    parts = [folders[folder] or (part_of(name, is_file=True) if by_file_name else None) for folder, name in places]
    for wanted in (*PART_NAMES[split], None):
        if chosen := [path for path, part in zip(paths, parts, strict=True) if part == wanted]:
            if len(chosen) < len(paths):
                log.info(
                    "%s: reading the %s part, and leaving out %d files.",
                    root,
                    wanted or "unnamed",
                    len(paths) - len(chosen),
                )
            return chosen
    if paths:
        raise no_such_part(root, split)
    return []


def no_such_part(source: Path, split: str) -> MtcnnError:
    names = "train" if split == "train" else "val or test"
    return MtcnnError(f"{source} has no {names} part; to use another, give that part's own folder or file")


def split_list(folder: Path, split: str) -> Path | None:
    """The split's list of names, such as train.txt, if the folder has such lists."""
    lists = {
        name: path for names in PART_NAMES.values() for name in names if (path := folder / f"{name}.txt").is_file()
    }
    if lists and not lists.keys() & set(PART_NAMES[split]):
        raise no_such_part(folder, split)
    return next((lists[name] for name in PART_NAMES[split] if name in lists), None)
