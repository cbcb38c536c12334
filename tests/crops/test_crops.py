from dataclasses import replace

import lmdb
import numpy as np
import pytest
from conftest import write_store
from hypothesis import given, settings
from hypothesis import strategies as st

from mtcnn import MtcnnError
from mtcnn.crops.sampling import choose_windows
from mtcnn.crops.store import CropStore, StoreWriter
from mtcnn.crops.targets import CLASS, FACE_SIZE, NEGATIVE, PART, POSITIVE, class_counts, label_windows
from mtcnn.crops.views import random_view
from mtcnn.datasets.dataset import Photo, held_out
from mtcnn.detection.pyramid import pyramid
from mtcnn.geometry import boxes
from mtcnn.nets.families import FAST, PAPER
from mtcnn.nets.recipes import Cropping

RECIPE = PAPER.presets["quick"]["pnet"].cropping


def photo_of(corners, ignored=None, name="a.jpg"):
    corners = np.array(corners, np.float32).reshape(-1, 4)
    ignored = np.zeros(len(corners), bool) if ignored is None else np.array(ignored)
    return Photo(name, corners, np.full((len(corners), 5, 2), np.nan, np.float32), ignored)


def chosen(photo, size, mined=(), seed=0, recipe=RECIPE, stage=PAPER.stages["pnet"]):
    return choose_windows(
        photo,
        boxes.long_sides(photo.boxes),
        size,
        np.reshape(mined, (-1, 4)),
        stage,
        recipe,
        np.random.default_rng(seed),
    )


@given(st.integers(0, 1000))
def test_classes_follow_the_overlap_bands_and_targets_the_real_window(seed):
    photo = photo_of(
        [[10.4, 20.7, 59.2, 80.9], [100, 50, 170, 130], [200, 9, 207, 17], [0, 150, 150, 200]],
        [False, False, False, True],
    )
    windows, targets = chosen(photo, (300, 200), mined=[[200, 9, 208, 17], [20, 160, 40, 180]], seed=seed)
    overlap, kinds = boxes.iou(windows[:, None], photo.boxes), targets[:, CLASS]
    assert overlap[kinds == NEGATIVE].max() < 0.3
    assert 0.4 <= overlap[kinds == PART].max(axis=1).min() <= overlap[kinds == PART].max() < 0.65
    assert overlap[kinds == POSITIVE].max(axis=1).min() >= 0.65
    assert (boxes.intersections(windows, photo.boxes[3]) / boxes.areas(windows))[kinds == NEGATIVE].max() < 0.3
    nearest = overlap[kinds > NEGATIVE].argmax(axis=1)
    assert set(nearest) == {0, 1}
    np.testing.assert_allclose(
        boxes.apply_offsets(windows, targets[:, 1:5])[kinds > NEGATIVE], photo.boxes[nearest], atol=1e-3
    )


@pytest.mark.parametrize(("size", "corners"), [((20, 15), [0, 0, 20, 15]), ((1, 1), []), ((64, 64), [0, 0, 64, 64])])
def test_tiny_images_and_faces_that_fill_them(size, corners):
    windows, targets = chosen(photo_of(corners), size)
    assert len(windows)
    assert (boxes.sizes(windows) > 0).all()
    assert bool(class_counts(targets)["positive"]) == bool(corners)


def test_a_narrow_face_gives_positives_that_teach_its_own_box():
    photo = photo_of([100, 50, 130, 130])
    windows, targets = chosen(photo, (300, 200))
    positive = targets[:, CLASS] == POSITIVE
    assert positive.sum() > 10
    assert np.abs(boxes.apply_offsets(windows, targets[:, 1:5])[positive] - photo.boxes).max() < 1e-3


@given(st.floats(10, 300), st.floats(0, 1), st.floats(0, 1))
def test_every_face_is_a_positive_for_some_window_of_the_fast_scan(side, x, y):
    stage, centre = FAST.stages["pnet"], np.array([x, y]) * 320
    photo = photo_of(np.tile(centre, 2) + side * np.array([-0.3, -0.5, 0.3, 0.5]))
    levels = pyramid(stage, 320, 320, 10, stage.scan.factor)
    windows = np.vstack(
        [
            row[:4] + np.tile(np.indices((it.columns, it.rows)).reshape(2, -1).T, 2) * row[4]
            for row, it in zip(levels.table, levels.levels, strict=True)
        ]
    )
    kinds = label_windows(windows, photo, np.ones(1, bool), np.array([side]), stage)[:, CLASS]
    assert 1 <= (kinds == POSITIVE).sum() <= 8
    assert (kinds != NEGATIVE).sum() < 40


def test_mined_small_faces_are_thinned_by_the_size_power():
    photo, recipe = photo_of([[10, 10, 28, 28], [100, 100, 140, 140]]), replace(RECIPE, positives_per_face=400)
    mined = np.tile(photo.boxes, (1000, 1))
    for power, share in ((1, 1 / 3), (2, 1 / 5)):
        targets = chosen(photo, (300, 300), mined, recipe=replace(recipe, size_power=power))[1]
        assert np.mean(targets[targets[:, CLASS] == POSITIVE, FACE_SIZE] == 18) == pytest.approx(share, abs=0.05)


