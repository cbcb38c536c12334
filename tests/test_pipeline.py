import json
import os
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import ENGINES, ROOT, needs_mxnet, spawn
from PIL import Image

from mtcnn import Detector
from mtcnn.crops.store import CropStore
from mtcnn.pipeline.workfolder import WorkFolder
from mtcnn.training import loop, placement
from mtcnn.weights import load_net

RUN = Path("runs/default")


@pytest.fixture
def trained(toy_run, mtcnn):
    """The toy run, copied to the current folder."""
    shutil.copytree(toy_run[0] / RUN, RUN)


@pytest.fixture
def own_data(sample, mtcnn):
    """Twelve images with boxes only, in ./mine."""
    Path("mine").mkdir()
    lines = (sample / "label.txt").read_text().split("# 12.jpg")[0].splitlines()
    Path("mine/label.txt").write_text("\n".join(" ".join(line.split()[:4]) for line in lines))
    for number in range(12):
        shutil.copy(sample / "images" / f"{number}.jpg", "mine")


def contents(path):
    with CropStore(path) as store:
        return [
            read("train", record).tobytes()
            for record in range(store.records("train"))
            for read in (store.pixels, store.targets)
        ]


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


def test_finished_steps_are_skipped(trained, mtcnn):
    before = {path: path.stat().st_mtime_ns for path in RUN.glob("[cw]*/**/*.*")}
    ended = mtcnn("pipeline", "--limit", 60)
    assert ended.err.count("already done") == 6
    assert f"--weights {RUN / 'weights'}" in ended.out.splitlines()[-1]
    assert mtcnn("train", "pnet", "--max-steps", 400, "--json").json["samples"] == 400 * 512
    assert before == {path: path.stat().st_mtime_ns for path in before}


def test_stale_work_is_named_and_kept(trained, own_data, mtcnn):
    remembered = (RUN / "run.json").read_text()
    assert mtcnn("prepare", "pnet", "--limit", 60, "--seed", 5).fails("--seed was 0 and is now 5", "--overwrite")
    assert mtcnn("prepare", "pnet", "--limit", 60, "--data", "mine").fails("data was")
    assert mtcnn("train", "pnet", "--max-steps", 400, "--lr", 0.1).fails("--lr")
    assert (RUN / "run.json").read_text() == remembered
    assert mtcnn("train", "pnet", "--max-steps", 2, "--overwrite").status == 0
    assert mtcnn("train", "rnet").fails("mined with an earlier pnet", "prepare rnet")
    assert mtcnn("pipeline", "--limit", 60).fails("rnet.lmdb", "pnet was")
    assert mtcnn("prepare", "pnet", "--data", "mine", "--overwrite").status == 0
    assert mtcnn("prepare", "rnet", "--overwrite").fails("trained on the built-in sample")


def test_the_full_preset_mines_pnet_crops_with_a_scout(own_data, mtcnn):
    assert mtcnn("prepare", "pnet", "--data", "mine", "--preset", "full", "--limit", 4, "--json").json["candidates"] > 0
    assert not (RUN / "scouts").exists()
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
    assert (first.json["images"], first.json["unreadable"]) == (11, 1)
    assert first.err.count("3.jpg") == 1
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


@pytest.mark.parametrize("engine", ENGINES)
def test_a_diverging_run_stops_and_saves_nothing(trained, mtcnn, engine):
    before = (RUN / "weights/pnet.safetensors").read_bytes()
    assert mtcnn("train", "pnet", "--lr", 1e20, "--max-steps", 20, "--overwrite", "--engine", engine).fails(
        "NaN", "--lr"
    )
    assert (RUN / "weights/pnet.safetensors").read_bytes() == before


def test_the_log_shows_the_wait_for_a_slow_disk(trained, mtcnn, monkeypatch):
    def slowly(*arguments, read=CropStore.pixels):
        time.sleep(0.05)
        return read(*arguments)

    monkeypatch.setattr(CropStore, "pixels", slowly)
    log = mtcnn("train", "pnet", "--max-steps", 1, "--overwrite").err
    assert int(re.search(r"DataWait=(\d+)%", log)[1]) > 0


