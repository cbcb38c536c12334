"""Find the files that annotations name, also after the data set has moved or crossed from Windows."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from mtcnn.errors import MtcnnError
from mtcnn.images import SUFFIXES, images_under


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def locate(names: Sequence[str], folders: Sequence[Path], search: Path) -> list[Path | None]:
    """Each name's file, or None.

    Names are tried as written in the one of `folders` that holds most of them. Any left over are looked for below
    `search` by the longest matching end of their path, whatever the letter case.
    """
    names = [name.replace("\\", "/") for name in names]
    folders = [folder for folder in folders if folder.is_dir()] or [search]
    probes = names[:: len(names) // 200 + 1]
    home = max(folders, key=lambda folder: sum(_as_written(folder, name) is not None for name in probes))
    found = [_as_written(home, name) for name in names]
    if None not in found:
        return found
    by_name: dict[str, list[Path]] = defaultdict(list)
    for path in set(images_under(home if any(found) else search)) - set(found):
        by_name[_key(path.name)].append(path)
        by_name[_key(path.stem)].append(path)
    if not by_name:
        return found
    guesses = {name: _by_ending(name, by_name) for name, path in zip(names, found, strict=True) if path is None}
    # In a partial copy, a/1.jpg and b/1.jpg may both end like the one 1.jpg that is there: the closer name gets it.
    closest: dict[Path | None, int] = defaultdict(int)
    for path, depth in guesses.values():
        closest[path] = max(closest[path], depth)
    winners = {name: path for name, (path, depth) in guesses.items() if path and depth == closest[path]}
    for path, claims in Counter(winners.values()).items():
        if claims > 1:
            rivals = " and ".join([name for name in winners if winners[name] == path][:2])
            raise MtcnnError(f"both {rivals} could be {path}; restore the folders, or correct the names")
    return [path or winners.get(name) for name, path in zip(names, found, strict=True)]


def _as_written(folder: Path, name: str) -> Path | None:
    path = os.path.join(folder, name if name.lower().endswith(SUFFIXES) else f"{name}.jpg")
    return Path(path) if os.path.isfile(path) else None


def _by_ending(name: str, by_name: dict[str, list[Path]]) -> tuple[Path | None, int]:
    *parents, last = _key(name).split("/")

    def shared_folders(path: Path) -> int:
        pairs = zip(reversed(parents), map(_key, reversed(path.parts[:-1])), strict=False)
        return next((depth for depth, (a, b) in enumerate(pairs) if a != b), len(parents))

    ranked = sorted(((shared_folders(path), path) for path in by_name.get(last, ())), reverse=True)
    if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
        raise MtcnnError(f"{name} could be {ranked[1][1]} or {ranked[0][1]}; say where the images are with --images")
    return (ranked[0][1], ranked[0][0]) if ranked else (None, 0)