def test_mined_negatives_are_capped_and_topped_up():
    photo, far = photo_of([10, 10, 60, 70]), np.tile([200.0, 200, 230, 230], (20_000, 1))
    flooded, starved = (class_counts(chosen(photo, (300, 300), mined)[1]) for mined in (far, ()))
    assert flooded["negative"] == pytest.approx(starved["negative"], rel=0.15)
    assert 0 < flooded["negative"] < 12 * flooded["positive"]


@given(st.integers(0, 1000), st.sampled_from([14, 40, 200]))
@settings(max_examples=30)
def test_a_view_moves_annotations_with_the_pixels(seed, side):
    image, (x, y) = np.zeros((401, 503, 3), np.uint8), (220, 190)
    image[y - 5 : y + 5, x - 5 : x + 5] = 255
    photo = photo_of([x - side / 2, y - side / 2, x + side / 2, y + side / 2])
    photo.landmarks[:] = x, y
    view, moved, _ = random_view(image, photo, Cropping(1, 1, 1, 1, 1, unusual=0.3), np.random.default_rng(seed))
    bright = (view[..., 1].astype(float) - 60).clip(0)
    centre = [(bright * (grid + 0.5)).sum() / bright.sum() for grid in np.indices(bright.shape)[::-1]]
    np.testing.assert_allclose(moved.landmarks[0, 0], centre, atol=0.35)
    np.testing.assert_allclose(boxes.centres(moved.boxes)[0], centre, atol=0.35)


def test_a_view_of_a_panorama_shows_its_face():
    image = np.zeros((100, 40_000, 3), np.uint8)
    image[30:70, 39_000:39_040] = 255
    photo = photo_of([39_000, 30, 39_040, 70])
    views = [random_view(image, photo, Cropping(1, 1, 1, 1, 1), np.random.default_rng(seed)) for seed in range(30)]
    seen = [(view, *boxes.centres(moved.boxes)[0].astype(int)) for view, moved, _ in views if not moved.ignored.all()]
    assert seen
    assert all(view[y, x].min() > 200 for view, x, y in seen)


@pytest.mark.parametrize(("count", "low", "high"), [(1, 0, 0), (2, 1, 1), (1000, 25, 55)])
def test_whole_images_are_held_out(count, low, high):
    assert low <= held_out([photo_of([0, 0, 20, 20], name=f"{number}.jpg") for number in range(count)]).sum() <= high


@given(st.lists(st.integers(0, 300), min_size=1, max_size=4), st.integers(0, 100))
@settings(max_examples=15)
def test_a_store_returns_what_was_appended_across_reopenings(tmp_path_factory, lengths, seed):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("store") / "onet.lmdb"
    pixels = rng.integers(256, size=(sum(lengths) + 1, 48, 48, 3), dtype=np.uint8)
    targets = rng.integers(4, size=(len(pixels), 17)).astype(np.float32)
    for part in np.split(np.arange(len(pixels)), np.cumsum(lengths)):
        with StoreWriter(path, 48, {}) as writer:
            writer.append({"train": (pixels[part], targets[part])}, {})
        assert not path.exists()
    with StoreWriter(path, 48, {}) as writer:
        writer.finish()
    with CropStore(path) as store:
        records = range(store.records("train"))
        assert np.array_equal(np.concatenate([store.pixels("train", record) for record in records]), pixels)
        assert np.array_equal(np.concatenate([store.targets("train", record) for record in records]), targets)
        assert store.manifest["counts"]["train"] == class_counts(targets)
    assert (path / "data.mdb").stat().st_size < pixels.nbytes + (5 << 20)


def test_damage_inside_a_store_is_noticed(tmp_path):
    path = tmp_path / "pnet.lmdb"
    write_store(path, train=(np.full((5000, 12, 12, 3), 7, np.uint8), np.zeros((5000, 17), np.float32)))
    (path / "data.mdb").write_bytes((path / "data.mdb").read_bytes().replace(b"\7" * 99, b"\0" * 99, 1))
    with CropStore(path) as store, pytest.raises(MtcnnError, match=r"pnet.lmdb is damaged at record"):
        for record in range(store.records("train")):
            store.pixels("train", record)


def test_a_record_without_its_checksum_is_damaged(tmp_path):
    path = tmp_path / "pnet.lmdb"
    write_store(path, train=(np.zeros((5, 12, 12, 3), np.uint8), np.zeros((5, 17), np.float32)))
    with lmdb.open(str(path), lock=False) as environment, environment.begin(write=True) as editor:
        assert editor.delete(b"train/00000000/pixels/crc")
    with CropStore(path) as store, pytest.raises(MtcnnError, match="damaged at record 0"):
        store.pixels("train", 0)


def test_bad_stores_are_refused_by_name(tmp_path):
    def made(name, description):
        crops = (np.zeros((5000, 12, 12, 3), np.uint8), np.zeros((5000, 17), np.float32))
        write_store(tmp_path / name, description, train=crops)
        return tmp_path / name / "data.mdb"

    made("newer", {"format_version": 99})
    with made("short", {}).open("r+b") as file:
        file.truncate(1 << 20)
    made("noise", {}).write_bytes(b"x" * 99_999)
    lmdb.open(str(tmp_path / "foreign")).close()
    for name, cause in {
        "newer": "version 99",
        "short": "cut short",
        "noise": "not a crop store",
        "foreign": "not a crop store",
    }.items():
        with pytest.raises(MtcnnError, match=f"{name} .*{cause}"):
            CropStore(tmp_path / name)
