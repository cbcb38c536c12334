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

import psutil

MTCNN = (sys.executable, "-m", "mtcnn")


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


def show(name: str, met: bool | None = None, **figures: object) -> None:
    def cell(value: object) -> str:
        return f"{value:{',.4g' if value < 1e3 else ',.0f'}}" if isinstance(value, float | int) else str(value)

    cells = "  ".join(f"{key}={cell(value)}" for key, value in figures.items())
    print(f"{name:<34}{cells}{'' if met is None else '  ok' if met else '  BELOW TARGET'}", flush=True)


def main(description: str | None, parts: dict[str, Callable[[argparse.Namespace], None]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument("--data", type=Path, required=True, help="holds widerface/, fddb/ and mtfl/")
    parser.add_argument("--baselines", type=Path, help="holds plain_training.py, run_peer.py and score_wider.py")
    parser.add_argument("--peer-python", help="a Python with facenet-pytorch and torchvision")
    parser.add_argument("--released", type=Path, help="the output of `mtcnn import facenet`")
    parser.add_argument("--workdir", type=Path, help="a finished `mtcnn pipeline` on WIDER")
    parser.add_argument("--yunet", type=Path, help="YuNet's ONNX file")
    parser.add_argument("--engines", nargs="+", default=["mxnet", "torch"])
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    args = parser.parse_args()
    args.wider = args.data / "widerface"
    args.dev = sorted(args.wider.glob("WIDER_val/images/*/*.jpg"))
    for name in args.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            args.scratch = Path(scratch)
            parts[name](args)
