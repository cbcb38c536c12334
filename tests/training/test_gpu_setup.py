"""What can be checked of GPU training without a card."""

import json
import os
import sys
from pathlib import Path

import pytest
import torch
from conftest import ROOT, spawn

from mtcnn.crops.store import CropStore
from mtcnn.nets.families import FAST, PAPER
from mtcnn.runtime.cards import Gpu
from mtcnn.training import placement
from mtcnn.training.augmentation import draw_looks
from mtcnn.training.engines.torch_engine import DeviceFedEngine
from mtcnn.training.job import Job
from mtcnn.training.loader import Loader, Share, synthetic_block
from mtcnn.training.machine import obstacle
from mtcnn.training.process import configure_process
from mtcnn.training.ranks import Rank
from mtcnn.training.trial import run_trial

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


def short_job(name, family=PAPER):
    return Job(family.stages[name], family.presets["quick"][name].schedule, 2, 0, name == "onet")


@pytest.mark.parametrize(
    ("name", "resident", "precision"),
    [("pnet", True, torch.float32), ("rnet", False, torch.bfloat16), ("onet", True, torch.bfloat16)],
)
def test_a_step_stays_on_the_device_and_never_waits_for_it(name, resident, precision):
    """Tensors on `meta` have no values, so reading one raises, as does mixing it with a tensor on the host."""
    job = short_job(name)
    engine = DeviceFedEngine(job.model, job.first_state(), draw_looks(0, job.stage), "meta", precision)
    with CropStore(ROOT / f"tests/saved/v1/crops/{name}.lmdb") as store:
        loader = Loader(store, lambda record: store.targets("train", record), job.objective, Share(32), 0)
        for block in loader.blocks(0, job.steps, resident and engine.hold(store)):
            for batch in engine.stage(block):
                engine.step(batch, 0.01)
    assert engine.steps == job.steps
    assert all(tensor.is_meta for tensor in (engine.net.flat.grad, engine.sums, *engine.vectors, *engine.inputs))


def test_a_step_of_the_fast_family_stays_on_the_device():
    job = short_job("onet", FAST)
    engine = DeviceFedEngine(job.model, job.first_state(), draw_looks(0, job.stage), "meta", torch.bfloat16)
    engine.step(*engine.stage(synthetic_block(job.objective, Share(32), 0)), 0.01)
    assert engine.net.flat.grad.is_meta


@pytest.mark.parametrize("given", [None, "1"])
def test_mxnet_fuses_no_operators_unless_told_to(monkeypatch, given):
    monkeypatch.setattr(os, "environ", {"MXNET_USE_FUSION": given} if given else {})
    configure_process()
    assert os.environ["MXNET_USE_FUSION"] == (given or "0")


@pytest.mark.parametrize(
    ("capability", "architectures", "fix"),
    [
        (6.1, CUDA_13, "cu126"),
        (7.0, CUDA_13, "cu126"),
        (3.7, CUDA_13, "no build"),
        (8.9, CUDA_13, None),
        (13.0, CUDA_13, None),
        (6.1, ["sm_50", "sm_60"], None),
        (12.0, ["sm_50", "sm_90"], "cu128"),
        (12.0, ["compute_90a"], "cu128"),
    ],
)
def test_pytorch_s_build_is_compared_with_the_card(monkeypatch, capability, architectures, fix):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: architectures)
    found = obstacle("torch", [Gpu("card", capability)])
    assert fix in found if fix else found is None


def test_every_rank_profiles(tmp_path):
    result = run_trial(
        short_job("pnet"), None, tmp_path / "pnet.json", placement.Placement("torch", ("cpu",)), Rank(1, 2)
    )
    assert Path(result["trace"]).name == "pnet-rank1.json"
    assert json.loads(Path(result["trace"]).read_text())["traceEvents"]


def test_more_processes_than_gpus_is_an_error(mtcnn, monkeypatch):
    monkeypatch.setattr(placement, "visible_gpus", lambda wanted: [Gpu("NVIDIA A100", 8.0)] * 4)
    os.environ |= {"WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "4"}
    assert mtcnn("train", "pnet", "--synthetic", "--gpus", "0,1").fails("4 processes", "--nproc-per-node", status=2)


@pytest.mark.skipif(sys.platform != "linux", reason="MXNet's GPU build is for Linux")
def test_an_mxnet_that_lacks_a_library_names_it_and_its_tests_are_skipped(tmp_path):
    (tmp_path / "mxnet.py").write_text("import ctypes; ctypes.CDLL('libcudnn.so.0')")
    code = "from mtcnn.training.machine import obstacle;"
    code += "print(obstacle('mxnet', [])); import conftest; print(conftest.ENGINES)"
    path = os.pathsep.join(map(str, (tmp_path, ROOT, ROOT / "tests")))
    reason, engines = spawn("-c", code, env={"PYTHONPATH": path}).out.splitlines()
    assert "without libcudnn.so.0" in reason
    assert "pip install" not in reason
    assert engines == "['torch']"


def test_doctor_probes_each_engine_alone(mtcnn, tmp_path, monkeypatch):
    """In one process, this MXNet would end the run before PyTorch is looked at."""
    (tmp_path / "mxnet.py").write_text("import os; os._exit(9)")
    (tmp_path / "torch.py").write_text("import sys; raise ImportError(f'beside mxnet: {\"mxnet\" in sys.modules}')")
    monkeypatch.syspath_prepend(tmp_path)
    engines = mtcnn("doctor", "--json").json["engines"]
    assert "beside mxnet: False" in engines["torch"]
    assert "status 9" in engines["mxnet"]
