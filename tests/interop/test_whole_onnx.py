import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import reference

from mtcnn import Detections, Detector
from mtcnn.detection.pyramid import lay_out, pyramid
from mtcnn.geometry.boxes import iou
from mtcnn.interop.onnx_filters import AreaMeans, Octaves
from mtcnn.interop.onnx_graph import Graph
from mtcnn.interop.onnx_whole import OPSET, SLACK, GraphBackend, export_detector
from mtcnn.nets.families import FAST, PAPER
from mtcnn.nets.layers import BOX, STAGE_NAMES
from mtcnn.nets.weights import load_nets

NOISE = np.random.default_rng(0).integers(0, 256, (45, 70, 3), np.uint8)
GRIDS = [(50.25, 30, 2.75), (3, 4, 1), (-40, -60, 14), (-2.25, -2.125, 0.375), (90, -80, 1), (62.5, 39.25, 1.25)]


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


def finder(model):
    session = session_of(model)
    return lambda image: Detections(*session.run(["boxes", "scores", "landmarks"], {"image": image}))


def recorded(function):
    """`function(image)`, by way of ONNX Runtime."""
    graph = Graph(OPSET)
    result = function(graph.input(np.uint8, ("height", "width", 3), "image"))
    session = session_of(graph.model("trial", {"result": (result, [None] * len(result.known_shape))}, {}))
    return lambda image: session.run(None, {"image": image})[0]


@cache
def built_in(weights):
    detector = Detector(weights, precision="float32")
    return detector, finder(export_detector(detector.nets, detector.settings)["detector.onnx"])


def assert_alike(found, expected, overlap, least_score=0):
    """Rounding decides a few near ties of NMS the other way."""
    assert (np.diff(found.scores) <= 0).all()
    for one, other in ((found, expected), (expected, found)):
        one = one[one.scores >= least_score]
        twins = other[iou(one.boxes[:, None], other.boxes).argmax(axis=1)]
        alike = (iou(one.boxes, twins.boxes) > overlap) & (np.abs(one.scores - twins.scores) < 1 - overlap)
        alike &= np.abs(one.landmarks - twins.landmarks).max(axis=(1, 2)) < 50 * (1 - overlap)
        assert alike.sum() > 0.8 * len(one)


@pytest.mark.parametrize("weights", ["shipped", "paper"])
def test_it_finds_the_package_s_faces(weights, astronaut):
    detector, find = built_in(weights)
    for image in (
        astronaut.image[:256],
        astronaut.image[:200, 192:330],
        astronaut.image[:256] // (9 if weights == "shipped" else 1),
        np.tile(astronaut.image[:240:3, 120:360:3], (2, 3, 1)),
    ):
        assert_alike(find(image), detector.detect(image), 0.9, least_score=0.8)


@pytest.mark.parametrize("weights", ["shipped", "paper"])
@pytest.mark.parametrize("size", [(1, 1), (1, 300), (300, 2), (10, 10), (11, 500), (120, 160)])
def test_an_image_of_any_size_may_have_no_faces(weights, size):
    faces = built_in(weights)[1](np.full((*size, 3), 128, np.uint8))
    assert (faces.boxes.shape, faces.scores.shape, faces.landmarks.shape) == ((0, 4), (0,), (0, 5, 2))


def random_weights(landmarks=True, **changes):
    """Fast nets that move their boxes only a little, as trained ones do."""
    for name in STAGE_NAMES:
        net = reference.random_net(name, FAST)
        for part in ("head.weight", "head.bias"):
            net.parameters[part][BOX] *= 0.1
            net.parameters[part] = net.parameters[part][: None if landmarks else BOX.stop]
        replace(net, stage=replace(net.stage, **changes)).save(Path("fast"))


