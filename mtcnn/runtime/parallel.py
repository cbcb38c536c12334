"""Threads for work that releases the GIL: an ordered map over images."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def usable_cores() -> int:
    """The cores that this process may use, by its affinity, its container's quota and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [os.environ.get("OMP_NUM_THREADS", ""), _container_quota()]
    return min([cores, *(int(limit) for limit in limits if limit.isdigit() and int(limit))])


def _container_quota() -> str:
    try:
        with open("/sys/fs/cgroup/cpu.max", encoding="ascii") as file:
            quota, period = file.read().split()
        return str(-(-int(quota) // int(period)))
    except OSError, ValueError:
        return ""


def in_order[Item](submit: Callable[[Item], Any], items: Iterable[Item], in_flight: int) -> Iterator[Any]:
    """The results of the futures that `submit` returns, in order, with a bounded number under way."""
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) >= in_flight:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, ahead: int = 4
) -> Generator[Result]:
    with ThreadPoolExecutor(workers, "mtcnn") as pool:
        yield from in_order(lambda item: pool.submit(function, item), items, ahead * workers)


def paired[Item, Result](
    process: Callable[[Iterator[Item]], Iterable[Result]], items: Iterable[Item]
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, where `process` reads ahead. `itertools.tee` would keep dozens of images alive."""
    waiting: deque[Item] = deque()

    def noted() -> Iterator[Item]:
        for item in items:
            waiting.append(item)
            yield item

    for result in process(noted()):
        yield waiting.popleft(), result
