"""Tell a data set's parts by their names, so that validation and test images are not trained on."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

Name = TypeVar("Name", str, Path)

_WORDS = {"train": "train(?:ing|val)?", "val": "val(?:id|idation)?", "test": "test(?:ing)?"}
_PATTERNS = {split: re.compile(rf"(?<![a-z])(?:{word})(?![a-z])", re.IGNORECASE) for split, word in _WORDS.items()}


def in_split(paths: Sequence[Name], root: Path, split: str, by_file_name: bool = False) -> list[Name]:
    """Those of `paths` whose folders below `root` name the split; if none does, those that name no other split."""
    names = [str(path)[len(str(root)) :] for path in paths]
    names = names if by_file_name else [os.path.dirname(name) for name in names]
    splits = {
        name: next((it for it, pattern in _PATTERNS.items() if pattern.search(name)), None) for name in set(names)
    }
    for wanted in ("train", None) if split == "train" else ("val", "test", None):
        if chosen := [path for path, name in zip(paths, names, strict=True) if splits[name] == wanted]:
            return chosen
    return []
