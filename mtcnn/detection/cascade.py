"""The cascade's logic, written once for the CPU's arrays, the GPU's tensors and the values of an ONNX graph.

A graph is recorded without an image, so nothing here may branch on what an array holds, or on its length.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from mtcnn.detection.company import MOST_GAIN, in_company
from mtcnn.detection.pyramid import Pyramid
from mtcnn.geometry import boxes
from mtcnn.geometry.detections import Candidates
from mtcnn.nets.layers import (
    BOX,
    FAVOURED,
    LANDMARKS,
    LEAST_COUNTED_SIDE,
    MANY_WINDOWS,
    STAGE_NAMES,
    USUAL_PIXELS,
    Stage,
)
from mtcnn.nets.weights import Net
from mtcnn.runtime.arrays import Array, Tensor
from mtcnn.runtime.errors import UsageError, check_range

# A face that scores less at the first look gets no second one, whatever the threshold.
SECOND_LOOK_FROM = 0.3
# Landmarks are trusted where the mouth lies below the eyes by this many times the gap between the two looks' landmarks.
LEAST_DROP = 3


@dataclass(frozen=True)
class Settings:
    """`thresholds` has one value for each net that runs; `overlaps` are for NMS within a level and after each net."""

    min_face: float
    factor: float
    thresholds: tuple[float, ...]
    overlaps: tuple[float, ...]
    max_proposals: int | None = None
    share: tuple[int, int] = (0, 1)  # which of how many parts of the pyramid is scanned

    def __post_init__(self) -> None:
        check_range("min_face", self.min_face, 4, 100_000)
        check_range("factor", self.factor, 0.1, 0.95)
        if not 1 <= len(self.thresholds) <= len(STAGE_NAMES):
            raise UsageError(f"thresholds needs one value for each net, not {self.thresholds}")
        for threshold in self.thresholds:
            check_range("a threshold", threshold, 0, 1)
        for overlap in self.overlaps:
            check_range("an NMS overlap", overlap, 0, 1)

    @classmethod
    def stored_with(cls, nets: Sequence[Net]) -> Settings:
        scan = nets[0].stage.scan
        assert scan
        overlaps = (scan.level_overlap, *(net.stage.overlap for net in nets))
        return cls(scan.min_face, scan.factor, tuple(net.threshold for net in nets), overlaps)


class Backend(Protocol):
    """A batch of images of one size and the nets, on some device."""

    @property
    def xp(self) -> Any:
        """NumPy, which a graph's values answer to as well, or PyTorch."""

    @property
    def stages(self) -> Sequence[Stage]:
        """Of the nets that `with_second_look` gives."""

    @property
    def size(self) -> tuple[Tensor, ...]:
        """The images' height and width."""

    def pyramid(
        self, stage: Stage, height: Tensor, width: Tensor, min_face: float, factor: float, share: tuple[int, int], /
    ) -> Pyramid: ...

    def constant(self, array: Array) -> Tensor:
        """The same values, on the device."""

    def single(self, values: Tensor) -> Tensor:
        """In single precision."""

    def scan(self, levels: Pyramid, min_logit: float) -> tuple[Tensor, Tensor]:
        """The first net's outputs for the cells that pass, and each one's image, level, column and row."""

    def rescore(self, stage: int, crops: Tensor, images: Tensor) -> Tensor:
        """A net's outputs for what lies in (N, 4) boxes."""

    def suppress(self, boxes: Tensor, scores: Tensor, groups: Tensor, overlap: float, of_smaller: bool, /) -> Tensor:
        """The indices that NMS keeps within each group, best first."""

    def neighbours(
        self, boxes: Tensor, images: Tensor, others: Tensor, their_images: Tensor, weights: Tensor, /
    ) -> Tensor:
        """For each box, the weighted `company.likeness` of the others in its image."""


def logit(probability: float) -> float:
    if probability in (0, 1):
        return math.inf if probability else -math.inf
    return math.log(probability / (1 - probability))


def run_cascade(backend: Backend, settings: Settings) -> Iterator[Candidates]:
    """Yield the candidates after each stage."""
    found = propose(backend, settings)
    yield found
    for stage in range(1, len(settings.thresholds)):
        found = refine(backend, settings, stage, found)
        yield found


