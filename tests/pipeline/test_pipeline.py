import json
import os
import re
import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ENGINES, ROOT, RUN, contents, needs_mxnet, spawn
from PIL import Image

from mtcnn import Detector
from mtcnn.nets.weights import load_net
from mtcnn.pipeline import doctor
from mtcnn.training import job, loop, machine, placement


def test_the_six_scripts_and_the_demo_end_in_a_picture_with_faces(toy_run, trained, mtcnn):
    logs = toy_run[1]
    assert "built-in sample" in logs["prepare_data/gen_pnet.py"].err.splitlines()[0]
    training = logs["train/train_pnet.py"].err
    assert training.count("No GPU was found") == 1
    assert re.search(
        r"Epoch\[0\] Batch \[\d+\] Speed: [\d.]+ samples/sec"
        r" Accuracy=[\d.]+ LogLoss=[\d.]+ BBOX_MSE=[\d.]+ DataWait=\d+%",
        training,
    )
    events = next((RUN / "logs/onet").iterdir()).read_bytes()
    assert all(tag in events for tag in (b"train/LogLoss", b"validation/LANDMARK_MSE", b"hardest_crops"))
    shown = spawn(ROOT / "demo.py", "--json")
    assert "toys" in shown.err
    assert shown.json["faces"] >= 4
    assert Image.open(RUN / "demo/picture.jpg").size == Image.open(RUN / "sample/picture.jpg").size
    assert mtcnn("evaluate", "--data", RUN / "sample", "--weights", RUN / "weights", "--json").json["ap"] > 0.8
    assert "shipped weights" in mtcnn("demo", RUN / "sample/picture.jpg").err


@needs_mxnet
def test_thread_variables_are_set_and_logged(toy_run, mtcnn):
    assert "MXNET_GPU_WORKER_NTHREADS=4 MXNET_GPU_COPY_NTHREADS=4" in toy_run[1]["train/train_rnet.py"].err
    os.environ["MXNET_GPU_COPY_NTHREADS"] = "7"
    assert (
        "WORKER_NTHREADS=3 MXNET_GPU_COPY_NTHREADS=7"
        in mtcnn("train", "pnet", "--synthetic", "--max-steps", 1, "--gpu-worker-threads", 3).err
    )


def test_the_full_preset_mines_pnet_crops_with_a_scout(own_data, mtcnn):
    assert mtcnn("prepare", "pnet", "--data", "mine", "--preset", "full", "--limit", 4, "--json").json["candidates"] > 0
    assert not (RUN / ".scout").exists()
    assert "already done" in mtcnn("prepare", "pnet", "--limit", 4).err


def test_steps_run_too_early_name_the_command(own_data, mtcnn):
    assert mtcnn("train", "pnet").fails("mtcnn prepare pnet")
    assert mtcnn("prepare", "rnet", "--data", "mine").fails("mtcnn train pnet")
    assert mtcnn("prepare", "pnet", "--data", "nowhere").fails("nowhere does not exist")
    assert mtcnn("prepare", "pnet", "--data", "mine", "--min-face", 5000).fails("no face of 5000")
    assert mtcnn("train", "pnet", "--epochs", 0).fails("--epochs", status=2)


def test_a_run_remembers_its_data_and_skips_unreadable_images(own_data, mtcnn):
    Path("mine/3.jpg").write_bytes(b"broken")
    first = mtcnn("prepare", "pnet", "--data", "mine", "--seed", 3, "--workers", 1, "--json")
    assert (first.status, json.loads(first.out)["images"], json.loads(first.out)["unreadable"]) == (1, 11, 1)
    assert first.err.count("3.jpg") == 1
    assert mtcnn("prepare", "pnet", "--json").json["reused"]
    alone = contents(RUN / "crops/pnet.lmdb")
    again = mtcnn("prepare", "pnet", "--overwrite", "--workers", 3)
    assert "mine" in again.err.splitlines()[0]
    assert contents(RUN / "crops/pnet.lmdb") == alone


def test_a_data_folder_is_the_default_and_the_sample_never_slips_in(trained, own_data, mtcnn):
    Path("mine").rename("data")
    assert mtcnn("prepare", "rnet").fails("built-in sample", "--data data")
    assert mtcnn("prepare", "pnet", "--workdir", "other", "--json").json["images"] == 12


@pytest.mark.parametrize("engine", ENGINES)
def test_boxes_alone_give_no_landmarks_unless_a_starting_net_teaches_them(own_data, mtcnn, astronaut, engine):
    assert mtcnn("prepare", "onet", "--data", "mine", "--weights", "shipped", "--json").json["crops"]["landmark"] == 0
    assert mtcnn("train", "onet", "--max-steps", 2, "--batch-size", 32, "--engine", engine).status == 0
    for name in ("pnet", "rnet"):
        load_net(ROOT / "mtcnn/pretrained", name).save(RUN / "weights")
    faces = Detector(RUN / "weights", thresholds=(0.6, 0.5, 0)).detect(astronaut.image)
    assert faces.landmarks is None
    assert faces.to_json()[0]["landmarks"] is None

    tuned = mtcnn(
        "train", "onet", "--max-steps", 30, "--batch-size", 64, "--engine", engine, "--init", "shipped", "--overwrite"
    )
    assert "teaches" in tuned.err
    assert np.abs(Detector(RUN / "weights").detect(astronaut.image).landmarks[0] - astronaut.landmarks).max() < 9
    assert "non-commercial" in load_net(RUN / "weights", "onet").provenance["licence"]


