"""The pictures that a run has written and how it left them, so that it can tell them from anyone else's."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mtcnn.batch.inputs import Source
from mtcnn.batch.journal import Journal
from mtcnn.batch.outputs import Outputs


class Ledger:
    def __init__(self, path: Path, outputs: Outputs, sources: Sequence[Source]) -> None:
        self._outputs = outputs.absolute()
        self._sources = {source.path: source for source in sources} if outputs.folders else {}
        self._lines = Journal(path if outputs.folders else None)
        self._earlier = {picture: state for line in self._lines.earlier() for picture, state in line.items()}

    def add(self, record: dict[str, Any]) -> None:
        if self._sources:
            self._lines.add({picture: _state(picture) for picture in self._pictures(record)})

    def has(self, picture: Path) -> bool:
        return os.path.abspath(picture) in self._earlier

    def first_changed(self, records: Iterable[dict[str, Any]]) -> str | None:
        """A picture of these lines that was edited or replaced since. A deleted one is not counted."""
        pictures = (it for record in records for it in self._pictures(record) if it in self._earlier)
        return next((it for it in pictures if _state(it) not in (None, self._earlier[it])), None)

    def clear(self) -> None:
        self._lines.clear()
        self._earlier = {}

    def close(self) -> None:
        self._lines.close()

    def _pictures(self, record: dict[str, Any]) -> Iterator[str]:
        return map(os.path.abspath, self._outputs.pictures(self._sources[record["image"]], record))


def _state(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return [status.st_size, status.st_mtime_ns]
