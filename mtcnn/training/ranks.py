"""PyTorch's processes: one for each device, started by us for `--gpus 0,1` or by torchrun."""

import logging
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mtcnn.runtime.errors import require
from mtcnn.runtime.parallel import usable_cores
from mtcnn.training.loop import DivergedError
from mtcnn.training.placement import Placement
from mtcnn.training.process import configure_process


@dataclass(frozen=True)
class Rank:
    index: int = 0
    count: int = 1


def launched_rank() -> Rank:
    """This process's place among torchrun's."""
    return Rank(int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1")))


def run_on_ranks[Result](work: Callable[[Placement, Rank], Result], placement: Placement) -> Result:
    """Call `work` once for each rank, here for this process's own."""
    if (rank := launched_rank()).count > 1:
        device = placement.devices[int(os.environ.get("LOCAL_RANK", "0")) % len(placement.devices)]
        _join("env://", rank, device)
        result = work(replace(placement, devices=(device,)), rank)
        require("torch", "torch").distributed.destroy_process_group()
        return result
    if placement.engine == "mxnet" or len(placement.devices) == 1:
        return work(placement, Rank())
    from torch import distributed

    with tempfile.TemporaryDirectory() as folder:
        address = Path(folder, "meeting").as_uri()
        try:
            with _children(work, placement, address):
                result = _as_rank(work, placement, address, 0)
                distributed.destroy_process_group()
        finally:
            # After a failure NCCL would wait for the dead ranks, and the process is about to end anyway.
            if distributed.is_initialized() and distributed.get_backend() == "gloo":
                distributed.destroy_process_group()
    return result


def first_rank_decides[Result](value: Result, rank: Rank) -> Result:
    """Every rank gets the first one's value."""
    if rank.count == 1:
        return value
    from torch import distributed

    shared = [value]
    distributed.broadcast_object_list(shared)
    return shared[0]


def _join(address: str, rank: Rank, device: str) -> None:
    import torch

    if device.startswith("cuda"):
        torch.cuda.set_device(device)
    backend = "nccl" if device.startswith("cuda") else "gloo"
    torch.distributed.init_process_group(backend, address, rank=rank.index, world_size=rank.count)


def _as_rank[Result](
    work: Callable[[Placement, Rank], Result], placement: Placement, address: str, index: int
) -> Result:
    rank = Rank(index, len(placement.devices))
    _join(address, rank, placement.devices[index])
    return work(replace(placement, devices=(placement.devices[index],)), rank)


@contextmanager
def _children(work: Any, placement: Placement, address: str) -> Iterator[None]:
    spawn, over = multiprocessing.get_context("spawn"), threading.Event()
    threads = max(usable_cores() // len(placement.devices), 1)
    children = [
        spawn.Process(target=_child, args=(work, placement, address, index, threads))
        for index in range(1, len(placement.devices))
    ]
    for child in children:
        child.start()

    def end_if_a_rank_fails() -> None:
        """This rank would wait inside the GPU's driver for ever, where not even Ctrl-C reaches it."""
        while not over.wait(1):
            if any(child.exitcode for child in children) and not over.wait(5):
                print(
                    "error: another GPU's process failed, as shown above; the last checkpoint is kept", file=sys.stderr
                )
                os._exit(1)

    threading.Thread(target=end_if_a_rank_fails, daemon=True).start()
    try:
        yield
        for child in children:
            child.join()
    finally:
        over.set()
        for child in children:
            child.kill()


def _child(work: Any, placement: Placement, address: str, index: int, threads: int) -> None:
    def end_with_parent() -> None:
        multiprocessing.connection.wait([multiprocessing.parent_process().sentinel])  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable(logging.WARNING)
    os.environ["OMP_NUM_THREADS"] = str(threads)
    configure_process()
    from torch import distributed

    try:
        _as_rank(work, placement, address, index)
    except DivergedError:
        sys.exit(1)  # The first rank meets it at the same step, and says so.
    distributed.destroy_process_group()
