import json
from dataclasses import asdict
from pathlib import Path

import onnxruntime
import pytest
import reference
from conftest import ENGINES, ROOT, spawn

from mtcnn import MtcnnError
from mtcnn.nets.families import FAMILIES, FAST, PAPER, Family
from mtcnn.nets.layers import Layer, Scan, Stage
from mtcnn.nets.recipes import Cropping, Recipe, Schedule
from mtcnn.nets.tensorfile import encode_tensors
from mtcnn.nets.weights import load_net, load_nets

TINY = Family(
    "tiny",
    [
        Stage("pnet", 15, (Layer("a", 12, 3, 3), Layer("b", 20, 5)), 1.3, Scan(0.6, smallest=9)),
        Stage("rnet", 14, (Layer("a", 16, 3, pool=2, leaky=True), Layer("b", 24, 6)), from_octaves=False),
        Stage("onet", 21, (Layer("a", 16, 5, 2), Layer("b", 24, 3, 2), Layer("c", 48, 4)), 1.5, landmark_weight=0.1),
    ],
    quick=[Recipe(Cropping(60, 1, 12, 60, 2), Schedule(40_000, 20, 128, recall=0.9))] * 3,
)


def test_a_third_family_trains_detects_and_exports(mtcnn, sample, monkeypatch):
    monkeypatch.setitem(FAMILIES, TINY.name, TINY)
    ended = mtcnn("pipeline", "--data", sample, "--limit", 60, "--family", "tiny", "--engine", ENGINES[0])
    assert ended.status == 0, ended.err
    assert [net.stage for net in load_nets("runs/default/weights")] == list(TINY.stages.values())
    # Another process, which has never heard of the family, needs the weights alone.
    evaluated = spawn("-m", "mtcnn", "evaluate", "--data", sample, "--weights", "runs/default/weights", "--json")
    assert evaluated.json["ap"] > 0.7
    assert evaluated.json["settings"]["factor"] == 0.6
    assert mtcnn("export", "onnx", "out", "--weights", "runs/default/weights").status == 0
    assert onnxruntime.InferenceSession("out/onet.onnx").get_inputs()[0].shape[1:] == [3, 21, 21]


@pytest.mark.parametrize(
    "change",
    [
        {"crop_size": 40},
        {"crop_size": 24.0},
        {"context": float("nan")},
        {"scan": None},
        {"company": 0.3},
        {"layers": []},
        {"layers": [{"name": "conv1", "channels": 16, "kernel": 4, "stride": 0}]},
        {"colour": "red"},
    ],
)
def test_a_stage_that_the_kernels_cannot_run_is_refused(change, tmp_path):
    net = reference.random_net("pnet", FAST)
    description = {"stage": asdict(net.stage) | change, "threshold": 0.5, "provenance": {}}
    (tmp_path / "pnet.safetensors").write_bytes(encode_tensors("weights", 2, net.parameters, description))
    with pytest.raises(MtcnnError, match="is not a weights file for pnet"):
        load_net(tmp_path, "pnet")


def test_format_1_weights_are_of_the_paper_family():
    assert [net.stage for net in load_nets(ROOT / "tests/saved/v1/weights")] == list(PAPER.stages.values())


def test_a_work_folder_keeps_its_family_and_init_decides_it(own_data, mtcnn):
    def family():
        return json.loads(Path("runs/default/run.json").read_text())["family"]

    assert mtcnn("prepare", "pnet", "--data", "mine", "--family", "fast").status == 0
    assert mtcnn("train", "pnet", "--max-steps", 3).status == 0
    assert (family(), load_net(Path("runs/default/weights"), "pnet").stage.family) == ("fast", "fast")
    assert mtcnn("prepare", "pnet", "--family", "paper").fails("--family was fast and is now paper")
    assert mtcnn("train", "pnet", "--init", "paper", "--overwrite").fails("crops for the fast family", "--family paper")
    assert mtcnn("prepare", "pnet", "--init", "paper", "--family", "fast").fails("--init paper is of", status=2)
    assert mtcnn("prepare", "pnet", "--init", "paper", "--overwrite").status == 0
    assert family() == "paper"
