"""Progress bars on stderr: one for a step, or one for a whole run of steps."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_log = logging.getLogger("mtcnn")
_whole: ContextVar[WholeRun | None] = ContextVar("whole", default=None)


def _interval() -> float:
    """In a log file a bar is redrawn only now and then."""
    return 0.2 if sys.stderr.isatty() else 15


def progress_bar(total: int | None, label: str, unit: str, done: int = 0, **options: Any) -> tqdm[Any]:
    """Shown when the package logs at INFO, unless a whole run's is."""
    hidden = not _log.isEnabledFor(logging.INFO) or _whole.get() is not None
    return tqdm(total=total, desc=label, unit=unit, initial=done, disable=hidden, mininterval=_interval(), **options)


class WholeRun:
    """What a step has done before it first reports was done by an earlier run, and says nothing of the speed."""

    def __init__(self, costs: dict[str, float], bar: tqdm[Any]) -> None:
        self.costs, self.bar = costs, bar
        self._cost = 0.0
        self._share: float | None = None

    def begin(self, step: str) -> None:
        self.advance(1)
        self._cost, self._share = self.costs[step], None
        self.bar.set_description_str(step, refresh=False)

    def advance(self, share: float) -> None:
        if self._share is None:
            self.bar.total = max(self.bar.total - share * self._cost, 1)
        else:
            self.bar.update(min((share - self._share) * self._cost, self.bar.total - self.bar.n))
        self._share = share


@contextmanager
def whole_run(costs: dict[str, float]) -> Iterator[WholeRun]:
    """`costs` has each step's expected time, in microseconds."""
    from tqdm.contrib.logging import logging_redirect_tqdm

    layout = "{desc:12} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left" + (
        "" if sys.stderr.isatty() else "\n"
    )
    options = {"bar_format": layout, "smoothing": 0, "mininterval": _interval(), "miniters": 0}
    above_the_bar = [_log] if _log.handlers and sys.stderr.isatty() else []
    with tqdm(total=sum(costs.values()), **options) as bar, logging_redirect_tqdm(above_the_bar):
        with _reporting_to(run := WholeRun(costs, bar)):
            yield run
        run.advance(1)


@contextmanager
def _reporting_to(run: WholeRun | None) -> Iterator[None]:
    token = _whole.set(run)
    try:
        yield
    finally:
        _whole.reset(token)


@contextmanager
def aside() -> Iterator[None]:
    """Work that the whole run's costs leave out. It has its own bars, and then counts for as long as it took."""
    began = time.monotonic()
    with _reporting_to(None):
        yield
    if run := _whole.get():
        run.bar.total += (spent := 1e6 * (time.monotonic() - began))
        run.bar.update(spent)


def report(share: float) -> None:
    """How much of the current step is done."""
    if run := _whole.get():
        run.advance(share)
