"""Find the files below a folder, as its owner would count them."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

log = logging.getLogger(__name__)

# An empty file by this name marks a folder that began as a run's --draw or --crops.
RESULTS_MARK = ".mtcnn-results"


class Survey(NamedTuple):
    files: list[str]
    results: list[str]  # marked folders, which were left out
    closed: list[str]  # folders that may not be read


def survey(folder: Path, suffixes: tuple[str, ...]) -> Survey:
    """In order, without the hidden files that systems leave about. Links are followed, but no folder is read twice."""
    found = Survey([], [], [])
    seen: set[str] = set()

    def note(error: OSError) -> None:
        if isinstance(error, PermissionError):
            found.closed.append(error.filename)

    for parent, folders, names in os.walk(folder, onerror=note, followlinks=True):
        real, is_results = os.path.realpath(parent), bool(seen) and RESULTS_MARK in names
        if real in seen or is_results:
            found.results.extend([parent] * is_results)
            folders.clear()
            continue
        seen.add(real)
        visible = (name for name in folders if name[0] != "." and name != "__MACOSX")
        folders[:] = sorted(visible, key=lambda name: (os.path.islink(os.path.join(parent, name)), name))
        prefix = os.path.join(parent, "")
        found.files.extend(
            prefix + name for name in sorted(names) if name.lower().endswith(suffixes) and name[0] != "."
        )
    return found


def files_under(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    found = survey(folder, suffixes)
    for closed in found.closed:
        log.warning("Skipped %s: Permission denied", closed)
    return found.files
