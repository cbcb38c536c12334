"""What the benchmarks share: arguments, timing, and rows that stand beside their targets."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from PIL import Image

from mtcnn import Detector
from mtcnn.imaging.images import read_image

HERE = Path(__file__).parent
MTCNN, PLAIN = (sys.executable, "-m", "mtcnn"), (sys.executable, HERE / "plain.py")
LOWEST_SCORE, YUNET_SCORE = 0.02, 0.6  # for AP; and for YuNet beside our default settings


class Measured(NamedTuple):
    output: str
    log: str
    seconds: float
    anonymous_mb: float

    @property
    def json(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


def run(
    *command: object, env: dict[str, str] | None = None, cwd: Path | None = None, watch_memory: bool = False
) -> Measured:
    """A whole command. `anonymous_mb` is its peak memory without mapped files."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        began, peak = time.perf_counter(), 0
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=log, env=os.environ | (env or {}), cwd=cwd
        )
        while watch_memory and process.poll() is None:
            memory = psutil.Process(process.pid).memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.05)
        status = process.wait()
        seconds = time.perf_counter() - began
        output.seek(0)
        log.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{log.read()[-2000:]}")
        return Measured(output.read(), log.read(), seconds, peak / 1e6)


def median_ms(work: Callable[[], object], repeats: int = 5) -> float:
    """After one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times[1:])


def time_ours(args: argparse.Namespace, detector: Detector, paths: list[Path]) -> float:
    """Milliseconds an image, timed as in peers.py: one call at a time, on decoded images. It writes ours.jsonl."""
    detector.detect(paths[0])
    seconds, lines = 0.0, []
    for path in paths:
        image, began = read_image(path), time.perf_counter()
        faces = detector.detect(image)
        seconds += time.perf_counter() - began
        lines.append(json.dumps({"image": str(path), "faces": faces.to_json()}))
    (args.scratch / "ours.jsonl").write_text("\n".join(lines))
    return 1000 * seconds / len(paths)


def time_peer(args: argparse.Namespace, peer: str, paths: list[Path], *options: object) -> float:
    """It writes peer.jsonl."""
    found, model = args.scratch / "peer.jsonl", ["--model", args.yunet] if peer == "yunet" else []
    return run(args.peer_python, HERE / "peers.py", peer, found, *paths, *model, *options).json


def evaluate(args: argparse.Namespace, data: Path, name: str) -> dict[str, Any]:
    return run(*MTCNN, "evaluate", "--data", data, "--detections", args.scratch / f"{name}.jsonl", "--json").json


def wider_ap(args: argparse.Namespace, name: str) -> np.ndarray:
    scores = evaluate(args, args.wider, name)
    return np.array([scores[level] for level in ("easy", "medium", "hard")])


def resized(args: argparse.Namespace, sources: list[Path], size: tuple[int, int]) -> list[Path]:
    paths = [args.scratch / f"{size[0]}-{source.stem}.bmp" for source in sources]
    for source, path in zip(sources, paths, strict=True):
        Image.open(source).resize(size).save(path)
    return paths


def show(name: str, met: bool | None = None, **figures: object) -> None:
    def cell(value: object) -> str:
        return f"{value:{',.4g' if value < 1e3 else ',.0f'}}" if isinstance(value, float | int) else str(value)

    cells = "  ".join(f"{key}={cell(value)}" for key, value in figures.items())
    print(f"{name:<33} {cells}{'' if met is None else '  ok' if met else '  BELOW TARGET'}", flush=True)


def main(description: str | None, parts: dict[str, Callable[[argparse.Namespace], None]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument("--data", type=Path, required=True, help="holds widerface/, fddb/, mtfl/ and no_faces/")
    parser.add_argument("--peer-python", default=sys.executable, help="the Python that runs peers.py")
    parser.add_argument("--weights", help="default: the shipped weights")
    parser.add_argument("--family", default="fast", help="the one to train (default: fast)")
    parser.add_argument("--released", type=Path, help="the output of `mtcnn import facenet`")
    parser.add_argument("--workdir", type=Path, help="a finished `mtcnn pipeline` on WIDER")
    parser.add_argument("--yunet", type=Path, help="YuNet's ONNX file")
    parser.add_argument("--engines", nargs="+", default=["mxnet", "torch"])
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    args = parser.parse_args()
    args.wider = args.data / "widerface"
    args.dev = [args.wider / "WIDER_val/images" / name for name in (HERE / "lists/dev.txt").read_text().split()]
    for name in args.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            args.scratch = Path(scratch)
            parts[name](args)
