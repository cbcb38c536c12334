"""The lines of a run so far. They become the `--out` file at the end, and let a killed run go on."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any


class Journal:
    def __init__(self, path: Path | None, finished: bool = False) -> None:
        self.path, self.finished = path, finished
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

    def add(self, line: str) -> None:
        if self._file:
            self._file.write(f"{line}\n".encode())
            self._file.flush()

    def close(self) -> None:
        if self._file:
            self._file.close()
