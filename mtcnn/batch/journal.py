"""The lines of a run so far. They become the `--out` file at the end, and let a killed run go on."""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mtcnn.batch.inputs import Source
from mtcnn.batch.outputs import Outputs
from mtcnn.errors import MtcnnError
from mtcnn.files import locked, write_whole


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
                    if line.endswith(b"\n"):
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


def _inputs_checksum(sources: Sequence[Source]) -> str:
    total = 0
    for source in sources:
        status = os.stat(source.path) if os.path.exists(source.path) else None
        total = zlib.crc32(ascii((source, status and (status.st_size, status.st_mtime_ns))).encode(), total)
    return f"{total:08x}"


@contextmanager
def open_journal(
    outputs: Outputs, sources: Sequence[Source], settings: dict[str, Any], overwrite: bool
) -> Iterator[Journal]:
    """A hidden note beside the first output says which inputs and settings made it."""
    if not (outputs.out or outputs.folders):
        yield Journal(None)
        return
    final = outputs.out or outputs.folders[0] / ".detections.jsonl"
    note, partial = (final.with_name(name) for name in (f".{final.name.lstrip('.')}.settings", f"{final.name}.partial"))
    places = [path and os.path.abspath(path) for path in (outputs.draw, outputs.crops)]
    request = json.dumps(
        settings | {"inputs": _inputs_checksum(sources), "outputs": [*places, outputs.margin, outputs.crop_size]}
    ).encode()
    outputs.mark_new_folders()
    with locked(note.with_suffix(".lock"), f"another run is writing {final}; wait for it, or choose another output"):
        claim = outputs.claim(sources)
        repeatable, begun = all(source.kind != "camera" for source in sources), note.with_suffix(".begun")
        is_done, is_begun = (repeatable and it.exists() and it.read_bytes() == request for it in (note, begun))
        under_way = partial.exists() and partial.stat().st_size > 0
        # Pictures and crops may have been deleted since, so only a lone --out file counts as done.
        if is_done and final.exists() and not (overwrite or outputs.folders):
            yield Journal(final, finished=True)
            return
        if under_way and not (is_begun or overwrite):
            raise MtcnnError(
                f"{partial} is an interrupted run with other inputs or settings; repeat that command, "
                "or add --overwrite"
            )
        if not (is_begun and under_way):
            if claim.occupied and not (overwrite or is_done or is_begun):
                raise MtcnnError(
                    f"{claim.occupied} exists, from other inputs or settings; add --overwrite to replace it"
                )
            for stale in claim.earlier_crops:
                stale.unlink()
            write_whole(partial, b"")
            write_whole(begun, request)
        journal = Journal(partial)
        try:
            yield journal
        finally:
            journal.close()
        note.unlink(missing_ok=True)
        partial.replace(final)
        begun.replace(note)
