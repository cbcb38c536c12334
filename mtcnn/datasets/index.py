"""The one rule by which a name, as another machine or tool wrote it, is matched to a file."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import compress, takewhile

from mtcnn.imaging.images import SUFFIXES
from mtcnn.runtime.errors import MtcnnError

# These say what a folder holds, not whose it is: labels/day/a.txt belongs to images/day/a.jpg.
_KINDS = ("images", "jpegimages", "labels", "annotations", "", ".")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")


def match(names: Sequence[str], paths: Iterable[str], advice: str, any_suffix: bool = False) -> list[str | None]:
    """Each name's file among `paths`, or None.

    A name fits the files so called, in any letter case, with or without their suffix. Of several, it takes the one
    whose folders end most like its own, and a file goes to the closest of the names that take it. A tie is an error.
    """
    found = _match(names, paths := list(paths), spelling, advice, any_suffix)
    if uploads := [name for name in names if name not in found and _UPLOAD_PREFIX.match(_cut(name)[1])]:
        found |= _match(uploads, set(paths) - set(found.values()), _before_upload, advice, any_suffix)
    return list(map(found.get, names))


def spelling(text: str) -> str:
    """The same whatever the letter case, Unicode form or locale."""
    if text.isascii():
        return text.lower()
    with suppress(UnicodeError):
        text = os.fsencode(text).decode()
    return unicodedata.normalize("NFKC", text).casefold()


def _before_upload(name: str) -> str:
    """Label Studio stores "a (1).jpg" as cb0618f6-a_1.jpg."""
    return re.sub(r"[^-\w.]", "", _UPLOAD_PREFIX.sub("", spelling(name)).replace("%20", "_").replace(" ", "_"))


def _cut(path: str) -> tuple[str, str]:
    return path.replace("\\", "/").rpartition("/")[::2]


@lru_cache(1 << 14)
def _route(folder: str) -> tuple[str, ...]:
    return tuple(name for name in reversed(spelling(folder).split("/")) if name not in _KINDS)


def _closeness(name: str, path: str) -> tuple[int, bool, bool]:
    (folder, last), (other_folder, other_last) = _cut(name), _cut(path)
    shared = sum(takewhile(bool, map(str.__eq__, _route(folder), _route(other_folder), strict=False)))
    return shared, _cut(folder)[1] == _cut(other_folder)[1], other_last.startswith(last)


def _match(
    names: Sequence[str], paths: Iterable[str], spell: Callable[[str], str], advice: str, any_suffix: bool
) -> dict[str, str]:
    # A file's name, whole or without its suffix -> the folder that it lies in -> paths.
    index: dict[str, dict[tuple[str, ...], list[str]]] = defaultdict(dict)
    for path in paths:
        folder, last = _cut(path)
        for key in (last := spell(last), last.rpartition(".")[0]):
            index[key].setdefault(_route(folder)[:1], []).append(path)
    claims = defaultdict(list)
    for name in dict.fromkeys(names):
        folder, last = _cut(name)
        if (last := spell(last)) not in index and any_suffix and last.endswith(SUFFIXES):
            last = last.rpartition(".")[0]
        if homes := index.get(last):
            rivals = homes.get(_route(folder)[:1]) or [path for home in homes.values() for path in home]
            if len(rivals) > 1 and len(rivals := _best(rivals, [_closeness(name, it) for it in rivals])) > 1:
                raise MtcnnError(f"{name} could be {' or '.join(sorted(rivals)[:2])}; {advice}")
            claims[rivals[0]].append(name)
    for path, rivals in claims.items():
        if len(rivals) > 1:
            claims[path] = _best(rivals, [_closeness(it, path)[:1] for it in rivals])
            if len(distinct := {_route(_cut(it)[0]): it for it in claims[path]}) > 1:
                raise MtcnnError(f"both {' and '.join(list(distinct.values())[:2])} could be {path}; {advice}")
    return {name: path for path, winners in claims.items() for name in winners}


def _best(rivals: list[str], ranks: Sequence[tuple[int, ...]]) -> list[str]:
    return list(compress(rivals, map(max(ranks).__eq__, ranks)))
