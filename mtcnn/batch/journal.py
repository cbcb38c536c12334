"""The lines of a run so far. They become the `--out` file at the end, and let a killed run go on."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


class Journal:
    def __init__(
        self, path: Path | None, finished: bool = False, before_adding: Callable[[dict[str, Any]], None] | None = None
    ) -> None:
        self.path, self.finished, self._before_adding = path, finished, before_adding
        self._file = path.open("ab") if path and not finished else None

    def earlier(self) -> Iterator[dict[str, Any]]:
        """The whole lines that are there. A torn last one is cut off."""
        if self.path:
            with self.path.open("rb") as file:
                length = 0
                for line in file:
                    if not line.endswith(b"}\n") or b"\0" in line:  # A power cut can leave zeros.
                        break
                    length += len(line)
                    yield json.loads(line)
            if self._file:
                self._file.truncate(length)

    def add(self, record: dict[str, Any]) -> None:
        if self._file:
            if self._before_adding:
                self._before_adding(record)
            self._file.write(f"{json.dumps(record)}\n".encode())
            self._file.flush()

    def clear(self) -> None:
        if self._file:
            self._file.truncate(0)

    def close(self) -> None:
        if self._file:
            self._file.close()
