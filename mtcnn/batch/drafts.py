"""`--labels`: drafts for labelling tools. The labels are their own record, and only untouched ones are replaced."""

import json
import logging
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mtcnn.batch.inputs import Source
from mtcnn.datasets.drafted import images_of, remember_images
from mtcnn.datasets.writers.coco import CocoLabels
from mtcnn.datasets.writers.labelme import LabelMeLabels
from mtcnn.datasets.writers.labels import Draft, Labels
from mtcnn.datasets.writers.voc import VocLabels
from mtcnn.datasets.writers.yolo import YoloLabels
from mtcnn.geometry.detections import Detections
from mtcnn.imaging.images import image_header
from mtcnn.runtime.errors import MtcnnError, UsageError, differences
from mtcnn.runtime.files import locked
from mtcnn.runtime.lines import Line, append_line, lines_of
from mtcnn.runtime.terminal import counted

log = logging.getLogger(__name__)

WRITERS: dict[str, type[Labels]] = {"yolo": YoloLabels, "voc": VocLabels, "coco": CocoLabels, "labelme": LabelMeLabels}
FLUSH_SECONDS = 30


class Drafts:
    """A hidden ledger has a line for each draft ever written: its checksum, its faces, and what it was made from."""

    def __init__(self, folder: Path, kind: str, settings: Line, sources: Sequence[Source]) -> None:
        if film := next((it for it in sources if it.kind != "image"), None):
            raise UsageError(f"--labels takes images, and {film.path} is a {film.kind}; save its frames as images")
        self._folder, self._ledger = folder, folder / ".drafts.jsonl"
        self._settings = json.loads(json.dumps(settings))  # As they read back.
        self._images, self._names = _named(folder, sources)
        formats = {name: writer(folder, self._images, list(self._names.values())) for name, writer in WRITERS.items()}
        self._labels = formats.pop(kind)
        for other, labels in formats.items():
            if any(map(labels.has, self._names.values())):
                raise MtcnnError(f"{folder} holds {other} labels; give --label-format {other}, or another folder")
        self._lines: dict[str, dict[int, Line]] = {}
        self._flushed = time.monotonic()

    @contextmanager
    def opened(self, overwrite: bool) -> Iterator[None]:
        """Refuses other settings, as every output does."""
        refusal = f"another run is writing {self._folder}; wait for it, or choose another output"
        with locked(self._ledger.with_suffix(".lock"), refusal):
            for _, line in lines_of(self._ledger, True, name=str, checksum=int, stamp=list, settings=dict, faces=list):
                earlier = self._lines.setdefault(line["name"], {})
                earlier.pop(line["checksum"], None)  # The latest comes last.
                earlier[line["checksum"]] = line
            self._check_places()
            for line in filter(None, () if overwrite else map(self._untouched, self._names)):
                if changes := differences(line["settings"], self._settings):
                    raise MtcnnError(
                        f"{self._folder} holds drafts with other settings ({changes}); choose another, "
                        "or add --overwrite to replace those that you have not corrected"
                    )
            if kept := sum(not self._is_free(source) for source in self._names):
                log.info(
                    "Keeping the labels of %s in %s, which you made or corrected.", counted(kept, "image"), self._folder
                )
            remember_images(self._folder, self._images)
            try:
                yield
            finally:
                self._labels.flush()

    def lacks(self, source: Source) -> bool:
        if line := self._untouched(source):
            return line["settings"] != self._settings or source.differs_from(line["stamp"])
        return self._labels.read(self._names[source]) is None

    def objection(self, source: Source) -> str | None:
        """Corrected labels that were saved before their image changed."""
        name = self._names[source]
        if self._is_free(source) or not (line := self._latest(source)) or not source.differs_from(line["stamp"]):
            return None
        if os.path.getmtime(source.file) < os.path.getmtime(self._labels.path(name)):
            return None
        return f"it has changed since you corrected {self._labels.place(name)}; save those labels again, or delete them"

    def frames(self, source: Source) -> dict[int | None, bytes]:
        """Its draft as a line of `--out`, to be counted."""
        line = self._untouched(source) or self._latest(source)
        return {None: json.dumps({"image": source.path, "faces": line["faces"]}).encode()} if line else {}

    def add(self, source: Source, line: Line) -> None:
        """Of an animation or several pages, training reads the first."""
        if line.get("frame") or not self.lacks(source):
            return
        name, faces = self._names[source], line["faces"]
        content = self._labels.encode(
            Draft(name, source.file, image_header(source.file)[0], Detections.from_json(faces))
        )
        made_from = {"stamp": source.stamp(), "settings": self._settings}
        append_line(self._ledger, {"name": name, "checksum": zlib.crc32(content), **made_from, "faces": faces})
        self._labels.write(name, content)
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self._labels.flush()
            self._flushed = time.monotonic()

    def _untouched(self, source: Source) -> Line | None:
        content = self._labels.read(name := self._names[source])
        return None if content is None else self._lines.get(name, {}).get(zlib.crc32(content))

    def _is_free(self, source: Source) -> bool:
        return self._labels.read(self._names[source]) is None or bool(self._untouched(source))

    def _latest(self, source: Source) -> Line | None:
        return next(reversed(self._lines.get(self._names[source], {}).values()), None)

    def _check_places(self) -> None:
        owners: dict[str, str] = {}
        for name in dict.fromkeys([*self._names.values(), *self._lines]):
            rival = owners.setdefault(place := self._labels.place(name), name)
            if rival != name and all((self._images / it).exists() for it in (rival, name)):
                raise MtcnnError(f"the labels of {rival} and {name} would both be {place}; rename one image")


def _named(folder: Path, sources: Sequence[Source]) -> tuple[Path, dict[Source, str]]:
    """The images' folder, which stays the same from run to run, and each one's path below it."""
    given = Path(sources[0].file.removesuffix(sources[0].name)).resolve()
    # Where the labels' folder holds the images, each label goes beside its image.
    images = images_of(folder) or (folder.resolve() if given.is_relative_to(folder.resolve()) else given)
    if stray := next((it for it in sources if not (given / it.name).is_relative_to(images)), None):
        raise MtcnnError(f"{folder} holds the labels of {images}, and {stray.path} lies elsewhere; choose another")
    return images, {it: (given / it.name).relative_to(images).as_posix() for it in sources}
