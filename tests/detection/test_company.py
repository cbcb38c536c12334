from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter

from mtcnn import Detector, Tracker
from mtcnn.detection import company
from mtcnn.detection.cuda import DeviceCascade, TensorBackend
from mtcnn.geometry.boxes import centres
from mtcnn.nets.weights import load_nets

CELL, BLUR = 48, 3


@pytest.fixture(scope="module")
def row(astronaut):
    """A blurred head, and to its right some sharp ones."""
    head = Image.fromarray(astronaut.image[10:210, 130:322]).resize((CELL, CELL))

    def picture(blur, sharp):
        pixels = np.full((3 * CELL, 8 * CELL, 3), 128, np.uint8)
        heads = np.hstack([head.filter(ImageFilter.GaussianBlur(blur)), *[head] * sharp])
        pixels[CELL : 2 * CELL, CELL : CELL + heads.shape[1]] = heads
        return pixels

    return picture


def blurred_one(faces):
    return faces[(np.abs(centres(faces.boxes) - 1.5 * CELL) < CELL / 4).all(axis=1)]


def test_a_doubtful_face_gains_by_company_and_a_sure_one_keeps_its_score(row, tmp_path):
    for net in load_nets(None):
        replace(net, stage=replace(net.stage, company=0)).save(tmp_path)
    detectors = Detector(min_score=0.1), Detector(tmp_path, min_score=0.1)
    (alone, own), (joined, own_when_joined) = (
        [blurred_one(it.detect(row(BLUR, sharp))).scores[0] for it in detectors] for sharp in (0, 5)
    )
    assert alone < own == pytest.approx(own_when_joined, abs=0.03)
    assert own_when_joined < joined < 0.9
    assert detectors[0].detect(row(0, 0)).scores[0] == detectors[1].detect(row(0, 0)).scores[0] > 0.9


def test_the_min_score_only_filters(row):
    for blur in (1.5, 2, 2.5, 3, 3.5, 4):
        every = Detector(min_score=0.01).detect(row(blur, 5))
        for least in (0.2, 0.35, 0.5, 0.7):
            kept = Detector(min_score=least).detect(row(blur, 5))
            assert kept.to_json() == every[every.scores >= least].to_json()


def test_images_of_one_batch_are_no_company_for_each_other(row):
    detector, images = Detector(precision="float32", min_score=0.1), [row(BLUR, 0), row(BLUR, 5)]
    batched = DeviceCascade(detector.nets, torch.device("cpu")).detect(images, detector.settings)
    for faces, image in zip(batched, images, strict=True):
        assert faces.scores == pytest.approx(detector.detect(image).scores, abs=0.01)


def test_a_face_that_needs_its_company_is_followed(row):
    alone, joined = (blurred_one(Detector(min_score=0.1).detect(row(BLUR, sharp))).scores[0] for sharp in (0, 5))
    tracker = Tracker(Detector(min_score=(alone + 3 * joined) / 4))
    followed = [blurred_one(tracker.update(row(BLUR, 5))) for _ in range(10)]
    assert len({it.ids[0] for it in followed}) == 1
    assert followed[-1].scores[0] == pytest.approx(joined, abs=0.08)


def test_likeness_wants_another_face_of_the_same_size_and_height():
    face = np.array([100.0, 100, 120, 124])
    beside, below, larger, twin = (
        company.likeness(face, face + it) for it in ((50, 0, 50, 0), (0, 50, 0, 50), (40, -12, 60, 12), (2, 2, 3, 3))
    )
    assert beside > 0.9
    assert max(below, larger, twin) < 0.1


def test_the_kernel_and_the_tensors_count_alike(monkeypatch):
    monkeypatch.setattr(company, "PAIRS_AT_ONCE", 500)
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 200, (60, 2))
    boxes = np.hstack([corners, corners + rng.integers(-2, 40, (60, 2))])
    arguments = boxes[:50], np.zeros(50, int), boxes[20:], np.zeros(40, int), rng.normal(size=40).clip(0, 1)
    on_tensors = TensorBackend.neighbours(*map(torch.tensor, arguments))
    assert on_tensors.max() > 0.5
    assert company.count(*arguments) == pytest.approx(on_tensors.numpy(), rel=1e-4)
