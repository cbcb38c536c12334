from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import reference
import torch
from conftest import needs_mxnet
from PIL import Image
from torch.nn import functional

from mtcnn import MTCNN, MtcnnError
from mtcnn.imaging.drawing import POINT_COLOURS
from mtcnn.nets.families import FAST
from mtcnn.nets.layers import STAGE_NAMES
from mtcnn.nets.weights import load_nets
from mtcnn.runtime.mxnet_import import import_mxnet


@pytest.fixture(params=["paper", "fast"])
def weights(request, mtcnn):
    for name in STAGE_NAMES:
        reference.random_net(name, FAST).save(Path("fast"))
    return request.param


def trial(net):
    """An input in NCHW, and our outputs for it with the channels first."""
    size = (31, 44) if net.stage.scan else (net.stage.crop_size,) * 2
    pixels = np.random.default_rng(0).uniform(-1, 1, (2, *size, 3)).astype(np.float32)
    outputs = reference.forward(net.stage, net.parameters, pixels).transpose(0, 3, 1, 2)
    outputs[:, 0] = 1 / (1 + np.exp(-outputs[:, 0]))
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2)), outputs[:, :, 0, 0] if net.stage.mined_by else outputs


def test_onnx_in_onnx_runtime_and_opencv(mtcnn, weights):
    assert ("non-commercial" in mtcnn("export", "onnx", "out", "--weights", weights).out) == (weights == "paper")
    for net in load_nets(weights):
        (pixels, expected), path = trial(net), f"out/{net.stage.name}.onnx"
        names = ["score", "box", "landmarks"][: 2 + net.has_landmarks]
        opencv = cv2.dnn.readNetFromONNX(path)
        opencv.setInput(pixels)
        for outputs in (onnxruntime.InferenceSession(path).run(names, {"image": pixels}), opencv.forward(names)):
            np.testing.assert_allclose(np.concatenate(outputs, axis=1), expected, atol=1e-4)


@needs_mxnet
def test_mxnet_export_runs_in_mxnet(mtcnn, weights):
    mx = import_mxnet()
    assert mtcnn("export", "mxnet", "out", "--weights", weights).status == 0
    for net in load_nets(weights):
        (pixels, expected), (symbol, arrays, _) = trial(net), mx.model.load_checkpoint(f"out/{net.stage.name}", 0)
        classes, box, *landmarks = (it.asnumpy() for it in symbol.eval(data=mx.nd.array(pixels), **arrays))
        landmarks = [it.reshape(-1, 2, 5).transpose(0, 2, 1).reshape(-1, 10) for it in landmarks]
        np.testing.assert_allclose(np.concatenate([classes[:, 1:], box, *landmarks], axis=1), expected, atol=1e-4)
    if weights == "paper":
        assert mtcnn("import", "seanlinx", "out", "back").status == 0
        assert np.array_equal(load_nets("back")[2].parameters["conv2.weight"], net.parameters["conv2.weight"])
    else:
        assert mtcnn("import", "seanlinx", "out", "back").fails("pnet-0000.params")
        assert mtcnn("export", "facenet", "out", "--weights", weights).fails("--family paper")


def test_facenet_files_have_its_layout_and_come_back_whole(mtcnn):
    assert mtcnn("export", "facenet", "out").status == mtcnn("import", "facenet", "out", "back").status == 0
    for net, back in zip(load_nets("paper"), load_nets("back"), strict=True):
        for name, array in net.parameters.items():
            np.testing.assert_allclose(back.parameters[name], array, atol=1e-6)
    state, (pixels, expected) = torch.load("out/onet.pt", weights_only=True), trial(load_nets("paper")[2])
    x = torch.tensor(pixels)
    for number, pool in enumerate([3, 3, 2, 0], 1):
        x = functional.prelu(
            functional.conv2d(x, state[f"conv{number}.weight"], state[f"conv{number}.bias"]),
            state[f"prelu{number}.weight"],
        )
        x = functional.max_pool2d(x, pool, 2, ceil_mode=True) if pool else x
    x = functional.prelu(
        functional.linear(x.permute(0, 3, 2, 1).flatten(1), state["dense5.weight"], state["dense5.bias"]),
        state["prelu5.weight"],
    )
    classes, box, landmarks = (
        functional.linear(x, state[f"dense6_{head}.weight"], state[f"dense6_{head}.bias"]) for head in "123"
    )
    found = torch.hstack(
        [classes.softmax(1)[:, 1:], box, torch.stack([landmarks[:, :5], landmarks[:, 5:]], 2).flatten(1)]
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)

    Path("out/rnet.pt").write_bytes(b"junk")
    assert mtcnn("import", "facenet", "out", "other").fails("rnet.pt")
    assert mtcnn("export", "facenet", "out").fails("--overwrite")


