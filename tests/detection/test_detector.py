import io
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from conftest import spawn
from PIL import Image, ImageOps

from mtcnn import Detections, Detector, MtcnnError, align_faces, crop_faces
from mtcnn.datasets.sample import portraits
from mtcnn.detection.cuda import DeviceCascade
from mtcnn.detection.portraits import TEMPLATE
from mtcnn.geometry.boxes import iou
from mtcnn.imaging.images import image_header, read_image


def encoded(image, kind="PNG", **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def same(a, b, tolerance=0.0):
    return len(a) == len(b) and all(
        np.allclose(x, y, rtol=0, atol=tolerance)
        for x, y in ((a.boxes, b.boxes), (a.scores, b.scores), (a.landmarks, b.landmarks))
    )


def test_finds_the_astronaut(detector, astronaut):
    faces = detector.detect(astronaut.image)
    assert iou(faces.boxes[0], astronaut.box) > 0.7
    assert np.abs(faces.landmarks[0] - astronaut.landmarks).max() < 8
    assert faces.scores[0] > 0.8


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_face_is_found_but_its_landmarks_are_not_vouched_for(detector, astronaut, turns):
    assert detector.detect(astronaut.image).scores[0] > 0.95
    assert 0.7 < detector.detect(np.rot90(astronaut.image, turns)).scores[0] < 0.9


def test_every_kind_of_input_gives_the_same_faces(detector, astronaut, tmp_path):
    rgb, picture = astronaut.image, Image.fromarray(astronaut.image)
    (path := tmp_path / "лицо 顔.png").write_bytes(encoded(picture))
    exif = Image.Exif()
    exif[0x0112] = 6
    forms = [
        *(path, str(path), path.read_bytes(), picture, picture.convert("RGBA"), torch.tensor(rgb)),
        encoded(picture.convert("CMYK"), "TIFF"),
        encoded(picture.transpose(Image.Transpose.ROTATE_90), exif=exif),
        np.ascontiguousarray(rgb[..., ::-1])[..., ::-1],
        np.asfortranarray(rgb),
        cv2.imencode(".png", rgb[..., ::-1] * np.uint16(257))[1].tobytes(),
        *(rgb / 255, rgb.astype(np.float32), rgb.astype(np.int64), rgb.astype(np.uint16) * 257),
    ]
    assert all(same(faces, detector.detect(rgb)) for faces in detector.detect_many(forms))


def turned(kind, orientation):
    exif = Image.Exif()
    exif[0x0112], exif[0x011A], exif[0x010F] = orientation, 72.0, "maker"
    return encoded(Image.fromarray(np.arange(180, dtype=np.uint8).reshape(6, 10, 3)), kind, exif=exif)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_pixels_and_header_agree_in_every_orientation(tmp_path, kind):
    for orientation in range(1, 9):
        (path := tmp_path / "picture").write_bytes(content := turned(kind, orientation))
        expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        assert np.array_equal(read_image(path), expected)
        assert image_header(str(path))[0] == expected.size


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "AVIF"])
def test_a_damaged_header_ends_in_pixels_or_our_error(kind):
    content, outcomes = turned(kind, 6), set()
    for at in range(min(len(content), 400)):
        try:
            outcomes.add(read_image(content[:at] + b"\2" + content[at + 1 :]).dtype.name)
        except MtcnnError:
            outcomes.add("refused")
    assert outcomes == {"uint8", "refused"}


def test_grey_palette_and_16_bit(astronaut):
    grey = Image.fromarray(astronaut.image).convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    for form in (
        np.asarray(grey),
        np.asarray(grey)[..., None],
        encoded(grey.convert("P")),
        encoded(grey.convert("LA")),
        encoded(deep),
    ):
        assert np.array_equal(read_image(form), np.asarray(grey.convert("RGB")))


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((3, 50, 50), np.uint8), "channels last"),
        (np.zeros((2, 50, 50, 3), np.uint8), "detect_many"),
        (np.full((50, 50, 3), -0.5), "ambiguous"),
        (np.full((50, 50, 3), np.nan), "ambiguous"),
        (np.zeros((0, 50, 3), np.uint8), "pixels"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000, 3)), "pixels"),
        (np.zeros((5, 5), bool), "numbers"),
        (b"not a picture", "not an image"),
        ("no/such.jpg", "No such file"),
        (None, "NoneType"),
        (torch.ones(9, 9, 3, requires_grad=True), "detach"),
    ],
)
def test_bad_images_name_their_cause(detector, image, cause):
    with pytest.raises(MtcnnError, match=cause):
        detector.detect(image)


def test_a_cut_off_file_is_an_error(detector, astronaut):
    content = encoded(Image.fromarray(astronaut.image), "JPEG")[:9000]
    for form in (content, Image.open(io.BytesIO(content))):
        with pytest.raises(MtcnnError, match="truncated"):
            detector.detect(form)