def test_a_store_alone_is_enough_and_a_run_may_change_engine_midway(toy_run, mtcnn, monkeypatch):
    shutil.copytree(toy_run[0] / RUN / "crops/pnet.lmdb", RUN / "crops/pnet.lmdb")
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    real = loop.learning_rate

    def interrupted(peak, step, steps):
        if step == 25:
            raise KeyboardInterrupt
        return real(peak, step, steps)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "learning_rate", interrupted)
        assert mtcnn("train", "pnet", "--end_epoch", 1, "--batch-size", 500, "--engine", ENGINES[0]).status == 130
    ended = mtcnn(
        "train",
        "pnet",
        "--end_epoch",
        1,
        "--batch-size",
        500,
        "--engine",
        ENGINES[-1],
        "--resume",
        "--frequent",
        10,
        "--json",
    )
    assert "steps 25 to" in ended.err
    assert ended.json["validation"]["Accuracy"] > 0.9


def test_the_log_shows_the_wait_for_a_slow_disk(trained, mtcnn, monkeypatch):
    clock = [0.0]

    def slowly(*arguments, real=loop.prefetched):
        for batch in real(*arguments):
            clock[0] += 3
            yield batch

    def step_of_a_second(*arguments, real=loop.learning_rate):
        clock[0] += 1
        return real(*arguments)

    monkeypatch.setattr(loop, "time", SimpleNamespace(perf_counter=lambda: clock[0], monotonic=time.monotonic))
    monkeypatch.setattr(job, "prefetched", slowly)
    monkeypatch.setattr(loop, "learning_rate", step_of_a_second)
    assert "DataWait=75%" in mtcnn("train", "pnet", "--max-steps", 4, "--overwrite").err


def test_an_empty_class_is_an_error(mtcnn):
    Image.new("RGB", (60, 60)).save("a.jpg")
    Path("anno.txt").write_text("a.jpg 0 0 60 60")
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes()[:300])
    assert mtcnn("prepare", "pnet", "--data", "anno.txt").fails("gave no positives")
    assert not list((RUN / "crops").iterdir())


@pytest.mark.parametrize("engine", ENGINES)
def test_profile_lists_operators_and_writes_a_trace(mtcnn, engine):
    result = spawn(
        "-m",
        "mtcnn",
        "train",
        "rnet",
        "--synthetic",
        "--profile",
        "--engine",
        engine,
        "--max-steps",
        3,
        "--family",
        "paper",
        "--json",
    ).json
    assert all(any("conv" in name.lower() for name in result["operators"][way]) for way in ("forward", "backward"))
    assert json.loads(Path(result["trace"]).read_text())["traceEvents"]
    assert not (RUN / "weights").exists()


def test_doctor_names_the_limit(mtcnn, monkeypatch):
    def with_one_stalled(name, *others, real=doctor._rates):
        rates = real(name, *others)
        assert min(rates.values()) > 0
        return rates | {{"pnet": "disk", "rnet": "compute", "onet": "loader"}[name]: 0}

    monkeypatch.setattr(doctor, "_rates", with_one_stalled)
    result = mtcnn("doctor", "--json").json
    assert result["engines"]["torch"] == "ready"
    assert set(result["samples_per_s"]["pnet"]) == {"disk", "loader", "compute"}
    assert [re.split("[,;]", finding)[0] for finding in result["findings"]] == [
        "the disk limits pnet",
        "the loader limits onet",
        "compute limits rnet",
    ]


def test_a_gpu_that_cannot_be_used_is_an_error_with_its_fix(mtcnn, monkeypatch):
    monkeypatch.setattr(placement, "visible_gpus", lambda wanted: [machine.Gpu("NVIDIA H100", 9.0)])
    assert mtcnn("train", "pnet", "--synthetic", "--gpus", "0,1").fails("from 0 to 0", status=2)
    assert mtcnn("train", "pnet", "--synthetic", "--gpus", 0).fails("install a CUDA build")
    if "mxnet" in ENGINES:
        assert mtcnn("train", "pnet", "--synthetic", "--gpus", 0, "--engine", "mxnet").fails("H100", "--engine torch")
        monkeypatch.setitem(sys.modules, "mxnet", None)
        assert mtcnn("train", "pnet", "--synthetic", "--engine", "mxnet").fails("pip install --no-deps mxnet==1.9.1")
        trained = mtcnn("train", "pnet", "--synthetic", "--max-steps", 1)
        assert "Engine: torch on cpu, as mxnet is not installed" in trained.err


@needs_mxnet
def test_loading_mxnet_leaves_numpy_as_it_was():
    code = "import numpy; from mtcnn.runtime.mxnet_import import import_mxnet;"
    code += "print(import_mxnet().nd.ones(2).asnumpy(), hasattr(numpy, 'NaN'))"
    assert spawn("-c", code).out.strip() == "[1. 1.] False"


def test_check_describes_a_store(toy_run, mtcnn):
    result = mtcnn("check", "--data", toy_run[0] / RUN / "crops/rnet.lmdb", "--json").json
    assert result["images"] == 60
    assert min(result["counts"]["train"].values()) > 0
    assert Image.open(result["sheet"]).width > 500