def scan_windows(backend: Backend, settings: Settings) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The windows that the first net passes, its outputs for them, their images, and a number for each level."""
    height, width = backend.size
    levels = backend.pyramid(backend.stages[0], height, width, settings.min_face, settings.factor, settings.share)
    most_gain = backend.stages[0].favour * math.log2(FAVOURED[2] / FAVOURED[1])
    outputs, cells = backend.scan(levels, logit(settings.thresholds[0]) - most_gain)
    rows = backend.constant(levels.table)[cells[:, 1]]
    windows = (rows[:, :4].reshape(-1, 2, 2) + (cells[:, 2:] * rows[:, 4:])[:, None]).reshape(-1, 4)
    windows = backend.single(windows)
    return windows, outputs, cells[:, 0], cells[:, 0] * levels.table.shape[0] + cells[:, 1]


def propose(backend: Backend, settings: Settings) -> Candidates:
    windows, outputs, images, levels = scan_windows(backend, settings)
    if settings.overlaps[0] < 1:
        kept = backend.suppress(windows, outputs[:, 0], levels, settings.overlaps[0], False)
        windows, outputs, images = windows[kept], outputs[kept], images[kept]
    found = _placed(backend, 0, windows, outputs, images)
    return _survivors(backend, settings, 0, windows, found, logit(settings.thresholds[0]), settings.max_proposals)


def refine(
    backend: Backend, settings: Settings, number: int, found: Candidates, known: Candidates | None = None
) -> Candidates:
    """`known` faces are company for the found ones, and no more."""
    stage, least, likely = backend.stages[number], logit(settings.thresholds[number]), logit(SECOND_LOOK_FROM)
    windows, found = look(backend, number, found, stage.carry)
    if not stage.looks_twice:
        return _survivors(backend, settings, number, windows, found, least)
    hopeful = least - MOST_GAIN if stage.company else least
    first = _survivors(backend, settings, number, windows, found, min(hopeful, likely))
    is_likely = first.logits >= likely if hopeful < likely else None
    found = looked_again(backend, number, first if is_likely is None else first.select(is_likely))
    if is_likely is not None:
        found = found.joined(first.select(~is_likely), backend.xp)
    found = among(backend, stage, found, found if known is None else found.joined(known, backend.xp))
    return _survivors(backend, settings, number, found.boxes, found, least)


def look(backend: Backend, number: int, found: Candidates, carry: float) -> tuple[Tensor, Candidates]:
    """The windows, and what a net makes of them. `carry` is the share of the new logits that is the old ones."""
    windows = boxes.square(found.boxes)
    outputs = backend.rescore(number, boxes.with_context(windows, backend.stages[number].context), found.images)
    seen = _placed(backend, number, windows, outputs, found.images)
    return windows, seen._replace(logits=seen.logits + carry * (found.logits - seen.logits)) if carry else seen


def looked_again(backend: Backend, number: int, first: Candidates) -> Candidates:
    """By the mirror of the net that found them."""
    windows, again = look(backend, number + 1, first, 0.5)
    if first.landmarks is None:
        return again
    points = (again.landmarks + first.landmarks) / 2
    gaps = (((again.landmarks - first.landmarks).reshape(-1, 10) ** 2).sum(1) / 5) ** 0.5
    drops = (points[:, 3:, 1] - points[:, :2, 1]).sum(1) / 2
    trust = (drops - LEAST_DROP * gaps).clip(min=0) / (windows[:, 2] - windows[:, 0])
    return again._replace(logits=_as_sure_as(trust, again.logits), landmarks=points)


def _as_sure_as(trust: Tensor, logits: Tensor) -> Tensor:
    """People align the faces that score 0.9. Without trust a face stays just below that, and keeps its rank there."""
    return logits.clip(max=1.9 + 0.02 * logits.clip(max=14) + 40 * trust)


def among(backend: Backend, stage: Stage, found: Candidates, others: Candidates) -> Candidates:
    """With doubtful scores raised or lowered by their company."""
    if not stage.company:
        return found
    sureness = (others.logits / 2).clip(0, 1)
    neighbours = backend.neighbours(found.boxes, found.images, others.boxes, others.images, sureness)
    return found._replace(logits=in_company(backend.xp, stage.company, found.logits, neighbours))


def _placed(backend: Backend, number: int, windows: Tensor, outputs: Tensor, images: Tensor) -> Candidates:
    points = outputs[:, LANDMARKS].reshape(-1, 5, 2) if outputs.shape[1] == LANDMARKS.stop else None
    return Candidates(
        boxes.apply_offsets(windows, outputs[:, BOX]),
        _favoured(backend, backend.stages[number], windows[:, 2] - windows[:, 0], outputs[:, 0]),
        images,
        None if points is None else boxes.place_points(windows, points),
    )


def _favoured(backend: Backend, stage: Stage, sides: Tensor, logits: Tensor) -> Tensor:
    pixels, (least, middle, most) = backend.size[0] * backend.size[1], FAVOURED
    if stage.favour:
        apparent = sides.clip(max=sides * (USUAL_PIXELS / pixels) ** 0.5)
        logits = logits + stage.favour * backend.xp.log2(apparent.clip(least, most) / middle)
    if stage.wariness:
        counted = sides.clip(min=LEAST_COUNTED_SIDE)
        logits = logits - stage.wariness * backend.xp.log2((pixels / MANY_WINDOWS / (counted * counted)).clip(min=1))
    return logits


def _survivors(
    backend: Backend,
    settings: Settings,
    number: int,
    windows: Tensor,
    found: Candidates,
    min_logit: float,
    most: int | None = None,
) -> Candidates:
    stage, passed = backend.stages[number], backend.xp.where(found.logits >= min_logit)[0]
    compared = windows if stage.compares_windows else found.boxes
    overlap = settings.overlaps[number + 1]
    kept = backend.suppress(compared[passed], found.logits[passed], found.images[passed], overlap, stage.of_smaller)
    return found.select(passed[kept[:most]])