def test_seanlinx_checkpoints_of_2016_are_bgr_without_landmarks(mtcnn):
    nets = [reference.random_net(name) for name in STAGE_NAMES]
    for net in nets:
        content = reference.params_of_2016(net)
        Path(f"{net.stage.name}-0016.params").write_bytes(content)
        Path(f"{net.stage.name}-0002.params").write_bytes(content[:99])
    assert mtcnn("import", "seanlinx", ".", "out").status == 0
    for net, imported in zip(nets, load_nets("out"), strict=True):
        assert not imported.has_landmarks
        assert not imported.stage.layers[0].pool_first
        np.testing.assert_allclose(trial(imported)[1], trial(net)[1][:, :5], atol=1e-6)
    Path("onet-0016.params").unlink()
    assert mtcnn("import", "seanlinx", ".", "other").fails("onet-0002.params")


def test_the_pypi_class_as_version_0_1_and_deepface_call_it(astronaut, detector):
    from mtcnn import mtcnn as module
    from mtcnn.exceptions import InvalidImage

    finder = module.MTCNN(None, 30, [0.6, 0.7, 0.7], 0.709)
    face = finder.detect_faces(np.ascontiguousarray(astronaut.image[..., ::-1])[:, :, ::-1])[0]
    assert all(type(value) is int for value in (*face["box"], *face["keypoints"]["nose"]))
    assert face["box"] == pytest.approx([180, 66, 90, 112], abs=14)
    assert face["keypoints"]["left_eye"] == pytest.approx((203, 101), abs=6)
    finder.min_face_size = 400
    assert finder.detect_faces(img=astronaut.image) == []
    with pytest.raises(InvalidImage):
        finder.detect_faces(None)


def test_the_pypi_class_as_version_1_0_documents_it(astronaut, tmp_path):
    from mtcnn.utils.images import load_image, load_images_batch
    from mtcnn.utils.plotting import plot

    Image.fromarray(astronaut.image).save(path := str(tmp_path / "a.png"))
    finder, image = MTCNN(device="CPU:0"), load_image(path)
    faces = finder.detect_faces(image)
    assert finder.predict([*load_images_batch([path]), path, image[:9]], batch_stack_justification="top") == [
        faces,
        faces,
        [],
    ]
    assert (plot(image, faces) != image).any()
    (x, y, width, height), table = faces[0]["box"], finder.detect_faces(image, output_type="numpy", box_format="xyxy")
    assert table.shape == (len(faces), 16)
    assert table[0, [1, 2, 3, 4, 6, 11]] == pytest.approx(
        [x, y, x + width, y + height, *faces[0]["keypoints"]["left_eye"]], abs=0.51
    )
    assert finder.detect_faces(image, threshold_onet=1, nms_rnet=0.5, min_face_size=15) == []
    assert finder.detect_faces(image[:, 200:], fit_to_image=False)[0]["box"][0] < 0
    assert "keypoints" not in MTCNN("face_detection_only", "CPU:0").detect_faces(image)[0]
    for refused in (
        lambda: MTCNN(stages=[object]),
        lambda: MTCNN(path),
        lambda: finder.detect_faces(image, postprocess=False),
        lambda: finder.detect_faces(image, typo=1),
    ):
        with pytest.raises(MtcnnError):
            refused()


def test_version_1_0_s_batch_array_loader_options_and_plot_all(astronaut):
    from mtcnn.utils.images import load_image, load_images_batch
    from mtcnn.utils.plotting import plot, plot_all

    finder, image = MTCNN(), load_image(astronaut.image, device="CPU:0")
    alone = finder.detect_faces(image, output_type="numpy")
    table = finder.detect_faces([image, image[:9], image], output_type="numpy")
    assert table[:, 0].tolist() == [0] * len(alone) + [2] * len(alone) != []
    np.testing.assert_allclose(table[len(alone) :, 1:], alone[:, 1:], atol=1e-3)
    assert np.array_equal(plot_all(image, table[table[:, 0] == 2]), plot(image, alone))
    (floats,) = load_images_batch([image], dtype=np.float32, device="GPU:0")
    assert floats.dtype == np.float32
    assert np.array_equal(finder.detect_faces(floats, output_type="numpy"), alone)


def test_plot_draws_every_result_format_alike(astronaut):
    from mtcnn.utils.plotting import plot

    finder, image = MTCNN(), astronaut.image
    for output_type in ("json", "numpy"):
        sides, corners = (finder.detect_faces(image, box_format=it, output_type=output_type) for it in ("xywh", "xyxy"))
        drawn = plot(image, sides[:1])
        x, y = finder.detect_faces(image)[0]["keypoints"]["mouth_right"]
        assert tuple(drawn[y, x]) == POINT_COLOURS[4]
        assert np.array_equal(plot(image, sides[0]), drawn)
        assert np.array_equal(plot(image, corners[:1], input_as_width_height=False), drawn)
        with pytest.raises(MtcnnError, match="one image"):
            plot(image, finder.detect_faces([image, image], output_type=output_type))
    assert np.array_equal(plot(image, []), image)
