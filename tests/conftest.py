import json
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from filelock import FileLock
from hypothesis import settings

from mtcnn import Detector, cli
from mtcnn.crops.store import CropStore, StoreWriter
from mtcnn.datasets.sample import portraits, write_sample
from mtcnn.training.machine import obstacle_apart, visible_gpus
from mtcnn.training.process import configure_process

ROOT = Path(__file__).parent.parent
RUN = Path("runs/default")
WHY_NO_MXNET = obstacle_apart("mxnet", [])
ENGINES = ["torch"] if WHY_NO_MXNET else ["mxnet", "torch"]
needs_mxnet = pytest.mark.skipif(bool(WHY_NO_MXNET), reason=str(WHY_NO_MXNET))
# GPU tests run commands with this environment. The others see no card, so they check the same on every machine.
CARDS = visible_gpus()
WITH_CARDS = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(len(CARDS)))))}

os.environ |= {
    "ORT_DISABLE_TELEMETRY": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_WAIT_POLICY": "passive",  # The workers share the cores, so a spinning thread holds up another.
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}
configure_process()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def fails(self, *words, status=1):
        assert self.status == status, self.err
        assert "Traceback" not in self.err
        last = self.err.strip().splitlines()[-1]
        assert all(word in last for word in words), last
        return True


def spawn(*args, cwd=None, env=None):
    """Python in a process of its own."""
    done = subprocess.run(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=400,
    )
    return Ended(done.returncode, done.stdout, done.stderr)


def interrupt(patch, owner, name, at_call):
    """Ctrl-C at the start of that call. Returns the calls that were made."""
    real, calls = getattr(owner, name), []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == at_call:
            raise KeyboardInterrupt
        return real(*arguments)

    patch.setattr(owner, name, interrupted)
    return calls


@pytest.fixture
def mtcnn(capsys, tmp_path, monkeypatch):
    """The real command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def run(*args):
        capsys.readouterr()
        try:
            status = cli.main([str(arg) for arg in args])
        except SystemExit as stop:
            status = stop.code
        finally:
            logging.disable(logging.NOTSET)
            logging.getLogger("mtcnn").handlers.clear()
            logging.getLogger("mtcnn").setLevel(logging.NOTSET)
        return Ended(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def shared(tmp_path_factory, worker_id):
    """A folder that all workers of this run share."""
    base = tmp_path_factory.getbasetemp()
    return base if worker_id == "master" else base.parent


def made_once(folder, make):
    """What `make(folder)` returned to the first worker that asked, by way of JSON."""
    with FileLock(folder.with_suffix(".lock")):
        if not (record := folder.with_suffix(".json")).exists():
            folder.mkdir(exist_ok=True)
            record.write_text(json.dumps(make(folder), default=str))
    return json.loads(record.read_text())


@pytest.fixture(scope="session")
def sample(shared):
    made_once(folder := shared / "sample", write_sample)
    return folder


@pytest.fixture(scope="session")
def astronaut():
    return portraits()[0]


@pytest.fixture(scope="session")
def detector():
    return Detector()


def run_the_six_scripts(folder):
    logs = {}
    for stage, steps in {"pnet": 400, "rnet": 120, "onet": 100}.items():
        for script, *options in (
            [f"prepare_data/gen_{stage}.py", "--limit", 60],
            [f"train/train_{stage}.py", "--gpus", 0, "--max-steps", steps],
        ):
            logs[script] = spawn(ROOT / script, *options, cwd=folder, env={"OMP_NUM_THREADS": "1"})
            assert logs[script].status == 0, logs[script].err
    return logs


@pytest.fixture(scope="session")
def toy_run(shared):
    """A folder in which the six scripts have run on the built-in sample. Tests copy it before they change it."""
    logs = made_once(folder := shared / "toy", run_the_six_scripts)
    return folder, {script: Ended(*ended) for script, ended in logs.items()}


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


def write_store(path, description=None, **splits):
    """Each split is its pixels and its targets."""
    with StoreWriter(path, splits["train"][0].shape[1], description or {}) as writer:
        writer.append(splits, {})
        writer.finish()


def contents(path):
    with CropStore(path) as store:
        return [
            read("train", record).tobytes()
            for record in range(store.records("train"))
            for read in (store.pixels, store.targets)
        ]
