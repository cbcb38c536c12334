"""Expand the user's inputs into sources, each with an output name that no other has."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mtcnn.errors import MtcnnError, UsageError
from mtcnn.images import images_under

log = logging.getLogger(__name__)

# An empty file by this name marks a folder that began as a run's --draw or --crops.
RESULTS_MARK = ".mtcnn-results"
VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg", ".wmv")


class Source(NamedTuple):
    path: str  # as the user gave it, or a camera's index
    file: str  # the same, for a worker whose current folder is another
    name: str  # below an output folder
    kind: str  # "image", "video" or "camera"


def list_sources(inputs: Sequence[str], output_folders: Sequence[Path]) -> list[Source]:
    """A missing file stays in the list, to be reported while the rest are done."""
    outputs, paths, cameras = [folder.resolve() for folder in output_folders], {}, []
    for given in map(os.path.expanduser, inputs):
        if given.isdecimal() and not os.path.exists(given):
            cameras.append(Source(given, given, f"camera{given}.mp4", "camera"))
            continue
        found = _images_in(Path(given), outputs) if os.path.isdir(given) else [given]
        paths.update({os.path.abspath(path): path for path in found})
    root = os.path.commonpath([os.path.dirname(path) for path in paths]) if paths else ""
    kinds = ("video" if path.lower().endswith(VIDEO_SUFFIXES) else "image" for path in paths)
    return [
        Source(path, whole, whole[len(root) :].lstrip(os.sep), kind)
        for (whole, path), kind in zip(paths.items(), kinds, strict=True)
    ] + cameras


def _images_in(folder: Path, outputs: list[Path]) -> list[str]:
    home = folder.resolve()
    if home in outputs:
        raise UsageError(f"{folder} is both an input and an output folder; choose another for the output")
    images, own = images_under(folder), {it.relative_to(home) for it in outputs if it.is_relative_to(home)}
    marked = _marked_folders(folder, images)
    for earlier in sorted(marked - own):
        log.info("Leaving out %s, which holds earlier results; name it as an input to include it.", folder / earlier)
    results = tuple(os.path.join(folder, it, "") for it in own | marked)
    found = [path for path in images if not path.startswith(results)]
    if not found:
        raise MtcnnError(f"{folder} holds no images; videos must be named one by one")
    return found


def _marked_folders(folder: Path, images: list[str]) -> set[Path]:
    """Those below `folder`, and relative to it."""
    homes = {Path(home).relative_to(folder) for home in set(map(os.path.dirname, images))}
    below = {it for home in homes for it in (home, *home.parents)} - {Path()}
    return {it for it in below if (folder / it / RESULTS_MARK).exists()}
