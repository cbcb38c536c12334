import numpy as np
import pytest
import torch
from conftest import write_store

from mtcnn.crops.store import CropStore
from mtcnn.crops.targets import CLASS, COLUMNS, FACE_SIZE, NEGATIVE, POSITIVE
from mtcnn.geometry.boxes import apply_offsets
from mtcnn.nets.families import FAST, PAPER
from mtcnn.training.augmentation import LOOKS, augment, draw_looks
from mtcnn.training.engines.torch_augmentation import augment_on_device
from mtcnn.training.goals import Objective
from mtcnn.training.loader import Epochs, Loader, Share
from mtcnn.training.model import Model

PNET, _, ONET = PAPER.stages.values()


@pytest.mark.parametrize("stage", [PNET, *FAST.stages.values()])
def test_host_and_device_augment_alike(stage):
    rng, looks, side = np.random.default_rng(0), draw_looks(0, stage, harsh=0.5), stage.crop_size
    crops = rng.integers(256, size=(9, side, side, 3), dtype=np.uint8)
    rows = rng.integers(9, size=80)
    chosen = rng.integers(LOOKS, size=80)
    expected = augment_on_device(*map(torch.tensor, (crops[rows], looks, chosen))).numpy()
    np.testing.assert_allclose(augment(crops, rows, looks, chosen, channels_last=True), expected, atol=1e-5)
    np.testing.assert_allclose(
        augment(crops, rows, looks, chosen, channels_last=False), expected.transpose(0, 3, 1, 2), atol=1e-5
    )


def test_a_mirror_moves_pixels_offsets_and_landmarks_together():
    crop = np.zeros((1, 48, 48, 3), np.uint8)
    crop[0, :, :10] = 255
    plain, mirrored = augment(crop, np.zeros(2, int), draw_looks(0, PNET), np.array([0, 1]), channels_last=True)
    assert plain[0, 0, 0] > plain[0, -1, 0]
    assert mirrored[0, 0, 0] < mirrored[0, -1, 0]

    points = np.array([[0.2, 0.3], [0.6, 0.35], [0.45, 0.5], [0.25, 0.7], [0.55, 0.75]])
    targets = np.array([[0.8, 0.1, 0.02, -0.25, 0.04, *points.ravel(), 3, 50]], np.float32)
    goals = Objective(Model(ONET, True, 0), 0.7).goals(targets, np.zeros((1, 32), int), np.ones((1, 32), bool))[0, 0]
    np.testing.assert_allclose(
        apply_offsets(np.array([[0, 0, 1, 1]]), goals[1:5])[0], [0.25, 0.02, 0.9, 1.04], atol=1e-6
    )
    np.testing.assert_allclose(goals[5:15].reshape(5, 2), [1, 0] + [-1, 1] * points[[1, 0, 2, 4, 3]], atol=1e-6)


def test_tiny_faces_get_lower_labels_and_background_stays_at_zero():
    targets = np.zeros((4, COLUMNS), np.float32)
    targets[:, CLASS], targets[:, FACE_SIZE] = [POSITIVE, POSITIVE, POSITIVE, NEGATIVE], [8, 25, 200, 0]
    rows = np.arange(32)[None] % 4
    goals = Objective(Model(ONET, True, 0), 0.7, 0.4).goals(targets, rows, np.zeros((1, 32), bool))
    np.testing.assert_allclose(goals[0, :4, 0], [0.4, 0.7, 1, 0], atol=1e-6)


@pytest.fixture(scope="module")
def numbered_store(tmp_path_factory):
    """Each crop's first bytes, and its second box target, hold its number."""
    count, path = 2048 * 40, tmp_path_factory.mktemp("store") / "pnet.lmdb"
    pixels, targets = np.zeros((count, 12, 12, 3), np.uint8), np.zeros((count, 17), np.float32)
    pixels.reshape(count, -1).view(np.int32)[:, 0], targets[:, 2], targets[:, 15] = (
        np.arange(count),
        np.arange(count),
        2,
    )
    write_store(path, train=(pixels, targets))
    with CropStore(path) as store:
        yield store


def dealt(store, share, start, stop, resident=False):
    loader = Loader(
        store, lambda record: store.targets("train", record), Objective(Model(PNET, False, 0), 0.7), share, 1
    )
    numbers = []
    for block in loader.blocks(start, stop, resident):
        in_pixels = block.rows if resident else block.crops.reshape(len(block.crops), -1).view(np.int32)[block.rows, 0]
        assert np.array_equal(in_pixels, block.goals[..., 2])
        numbers.append(in_pixels)
    return np.concatenate(numbers)


def test_an_epoch_deals_each_crop_once_and_resumes_anywhere(numbered_store):
    steps = Epochs.of(numbered_store, 256).steps
    both = dealt(numbered_store, Share(256), 0, 2 * steps)
    assert np.array_equal(np.sort(both[:steps], axis=None), np.arange(numbered_store.count("train")))
    assert not np.array_equal(both[:steps], both[steps:])
    assert np.array_equal(dealt(numbered_store, Share(256), 151, 400), both[151:400])
    assert np.array_equal(dealt(numbered_store, Share(256), 151, 400, resident=True), both[151:400])


def test_ranks_split_each_batch_and_read_only_their_records(numbered_store, monkeypatch):
    whole, read, halves = dealt(numbered_store, Share(256), 0, 20), [], []
    monkeypatch.setattr(
        CropStore,
        "pixels",
        lambda self, split, record, real=CropStore.pixels: read[-1].add(record) or real(self, split, record),
    )
    for rank in range(2):
        read.append(set())
        halves.append(dealt(numbered_store, Share(256, 2, rank), 0, 20))
    assert np.array_equal(np.hstack(halves), whole)
    assert read[0]
    assert not read[0] & read[1]