def test_an_empty_class_is_an_error(mtcnn):
    Image.new("RGB", (60, 60)).save("a.jpg")
    Path("anno.txt").write_text("a.jpg 0 0 60 60")
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes()[:300])
    assert mtcnn("prepare", "pnet", "--data", "anno.txt").fails("gave no positives")
    assert not list((RUN / "crops").iterdir())


def test_a_second_run_in_one_folder_is_refused(mtcnn):
    with WorkFolder(RUN).locked():
        assert spawn("-m", "mtcnn", "prepare", "pnet").fails("another run")


def test_too_little_space_is_noticed_first(own_data, mtcnn, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=1000))
    assert mtcnn("prepare", "pnet", "--data", "mine").fails("needs about", "free")


def test_a_write_that_fails_leaves_earlier_results_whole(trained, mtcnn):
    limited = "import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000,) * 2);"
    limited += "from mtcnn.cli import main; sys.exit(main())"
    store, weights = contents(RUN / "crops/pnet.lmdb"), (RUN / "weights/onet.safetensors").read_bytes()
    assert spawn("-c", limited, "prepare", "pnet", "--limit", 5, "--overwrite").fails("cannot write", "pnet.lmdb")
    assert spawn("-c", limited, "train", "onet", "--max-steps", 1, "--overwrite").fails("File too large")
    assert contents(RUN / "crops/pnet.lmdb") == store
    assert (RUN / "weights/onet.safetensors").read_bytes() == weights
    Path("file").touch()
    assert mtcnn("prepare", "pnet", "--workdir", "file/run").fails("file")


@pytest.mark.parametrize("engine", ENGINES)
def test_profile_lists_operators_and_writes_a_trace(mtcnn, engine):
    result = spawn(
        "-m", "mtcnn", "train", "rnet", "--synthetic", "--profile", "--engine", engine, "--max-steps", 3, "--json"
    ).json
    assert all(any("conv" in name.lower() for name in result["operators"][way]) for way in ("forward", "backward"))
    assert json.loads(Path(result["trace"]).read_text())["traceEvents"]
    assert not (RUN / "weights").exists()


def test_doctor_names_the_limit(mtcnn):
    result = mtcnn("doctor", "--json").json
    assert result["engines"]["torch"] == "ready"
    assert set(result["samples_per_s"]["pnet"]) == {"disk", "loader", "compute"}
    assert any("limits" in finding for finding in result["findings"])


def test_a_gpu_that_cannot_be_used_is_an_error_with_its_fix(mtcnn, monkeypatch):
    monkeypatch.setattr(placement, "visible_gpus", lambda wanted: [placement.Gpu("NVIDIA H100", 9.0)])
    assert mtcnn("train", "pnet", "--synthetic", "--gpus", "0,1").fails("from 0 to 0", status=2)
    assert mtcnn("train", "pnet", "--synthetic", "--gpus", 0).fails("install a CUDA build")
    if "mxnet" in ENGINES:
        assert mtcnn("train", "pnet", "--synthetic", "--gpus", 0, "--engine", "mxnet").fails("H100", "--engine torch")
        monkeypatch.setattr(np, "__version__", "2.1.0")
        assert mtcnn("train", "pnet", "--synthetic", "--engine", "mxnet").fails('pip install "numpy<1.24"')
        assert (
            "Engine: torch on cpu, as MXNet cannot run beside NumPy"
            in mtcnn("train", "pnet", "--synthetic", "--max-steps", 1).err
        )


def test_check_describes_a_store(toy_run, mtcnn):
    result = mtcnn("check", "--data", toy_run[0] / RUN / "crops/rnet.lmdb", "--json").json
    assert result["images"] == 60
    assert min(result["counts"]["train"].values()) > 0
    assert Image.open(result["sheet"]).width > 500
