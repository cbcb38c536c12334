"""What this machine can train with: its cards, and the engines that can drive them."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence

from mtcnn.runtime.cards import Gpu, missing_kernels
from mtcnn.runtime.errors import MtcnnError, install_hint
from mtcnn.runtime.mxnet_import import import_mxnet, mxnet_hint

ENGINES = ("mxnet", "torch")  # In order of preference.
# The stock wheels hold code for these compute capabilities, and no PTX for newer cards.
MXNET_CAPABILITIES = (5.0, 8.9)
_PROBE = """
import json, sys
sys.path[:], engine, gpus = json.loads(sys.argv[1])
from mtcnn.training.machine import Gpu, obstacle
print("", json.dumps(obstacle(engine, [Gpu(*gpu) for gpu in gpus])), sep="\\n")
"""


def visible_gpus(wanted: bool = False) -> list[Gpu]:
    """By nvidia-smi, because a framework built for the CPU cannot tell that a card is there."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index,uuid,compute_cap,name", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True, check=False)
    complaint = " ".join((listing.stdout + listing.stderr).split())
    # Containers often have the program but no card, and it then finds no device or no driver.
    if wanted and listing.returncode and not re.search("No devices|couldn't (communicate|find)", complaint):
        raise MtcnnError(f"nvidia-smi fails ({complaint}); mend or update the driver, or leave --gpus out")
    rows = [line.split(", ", 3) for line in listing.stdout.splitlines()] if listing.returncode == 0 else []
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None and not visible.startswith("MIG"):
        names = [name.strip() for name in visible.split(",") if name.strip()]
        rows = [row for name in names for row in rows if name == row[0] or row[1].startswith(name)]
    return [Gpu(name, float(capability)) for _, _, capability, name in rows]


def obstacle(engine: str, gpus: Sequence[Gpu]) -> str | None:
    """Why an engine cannot train on these cards, or on the CPU if there are none; with the fix."""
    hint = mxnet_hint(bool(gpus)) if engine == "mxnet" else install_hint(engine)
    if importlib.util.find_spec(engine) is None:
        return f"{engine} is not installed; {hint}"
    if engine == "mxnet":
        if "WORLD_SIZE" in os.environ:
            return "torchrun starts PyTorch processes; use --engine torch"
        for gpu in gpus:
            if not MXNET_CAPABILITIES[0] <= gpu.capability <= MXNET_CAPABILITIES[1]:
                return (
                    f"MXNet's wheels hold no code for the {gpu.name}; use --engine torch, and {install_hint('torch')}"
                )
    try:
        module = import_mxnet() if engine == "mxnet" else importlib.import_module(engine)
    except (ImportError, OSError) as error:
        if missing := re.search(r"(\S+): cannot open shared object file", str(error)):
            is_cuda = engine == "mxnet" and re.match("lib(cu|nv|nccl)", missing[1])
            needs = " (MXNet's GPU build needs CUDA 11.7, cuDNN 8 and NCCL 2), or use --engine torch" if is_cuda else ""
            return f"{engine} does not load without {missing[1]}; install that library{needs}"
        return f"{engine} does not load ({error}); {hint}"
    if gpus and engine == "mxnet" and not module.runtime.Features().is_enabled("CUDA"):
        return f"this MXNet is built for the CPU; uninstall it, and {hint}"
    if gpus and engine == "torch" and not module.cuda.is_available():
        return "this PyTorch cannot reach the GPU; install a CUDA build that suits the driver, from pytorch.org"
    if gpus and engine == "torch":
        return next(filter(None, (missing_kernels(gpu, module.cuda.get_arch_list()) for gpu in gpus)), None)
    return None


def obstacle_apart(engine: str, gpus: Sequence[Gpu]) -> str | None:
    """`obstacle`, in a process of its own: the NCCL that MXNet loads is too old for a PyTorch that comes after it."""
    probe = subprocess.run(
        [sys.executable, "-c", _PROBE, json.dumps([sys.path, engine, gpus], default=str)],
        env=os.environ,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if probe.returncode:
        cause = (probe.stderr.strip().splitlines() or [f"status {probe.returncode}"])[-1]
        return f"{engine} crashes as it loads ({cause}); install it again"
    return json.loads(probe.stdout.splitlines()[-1])
