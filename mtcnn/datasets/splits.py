"""Tell a data set's parts by their names, so that validation and test images are not trained on."""

import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from mtcnn.errors import MtcnnError

log = logging.getLogger(__name__)

Name = TypeVar("Name", str, Path)
Item = TypeVar("Item")

# What each part may be called, in order of preference.
PART_NAMES = {"train": ("train", "training", "trainval"), "val": ("val", "valid", "validation", "test", "testing")}
_PARTS = [name for names in PART_NAMES.values() for name in names]
# A folder is a part if its name has only these beside the part's: train2017 is one, train_station is not.
_FILLERS = {"images", "image", "imgs", "img", "labels", "annotations", "data", "wider", "obj", "faces", "face", ""}


def _words(name: str) -> set[str]:
    """TrainImages, trainset and train_set all hold the word train."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().replace("train val", "trainval")
    return {word.removesuffix("set") for word in re.findall(r"[a-z]+", spaced)}


def part_of(name: str, anywhere: bool = False) -> str | None:
    words = _words(name)
    return next((part for part in _PARTS if part in words and (anywhere or words - _FILLERS == {part})), None)


def _parts_of_folders(names: set[str]) -> dict[str, str | None]:
    """Any other name is a part's if it has a twin, as wild_train has in wild_test."""
    claims = {name: (frozenset(_words(name) - {*_PARTS}), part_of(name, anywhere=True)) for name in names}
    twins = Counter(rest for rest, part in set(claims.values()) if part)
    return {name: part if twins[rest] > 1 else part_of(name) for name, (rest, part) in claims.items()}


def in_split(paths: Sequence[Name], root: Path, split: str, by_file_name: bool = False) -> list[Name]:
    """Those of `paths` below `root` that are named for the split; if none is, those that are named for no part."""
    places = [os.path.split(str(path)[len(str(root)) :]) for path in paths]
    routes = {folder: folder.split(os.sep) for folder in {folder for folder, _ in places}}
    named = _parts_of_folders({name for route in routes.values() for name in route})
    folders = {folder: next(filter(None, map(named.get, route)), None) for folder, route in routes.items()}
    parts = [folders[folder] or (part_of(name, anywhere=True) if by_file_name else None) for folder, name in places]
    return choose_part(paths, parts, root, split, "files")


def choose_part(items: Sequence[Item], parts: Sequence[str | None], source: Path, split: str, unit: str) -> list[Item]:
    for wanted in (*PART_NAMES[split], None):
        if chosen := [item for item, part in zip(items, parts, strict=True) if part == wanted]:
            if left := len(items) - len(chosen):
                log.info("%s: reading the %s part, and leaving out %d %s.", source, wanted or "unnamed", left, unit)
            return chosen
    if items:
        raise no_such_part(source, split)
    return []


def no_such_part(source: Path, split: str) -> MtcnnError:
    names = "train" if split == "train" else "val or test"
    return MtcnnError(f"{source} has no {names} part; to use another, give that part's own folder or file")


def split_list(folder: Path, split: str) -> Path | None:
    """The split's list of names, such as train.txt, if the folder has such lists."""
    stems = {path.stem.lower().removeprefix("autosplit_").removesuffix("_list"): path for path in folder.glob("*.txt")}
    lists = {name: stems[name] for name in _PARTS if name in stems}
    if lists and not lists.keys() & set(PART_NAMES[split]):
        raise no_such_part(folder, split)
    return next((lists[name] for name in PART_NAMES[split] if name in lists), None)
