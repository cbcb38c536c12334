"""Judge a net on held-out crops, with the kernels that detection uses."""

from dataclasses import dataclass

import numpy as np

from mtcnn.arrays import Array
from mtcnn.crops.store import CropStore
from mtcnn.crops.targets import CLASS, FACE_SIZE, NEGATIVE, PART, POSITIVE
from mtcnn.detection.cpu import PackedNet, run_on_crops
from mtcnn.stages import BOX, LANDMARKS
from mtcnn.weights import Net

MAX_RECORDS = 48
# Thresholds are set for the faces that the default pyramid looks for.
THRESHOLD_MIN_FACE = 20
THRESHOLD_RANGE = (0.05, 0.9)


@dataclass(frozen=True)
class Verdict:
    figures: dict[str, float]
    threshold: float
    hardest: Array  # (N, side, side, 3): the negatives scored highest, then the faces scored lowest


def validate(net: Net, store: CropStore, recall: float) -> Verdict:
    """A data set of one image has nothing held out, so its training crops stand in."""
    split = "val" if store.count("val") else "train"
    records = range(0, store.records(split), -(-store.records(split) // MAX_RECORDS))
    crops, targets = (
        np.concatenate([read(split, record) for record in records]) for read in (store.pixels, store.targets)
    )
    outputs = run_on_crops(PackedNet(net), crops).astype(float)
    logits, kinds = outputs[:, 0], targets[:, CLASS]
    is_face, judged = kinds >= POSITIVE, kinds != PART
    wrongness = np.where(is_face, -logits, logits)
    figures = {"Accuracy": np.mean(wrongness[judged] < 0), "LogLoss": np.logaddexp(0, wrongness[judged]).mean()}
    for name, span in {"BBOX_MSE": BOX, "LANDMARK_MSE": LANDMARKS}.items():
        if span.stop <= outputs.shape[1] and np.isfinite(targets[:, span]).any():
            figures[name] = np.nanmean((outputs[:, span] - targets[:, span]) ** 2)
    # Landmark lists hold easy portraits, which would flatter the recall.
    counted = is_face & (targets[:, FACE_SIZE] >= THRESHOLD_MIN_FACE) & np.isfinite(targets[:, BOX.start])
    cut = np.quantile(logits[counted], 1 - recall) if counted.any() else 0.0
    threshold = round(float(np.clip(0.5 + 0.5 * np.tanh(cut / 2), *THRESHOLD_RANGE)), 2)
    worst = [np.flatnonzero(rows)[np.argsort(-wrongness[rows])[:32]] for rows in (kinds == NEGATIVE, is_face)]
    return Verdict({name: float(value) for name, value in figures.items()}, threshold, crops[np.concatenate(worst)])
