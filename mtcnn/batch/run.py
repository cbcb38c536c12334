"""Detect over a list of sources, in order, doing for each only what an output lacks."""

import json
import logging
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mtcnn.batch.inputs import Source
from mtcnn.batch.jobs import Job, Outcome, Task, failure
from mtcnn.batch.outputs import Outputs
from mtcnn.batch.record import Record
from mtcnn.detection.detector import Detector
from mtcnn.detection.tracking import Tracker
from mtcnn.runtime.errors import MtcnnError, UsageError
from mtcnn.runtime.files import locked
from mtcnn.runtime.folders import mark_if_new
from mtcnn.runtime.lines import Line
from mtcnn.runtime.progress import progress_bar
from mtcnn.runtime.seals import is_ours
from mtcnn.runtime.workers import Workers

if TYPE_CHECKING:
    from mtcnn.batch.drafts import Drafts

log = logging.getLogger(__name__)


@dataclass
class Run:
    detector: Detector
    outputs: Outputs
    workers: Workers
    on_line: Callable[[Line], None]
    totals: dict[str, int] = field(default_factory=lambda: {"images": 0, "faces": 0, "unreadable": 0})
    records: dict[str, Record] = field(default_factory=dict)  # The first one's faces are those that count.
    drafts: Drafts | None = None

    def over(self, sources: Sequence[Source]) -> dict[str, int]:
        if self.outputs.crops and self.outputs.margin is None and not self.detector.nets[-1].has_landmarks:
            raise UsageError("these weights give no landmarks to align by; add --margin 0.2 to crop the boxes")
        if self.outputs.track:
            Tracker(self.detector)  # It refuses a GPU, and should do so before anything is written.
        # This tells the repeat of an interrupted --overwrite from a new one.
        request = f"{zlib.crc32(ascii((self.outputs.overwrite, [source.path for source in sources])).encode()):08x}"
        with ExitStack() as stack:
            self._open_records(sources, request, stack)
            plans = list(map(self._plan, sources))
            tasks = [plan for plan in plans if isinstance(plan, Task)]
            if done := plans.count(""):
                log.info("%d of %d inputs are already done; --overwrite does them again.", done, len(plans))
            for record in self.records.values():
                record.begin("" if sources[-1].is_live else request)
            for crop in filter(
                is_ours, self.outputs.named_as_crops([it.source for it in tasks if it.cropped == set()])
            ):
                crop.unlink()
                if crop.parent.parent.suffix == ".faces" and not any(crop.parent.iterdir()):  # An id's folder.
                    crop.parent.rmdir()
            stills = stack.enter_context(closing(self._stills([it for it in tasks if it.source.kind == "image"])))
            total = len(tasks) if all(task.source.kind == "image" for task in tasks) else None
            self._bar = stack.enter_context(progress_bar(total, "detect", "image", delay=1))
            for source, plan in zip(sources, plans, strict=True):
                if trouble := self._do(plan, stills) if isinstance(plan, Task) else self._recall(source, plan):
                    log.warning("%s", trouble)
                    self.totals["unreadable"] += 1
            for record in self.records.values():
                record.begun.unlink()
        return self.totals

    def _open_records(self, sources: Sequence[Source], request: str, stack: ExitStack) -> None:
        outputs, settings = self.outputs, self.outputs.settings(self.detector)
        if outputs.out:
            self.records["out"] = Record(outputs.out, settings)
        if outputs.draw:
            self.records["draw"] = Record(outputs.draw / ".drawings.jsonl", settings, outputs.draw)
        if outputs.crops:
            cropping = settings | {"--margin": outputs.margin, "--crop-size": outputs.crop_size}
            self.records["crops"] = Record(outputs.crops / ".crops.jsonl", cropping, outputs.crops)
        outputs.check_spares(sources)
        if outputs.labels and outputs.label_format:
            from mtcnn.batch.drafts import Drafts  # The readers take a while to load.

            self.drafts = Drafts(outputs.labels, outputs.label_format, settings, sources)
        mark_if_new(outputs.folders)
        for record in self.records.values():
            refusal = f"another run is writing {record.place}; wait for it, or choose another output"
            stack.enter_context(locked(record.lock, refusal))
            record.load(sources, request, outputs.overwrite)
        if self.drafts:
            stack.enter_context(self.drafts.opened(outputs.overwrite))

    def _plan(self, source: Source) -> Task | str:
        """What is left to do; or, if nothing is, any trouble to report."""
        if objection := next(filter(None, (it.objection(source) for it in self._keepers)), None):
            return objection
        endings = {name: record.ending(source) for name, record in self.records.items()}
        if self.drafts:
            endings["labels"] = None if self.drafts.lacks(source) else ""
        lacking = {name for name, ending in endings.items() if ending is None}
        if endings and not lacking:
            return next(iter(endings.values())) or ""
        cropped = set(self.records["crops"].frames(source)) if "crops" in lacking else None
        return Task(source, self._lines(source), "draw" in lacking, cropped)

    @property
    def _keepers(self) -> list[Record | Drafts]:
        return [*self.records.values(), *([self.drafts] if self.drafts else [])]

    def _lines(self, source: Source) -> dict[int | None, bytes]:
        return next((record.frames(source) for record in self.records.values()), {})

    def _stills(self, tasks: list[Task]) -> Generator[Outcome]:
        job = Job(self.detector, self.outputs.absolute(), alone=len(tasks) > 1)
        batched = self.detector.on_device and not self.workers.scheduler
        yield from job.in_batches(tasks) if batched else self.workers.map(job, tasks)

    def _do(self, task: Task, stills: Iterator[Outcome]) -> str:
        """Returns any trouble, as `_recall` does."""
        source, outcome = task.source, next(stills) if task.source.kind == "image" else None
        if isinstance(outcome, MtcnnError):
            return f"Skipped {outcome}"
        if outcome:
            self._note(source, outcome[1])
            self._add(source, outcome[0])
            return ""
        try:
            self._note(source, stamp := source.stamp())
            damage = Job(self.detector, self.outputs).do_clip(task, lambda line: self._add(source, line))
        except (MtcnnError, OSError) as error:
            return f"Skipped {failure(source, error)}"
        self._note(source, stamp, damage)
        return damage and f"{source.path}: {damage}"

    def _recall(self, source: Source, trouble: str) -> str:
        for text in self._keepers[0].frames(source).values():
            self._count(source, json.loads(text))
        return trouble and f"{source.path}: {trouble}"

    def _note(self, source: Source, stamp: list[int], ending: str | None = None) -> None:
        for record in self.records.values():
            record.note(source, stamp, ending)

    def _add(self, source: Source, line: Line) -> None:
        for keeper in self._keepers:
            keeper.add(source, line)
        self._bar.update()
        self._count(source, line)

    def _count(self, source: Source, line: Line) -> None:
        self.totals["images"] += 1
        self.totals["faces"] += len(line["faces"])
        self.on_line(line | {"image": source.path})