@pytest.mark.parametrize(
    "settings",
    [
        {"min_face": 0},
        {"min_face": np.nan},
        {"factor": 1},
        {"thresholds": (0.5, 0.5)},
        {"thresholds": 0.5},
        {"thresholds": (0, 0, 2)},
        {"device": "tpu"},
        {"device": "cuda"},
        {"threads": 0},
        {"precision": "int4"},
        {"min_score": 2},
        {"weights": "nowhere"},
        {"weights": 40},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(MtcnnError):
        Detector(**settings)


def test_an_enormous_pyramid_is_refused():
    with pytest.raises(MtcnnError, match="raise the min face"):
        Detector(min_face=4, factor=0.95).detect(np.zeros((4000, 4000, 3), np.uint8))


@pytest.mark.parametrize("size", [(1, 1), (19, 500), (200, 200)])
def test_no_face_has_the_usual_shapes(detector, size):
    faces = detector.detect(np.zeros((*size, 3), np.uint8))
    assert (faces.boxes.shape, faces.scores.shape, faces.landmarks.shape) == ((0, 4), (0,), (0, 5, 2))


def test_a_face_cut_by_the_border_stays_inside(detector, astronaut):
    faces = detector.detect(astronaut.image[:, 192:])
    assert faces.boxes[0, 0] < 3
    assert faces.boxes.min() >= 0
    assert np.abs(faces.landmarks[0] + (192, 0) - astronaut.landmarks).max() < 10


def test_threads_and_detectors_agree_and_print_nothing(detector, sample, capfd):
    paths = sorted((sample / "images").iterdir())[:24]
    expected = [Detector(threads=1).detect(path) for path in paths]
    with ThreadPoolExecutor(5) as pool:
        assert all(map(same, pool.map(detector.detect, paths), expected, strict=True))
    assert all(map(same, detector.detect_many(iter(paths)), expected, strict=True))
    assert all((np.diff(faces.scores) <= 0).all() for faces in expected)
    assert capfd.readouterr() == ("", "")


def test_settings_may_be_changed_later(astronaut):
    detector = Detector()
    detector.min_face = 400
    assert not len(detector.detect(astronaut.image))
    with pytest.raises(MtcnnError, match="three values"):
        detector.thresholds = [0.5]


def test_one_image_is_not_a_batch(detector, astronaut):
    for image in (astronaut.image, astronaut.image.transpose(2, 0, 1)):
        with pytest.raises(MtcnnError, match="give one image to detect"):
            detector.detect_many(image)


def test_faces_are_chosen_by_any_kind_of_index():
    face = Detections(np.array([[1, 1, 9, 9]]), np.ones(1))
    choices = [0, [], slice(1), torch.tensor(0), torch.tensor([False]), np.array([True])]
    assert [face[rows].boxes.shape[0] for rows in choices] == [1, 0, 1, 1, 0, 1]
    assert crop_faces(np.ones((10, 10, 3), np.uint8), face, 4).all()


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_a_generator_may_reuse_its_buffer(detector, astronaut, kind):
    def frames():
        buffer = kind(astronaut.image)
        for number in range(12):
            buffer[:] = kind(astronaut.image * (number % 2))
            yield buffer

    assert [bool(len(faces)) for faces in detector.detect_many(frames())] == [False, True] * 6


@pytest.mark.parametrize("weights", ["shipped", "paper"])
def test_the_tensor_path_equals_the_kernels(weights, sample, astronaut):
    detector = Detector(weights, precision="float32")
    images = [
        *map(read_image, sorted((sample / "images").iterdir())[:5]),
        astronaut.image[:, 192:],
        astronaut.image[:9],
        astronaut.image * 0,
        astronaut.image // 9,
    ]
    on_tensors = DeviceCascade(detector.nets, torch.device("cpu"))
    # A tensor that is made without naming its device lands on `meta`, and fails. Autocast would move the scores.
    with torch.device("meta"), torch.autocast("cpu", torch.bfloat16):
        found = list(on_tensors.detect_many(images, detector.settings))
    for image, faces in zip(images, found, strict=True):
        assert same(faces, detector.detect(image), 0.02)
    lenient = replace(detector.settings, min_face=9, thresholds=(0.3, 0.1, 0.1))
    assert len(on_tensors.candidates(images[:1], lenient, True)[0].boxes) == pytest.approx(
        len(detector.candidates(images[0], lenient, 1)[0].boxes), abs=2
    )


def test_the_tensor_path_leaves_the_programs_cudnn_settings_alone(sample):
    program = """
import sys, torch
from concurrent.futures import ThreadPoolExecutor
from mtcnn import Detector
from mtcnn.detection.cuda import DeviceCascade
from mtcnn.imaging.images import read_image
torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.benchmark = "ieee", True
detector, image = Detector(), read_image(sys.argv[1])
cascade = DeviceCascade(detector.nets, torch.device("cpu"))
assert all(ThreadPoolExecutor(2).map(lambda _: len(cascade.detect([image], detector.settings)[0]), range(4)))
print(torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.benchmark)
"""
    assert spawn("-c", program, sample / "images/0.jpg").out.split() == ["ieee", "True"]


@pytest.mark.parametrize("weights", ["shipped", "paper"])
@pytest.mark.parametrize("frame", [(0.75, 1.4), (0.8, 0.8)], ids=["narrow", "tight"])
def test_a_face_larger_than_its_frame_is_found(weights, frame):
    image, box, _ = portraits()[1]
    centre, half = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) * frame / 2
    (left, top), (right, bottom) = (centre - half).astype(int), (centre + half).astype(int)
    faces = Detector(weights).detect(image[top:bottom, left:right])
    assert iou(faces.boxes[0], (box - (left, top, left, top)).clip(0, np.tile(2 * half, 2))) > 0.7


def test_an_underexposed_face_is_found_as_if_it_were_not(detector, astronaut):
    usual, dim = (detector.detect(astronaut.image // divisor) for divisor in (1, 20))
    assert iou(usual.boxes[0], dim.boxes[0]) > 0.85
    assert dim.scores[0] > 0.9


def test_a_small_face_scores_less_in_a_large_image(detector, astronaut):
    head, logits = cv2.resize(astronaut.image[:256, 96:352], (64, 64), interpolation=cv2.INTER_AREA), []
    for side in (64, 960, 3200):
        score = detector.detect(np.pad(head, ((0, side - 64), (0, side - 64), (0, 0)))).scores[0]
        logits.append(np.log(score / (1 - score)))
    assert logits[1] == pytest.approx(logits[0], abs=0.1)
    assert logits[2] < logits[0] - 1


def test_a_lower_min_score_only_adds_faces(sample):
    usual, more = (Detector(min_score=it).detect(sample / "picture.jpg") for it in (0.5, 0.001))
    assert len(more) > len(usual)
    assert same(usual, more[more.scores >= 0.5])


def test_min_score_is_the_last_threshold(sample):
    strict, usual = Detector(min_score=0.97, thresholds=(0.6, 0.7, 0.1)), Detector().detect(sample / "picture.jpg")
    assert strict.thresholds == (0.6, 0.7, 0.97)
    assert same(strict.detect(sample / "picture.jpg"), usual[usual.scores >= 0.97])


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="Linux only")
def test_one_core_means_no_helper_and_no_framework_is_imported(sample):
    program = """
import os, sys, threading
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
from mtcnn import Detector
assert len(Detector().detect(sys.argv[1]))
print(threading.active_count(), {"torch", "mxnet", "lmdb"} & set(sys.modules))
"""
    assert spawn("-c", program, sample / "picture.jpg").out.strip() == "1 set()"


def test_alignment_undoes_a_rotation(detector, astronaut):
    points = np.c_[astronaut.landmarks[:, 1], 511 - astronaut.landmarks[:, 0]]
    turned = align_faces(np.rot90(astronaut.image), Detections(np.zeros((1, 4)), np.ones(1), points[None]))
    upright = align_faces(astronaut.image, Detections(np.zeros((1, 4)), np.ones(1), astronaut.landmarks[None]))
    assert upright.shape == (1, 112, 112, 3)
    assert np.abs(turned.astype(int) - upright).mean() < 1
    assert np.abs(detector.detect(upright[0]).landmarks[0] @ [1, 1j] - TEMPLATE).max() < 9


def test_alignment_works_far_along_a_panorama(astronaut, detector):
    faces, panorama = detector.detect(astronaut.image), np.zeros((512, 40_000, 3), np.uint8)
    panorama[:, -512:] = astronaut.image
    moved = replace(faces, landmarks=faces.landmarks + np.array([40_000 - 512, 0]))
    difference = align_faces(panorama, moved).astype(int) - align_faces(astronaut.image, faces)
    assert np.abs(difference).mean() < 1


def test_crops_with_a_margin(astronaut):
    face = Detections(np.array([[110.0, 100, 130, 140]]), np.ones(1))
    assert np.array_equal(crop_faces(astronaut.image, face, size=60, margin=0.25)[0], astronaut.image[90:150, 90:150])
    with pytest.raises(MtcnnError, match="no landmarks"):
        align_faces(astronaut.image, face)


def test_a_face_gains_nothing_from_being_enlarged_with_its_picture(astronaut):
    picture = np.zeros((1000, 1000, 3), np.uint8)
    picture[:128, :128] = cv2.resize(astronaut.image, (128, 128), interpolation=cv2.INTER_AREA)
    detector = Detector(precision="float32", min_face=20)
    score = detector.detect(picture).scores[0]
    detector.min_face = 80
    enlarged = detector.detect(picture.repeat(4, 0).repeat(4, 1)).scores[0]
    assert np.log((1 - enlarged) / (1 - score)) == pytest.approx(0, abs=0.5)