@pytest.mark.parametrize("changes", [{}, {"carry": 0.25, "favour": 0.5, "of_smaller": True}])
def test_the_command_records_the_fast_family_and_the_settings(mtcnn, changes):
    random_weights(**changes)
    options = "--min-face", 16, "--factor", 0.6, "--thresholds", 0.2, 0.1, 0.9, "--min-score", 0.05
    printed = mtcnn("export", "onnx", "out", "--whole", "--weights", "fast", "--json", *options).json
    settings = json.loads(session_of("out/detector.onnx").get_modelmeta().custom_metadata_map["settings"])
    for name, value in {"min_face": 16, "factor": 0.6, "thresholds": [0.2, 0.1, 0.05]}.items():
        assert printed[name] == settings[name] == value
    detector, find = Detector("fast", 16, 0.6, (0.2, 0.1, 0.05)), finder("out/detector.onnx")
    for image in (NOISE, NOISE // 16):
        assert_alike(find(image), detector.detect(image), 0.99)


def test_weights_without_landmarks_give_nan(mtcnn):
    random_weights(landmarks=False)
    assert mtcnn("export", "onnx", "out", "--whole", "--weights", "fast", "--thresholds", 0, 0, 0).status == 0
    faces = finder("out/detector.onnx")(NOISE)
    assert faces.landmarks.shape == (len(faces), 5, 2)
    assert len(faces)
    assert np.isnan(faces.landmarks).all()


def test_the_file_is_standard_and_holds_the_shipped_weights_and_their_licence(mtcnn):
    assert mtcnn("export", "onnx", "out", "--whole").status == 0
    onnx.checker.check_model("out/detector.onnx", full_check=True)
    model = onnx.load("out/detector.onnx")
    assert [it.domain for it in model.opset_import] == [""]
    notes = {it.key: it.value for it in model.metadata_props}
    assert [it["provenance"] for it in json.loads(notes["nets"])] == [net.provenance for net in load_nets(None)]
    assert notes["licence"].count(": non-commercial research use only, by the terms of WIDER FACE") == 3
    assert notes["licence"] == Path("out/LICENSE-detector-weights.txt").read_text()
    assert mtcnn("export", "onnx", "out", "--whole", "--min-face", 40).fails("--overwrite")


def test_settings_that_cannot_take_effect_are_refused(mtcnn):
    assert mtcnn("export", "mxnet", "out", "--whole").fails("--whole is for onnx", status=2)
    assert mtcnn("export", "onnx", "out", "--min-face", 40).fails("--min-face needs --whole", status=2)
    assert mtcnn("export", "onnx", "out", "--whole", "--factor", 1).fails("factor", "0.95", status=2)
    assert not Path("out").exists()


# The twin of the octaves rounds values to whole numbers, and places to sixteenths, which these grids keep to.
@pytest.mark.parametrize(
    ("kind", "plain", "tolerance"), [(Octaves, reference.sample, 1.3), (AreaMeans, reference.resample, 0.05)]
)
def test_the_filters_equal_their_plain_twins(kind, plain, tolerance):
    grids = np.array([(x, y, step, step) for x, y, step in GRIDS])

    def doubled(image):
        return kind(image.transpose(2, 0, 1)[None].astype(float), 2)

    crops = recorded(lambda image: doubled(image).cut(image.graph.constant(grids), 12, 9))
    levels = recorded(
        lambda image: np.concatenate([doubled(image).level(image.graph.constant([it]), 12, 9) for it in grids])
    )
    for image in (NOISE, NOISE[:33, :1], NOISE[:8, :64]):
        expected = np.array([plain(image, *grid, 12, 9) for grid in grids]).transpose(0, 3, 1, 2)
        for found in (crops(image), levels(image)):
            assert np.abs(found / 2 - expected).max() <= tolerance


@pytest.mark.parametrize("family", [FAST, PAPER], ids=["fast", "paper"])
def test_single_precision_lays_out_the_same_pyramid(family):
    stage = family.stages["pnet"]
    table = recorded(lambda image: lay_out(stage, *image.shape[:2], 20, stage.scan.factor, SLACK).table)
    for size in [(9, 9), (10, 20), (20, 30), (480, 640), (720, 1280), (1080, 1920)]:
        expected = pyramid(stage, *size, 20, stage.scan.factor).table
        np.testing.assert_allclose(table(np.zeros((*size, 3), np.uint8)), expected, atol=0.01)


@pytest.mark.parametrize("of_smaller", [False, True])
def test_suppression_equals_the_plain_one(of_smaller):
    rng = np.random.default_rng(0)
    corners, scores, groups = rng.uniform(-20, 60, (200, 2)), rng.integers(-9, 9, 200) / 4, rng.integers(0, 3, 200)
    boxes = np.hstack([corners, corners + rng.uniform(1, 40, (200, 2))])

    def kept(image):
        return GraphBackend([], image).suppress(*map(image.graph.constant, (boxes, scores, groups)), 0.4, of_smaller)

    assert recorded(kept)(NOISE).tolist() == reference.nms(boxes, scores, 0.4, groups, of_smaller)


def test_recorded_code_cannot_branch_on_a_value():
    with pytest.raises(TypeError, match="branch"):
        recorded(lambda image: image if image.shape[0] > 1 else -image)
