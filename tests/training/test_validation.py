from dataclasses import replace

import numpy as np
import pytest
import reference
from conftest import write_store

from mtcnn.crops.store import CropStore
from mtcnn.crops.targets import CLASS, COLUMNS, FACE_SIZE, POSITIVE
from mtcnn.training.validation import validate


@pytest.mark.parametrize(("shift", "recall", "expected"), [(0, 0.9, 0.9), (0, 0.6, 0.6), (-30, 0.9, 0), (30, 0.6, 1)])
def test_calibration_passes_the_target_share_of_faces_unless_the_cut_is_wild(shift, recall, expected, tmp_path):
    rng, net = np.random.default_rng(0), reference.random_net("pnet")
    crops, targets = rng.integers(256, size=(900, 12, 12, 3), dtype=np.uint8), np.zeros((900, COLUMNS), np.float32)
    targets[:600, CLASS], targets[:400, FACE_SIZE], targets[400:600, FACE_SIZE] = POSITIVE, 50, 12
    crops[400:] //= 2  # Tiny faces and background score otherwise, and must not move the threshold.
    write_store(tmp_path / "store", train=(crops[:9], targets[:9]), val=(crops, targets))

    def logits(net):
        return reference.forward(net.stage, net.parameters, reference.normalise(crops[:400]))[:, 0, 0, 0]

    bias = net.parameters["head.bias"] + np.float32(shift - logits(net).mean()) * np.eye(5, dtype=np.float32)[0]
    with CropStore(tmp_path / "store") as store:
        verdict = validate(replace(net, parameters=net.parameters | {"head.bias": bias}), store, recall)
    assert verdict.calibrated.threshold == 0.6
    assert np.mean(1 / (1 + np.exp(-logits(verdict.calibrated))) >= 0.6) == pytest.approx(expected, abs=0.005)
