"""Kill each long command at seeded moments. Run again, it must end equal to an undisturbed run.

python tests/kill_and_resume.py [KILLS_EACH [COMMAND...]]
"""

import hashlib
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from mtcnn.crops.store import SPLITS, CropStore
from mtcnn.datasets.sample import write_sample

# The real command with frequent checkpoints and short schedules, so that seconds stand for hours.
HURRIED = """
import sys
from dataclasses import replace
from mtcnn import cli
from mtcnn.nets.families import DEFAULT_FAMILY, FAMILIES
if sys.argv[1] != "detect":
    from mtcnn.crops import building
    from mtcnn.training import loop
    building.CHUNK_VISITS, loop.CHECKPOINT_SECONDS = 16, 0.1
    quick = FAMILIES[DEFAULT_FAMILY].presets['quick']
    for stage, recipe in quick.items():
        samples = {"pnet": 25_000, "rnet": 2_500, "onet": 800}[stage]
        quick[stage] = replace(recipe, schedule=replace(recipe.schedule, samples=samples))
sys.exit(cli.main())
"""
COMMANDS = {
    "prepare": "prepare rnet --data ../sample --weights shipped --limit 50",
    "train": "train pnet --max-steps 120 --batch-size 128",
    "train-torch": "train pnet --max-steps 250 --batch-size 128 --engine torch",
    "pipeline": "pipeline --data ../sample --limit 8",
    "detect": "detect ../sample/images --out found.jsonl --draw drawn --crops faces --min-face 8",
}


def start(command, folder):
    # A shell makes its background jobs ignore Ctrl-C, and the command would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen(
        [sys.executable, "-c", HURRIED, *command.split()],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(command, folder):
    process = start(command, folder)
    log = process.communicate()[1]
    assert process.returncode == 0, log


def results(folder):
    """A digest of every result, by name."""
    paths = [
        path
        for pattern in ("runs/*/weights/*", "found.jsonl*", "drawn/[!.]*", "faces/*")
        for path in folder.glob(pattern)
    ]
    digests = {str(path.relative_to(folder)): hashlib.sha1(path.read_bytes()).hexdigest() for path in paths}
    for path in folder.glob("runs/*/crops/*"):
        with CropStore(path) as store:
            parts = (
                read(split, at)
                for split in SPLITS
                for at in range(store.records(split))
                for read in (store.pixels, store.targets)
            )
            digests[path.name] = [hashlib.sha1(part).hexdigest() for part in parts], store.manifest
    return digests


def disturb(name, root, kills):
    """Yields the results after each kill, with the undisturbed ones. A signal that came too late is sent earlier.

    `root` holds the sample.
    """
    command, rng, before, folder = COMMANDS[name], random.Random(name), root / f"{name}-before", root / name
    before.mkdir()
    if name.startswith("train"):
        finish("prepare pnet --data ../sample --limit 8", before)

    def afresh():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(before, folder)

    afresh()
    began = time.monotonic()
    finish(command, folder)
    seconds, expected, kill = time.monotonic() - began, results(folder), 0
    assert expected
    while kill < kills:
        afresh()
        process = start(command, folder)
        time.sleep(seconds * (0.25 + 0.7 * (kill + rng.random()) / kills))
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal([signal.SIGKILL, signal.SIGINT][kill % 2])
        process.communicate()
        if not process.returncode:
            seconds *= 0.6
            continue
        assert not psutil.wait_procs(children, timeout=10)[1], "a worker was left behind"
        finish(command, folder)
        yield results(folder), expected
        kill += 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_sample(Path(scratch, "sample"))
        for chosen in sys.argv[2:] or COMMANDS:
            trials = disturb(chosen, Path(scratch), int((sys.argv[1:] or [20])[0]))
            equal = [ended == expected for ended, expected in trials]
            print(f"{chosen}: {sum(equal)} of {len(equal)} ended equal", flush=True)
            assert all(equal)
