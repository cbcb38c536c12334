"""Spread per-image work over this machine's threads or over a Dask cluster, with the same results in the same order."""

import itertools
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass

from mtcnn.runtime.errors import MtcnnError, require
from mtcnn.runtime.parallel import in_order, thread_map, usable_cores

# Dask spends about a millisecond on a task, so each task takes a few images.
IMAGES_PER_TASK = 8


@dataclass(frozen=True)
class Workers:
    threads: int | None = None
    scheduler: str | None = None

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result]:
        if self.scheduler:
            yield from _on_cluster(self.scheduler, function, items)
        else:
            yield from thread_map(function, items, self.threads or usable_cores(), ahead=16)


def _apply[Item, Result](function: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    return [function(item) for item in items]


def _on_cluster[Item, Result](
    address: str, function: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result]:
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MtcnnError(f"cannot reach a Dask scheduler at {address} ({error})") from error
    with client:
        # As a task's result, unlike scattered data, the function is made again if its worker dies.
        shared = client.submit(next, iter([function]), pure=False)
        stream = iter(items)
        tasks = iter(lambda: list(itertools.islice(stream, IMAGES_PER_TASK)), [])
        in_flight = 3 * max(sum(client.nthreads().values()), 2)
        for results in in_order(
            lambda task: client.submit(_apply, shared, _Opaque(task), pure=False), tasks, in_flight
        ):
            yield from results


class _Opaque[Item](list[Item]):
    """Dask searches plain lists and tuples for tasks, and would rebuild ours."""
