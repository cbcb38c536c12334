"""What a run is worth: its result as a detector on images that it did not train on, beside the starting weights."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mtcnn.datasets.dataset import Photo, seeded_choice
from mtcnn.datasets.loading import load_dataset
from mtcnn.detection.detector import Detector
from mtcnn.evaluation.agreement import compare_labels
from mtcnn.evaluation.scoring import side_by_side
from mtcnn.pipeline.run_data import RunData
from mtcnn.pipeline.workfolder import is_toy
from mtcnn.runtime.errors import MtcnnError, UsageError

log = logging.getLogger(__name__)

DONE = "done"
MOST_IMAGES, LEAST_IMAGES, LEAST_FACES = 1000, 10, 20
LEAST_GAIN, POOR_AP = 0.01, 0.2
_REASONS = {
    "toy": "This run trained on the built-in sample, which only shows the steps. Give your images as --data.",
    "too few images": (
        f"It takes {LEAST_IMAGES} unseen images with {LEAST_FACES} faces to tell whether training helped; label more, "
        "or give --val."
    ),
    "poor": "These weights miss most faces. See that the boxes fit their images with mtcnn check, and add more images.",
    "no better": (
        "These weights are no better than those that they started from. Those may already know such faces, or the "
        "labels may be too few or disagree with each other; see mtcnn check."
    ),
}


class Exam(NamedTuple):
    photos: list[Photo]
    source: str


def doubts_about_labels(data: RunData, detector: Detector) -> list[str]:
    """Labels that were surely made on images of another size are refused."""
    agreements = [compare_labels(dataset, detector) for dataset in data.datasets if data.settings.data]
    for agreement in agreements:
        if agreement.is_sure:
            raise MtcnnError(agreement.problem)
        if agreement.problem:
            log.warning("%s", agreement.problem)
    return [it.problem for it in agreements if it.problem]


def choose_exam(data: RunData, val: Path | None, held_out: list[Photo]) -> Exam:
    """`val`, else the data's own val split, else the images that the run held out."""
    settings, trained = data.settings, {photo.path for dataset in data.datasets for photo in dataset.photos}
    images = Path(settings.images) if settings.images else None

    def unseen(path: Path, images: Path | None) -> list[Photo]:
        photos = load_dataset(path, images, settings.classes or (), "val").photos
        return [photo for photo in photos if photo.boxed and photo.path not in trained]

    if val:
        if not (photos := unseen(val, images if val.is_file() else None)):
            raise UsageError(f"--val {val} has no image with boxes that is not also in --data; give other images")
        return Exam(seeded_choice(photos, MOST_IMAGES), str(val))
    photos = []
    for path in settings.data or ():
        with suppress(MtcnnError):  # It has no val split, or the split's images are not here.
            photos += unseen(Path(path), images)
    if any(len(photo.boxes) for photo in photos):
        return Exam(seeded_choice(photos, MOST_IMAGES), "the data's val split")
    return Exam(seeded_choice(held_out, MOST_IMAGES), "held-out images")


def judge(exam: Exam, result: Detector, start: Detector | None, doubts: list[str]) -> dict[str, Any]:
    detectors = {"before": start, "after": result} if start else {"after": result}
    figures = dict(zip(detectors, side_by_side(list(detectors.values()), exam.photos), strict=False))
    after, verdict = figures.get("after"), DONE
    if is_toy(result.nets[-1]):
        verdict = "toy"
    elif not after or after["images"] < LEAST_IMAGES or after["faces"] < LEAST_FACES:
        verdict = "too few images"
    elif start and after["ap"] < figures["before"]["ap"] + LEAST_GAIN:
        verdict = "no better"
    elif after["ap"] < POOR_AP:
        verdict = "poor"
    reasons = [*filter(None, [_REASONS.get(verdict)]), *doubts]
    verdict = "doubtful labels" if doubts and verdict == DONE else verdict
    return dict.fromkeys(detectors) | figures | {"scored_on": exam.source, "verdict": verdict, "reasons": reasons}
