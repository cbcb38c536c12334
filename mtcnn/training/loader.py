"""Batches from a store. The order follows from the seed alone, so training can go on from any step.

An epoch takes the records in a random order, a window of them at a time, and shuffles the crops within each window.
Every read is then a megabyte long. Each group of a batch draws on its own stretch of the window, so a process that
trains some of the groups reads only their share.
"""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mtcnn.crops.store import CropStore
from mtcnn.crops.targets import CLASS, CLASSES, COLUMNS
from mtcnn.runtime.arrays import Array
from mtcnn.runtime.parallel import thread_map
from mtcnn.training.augmentation import LOOKS
from mtcnn.training.goals import Objective
from mtcnn.training.graph import GROUP

WINDOW_RECORDS = 32
BLOCK_PIXELS = 600_000


class Block(NamedTuple):
    """A few batches, or this process's share of them. `rows` index `crops`, or the whole store if that is None."""

    crops: Array | None
    rows: Array  # (batches, N)
    looks: Array  # (batches, N)
    goals: Array  # (batches, N, columns)


@dataclass(frozen=True)
class Share:
    """How a batch is split: over `devices` in all, of which this process drives `count` from `first`."""

    batch_size: int
    devices: int = 1
    first: int = 0
    count: int = 1

    @property
    def per_device(self) -> int:
        """Whole groups. What is over the batch size is padding that has no weight."""
        return -(-self.batch_size // (GROUP * self.devices)) * GROUP

    @property
    def mine(self) -> slice:
        return slice(self.first * self.per_device, (self.first + self.count) * self.per_device)


@dataclass(frozen=True)
class Epochs:
    windows: int
    batches_per_window: int

    @classmethod
    def of(cls, store: CropStore, batch_size: int) -> Epochs:
        records = max(WINDOW_RECORDS, 16 * batch_size // store.per_record)
        windows = -(-store.records("train") // records)
        return cls(windows, max(round(store.count("train") / windows / batch_size), 1))

    @property
    def steps(self) -> int:
        return self.windows * self.batches_per_window


@dataclass(frozen=True)
class Loader:
    store: CropStore
    read_targets: Callable[[int], Array]
    objective: Objective
    share: Share
    seed: int

    def blocks(
        self, start: int, stop: int, resident: bool = False, block_pixels: int = BLOCK_PIXELS
    ) -> Generator[Block]:
        """The batches of steps `start` to `stop`. With `resident`, the device already holds the crops."""
        epochs = Epochs.of(self.store, self.share.batch_size)
        length = epochs.batches_per_window
        at_once = max(block_pixels // (self.share.count * self.share.per_device * self.store.crop_size**2), 1)
        numbers = range(start // length, -(-stop // length))
        with closing(thread_map(lambda it: self._window(epochs, it, resident), numbers, workers=1, ahead=2)) as windows:
            for number, window in zip(numbers, windows, strict=True):
                last = min(stop - number * length, length)
                for first in range(max(start - number * length, 0), last, at_once):
                    yield Block(window.crops, *(array[first : min(first + at_once, last)] for array in window[1:]))

    def _window(self, epochs: Epochs, number: int, resident: bool) -> Block:
        epoch, index = divmod(number, epochs.windows)
        order = np.random.default_rng([self.seed, epoch]).permutation(self.store.records("train"))
        records = np.array_split(order, epochs.windows)[index].tolist()
        targets = [self.read_targets(record) for record in records]
        starts = np.cumsum([0, *map(len, targets)])
        rng = np.random.default_rng([self.seed, epoch, index + 1])
        block = deal(np.concatenate(targets), epochs.batches_per_window, self.objective, self.share, rng)
        spans = list(zip(records, starts, starts[1:], strict=False))
        if resident:
            in_store = np.concatenate(
                [record * self.store.per_record + np.arange(end - start) for record, start, end in spans]
            )
            return block._replace(rows=in_store[block.rows])
        spans = [span for span in spans if span[2] > block.rows.min() and span[1] <= block.rows.max()]
        crops = np.concatenate([self.store.pixels("train", record) for record, _, _ in spans])
        return block._replace(crops=crops, rows=block.rows - spans[0][1])


def deal(targets: Array, batches: int, objective: Objective, share: Share, rng: np.random.Generator) -> Block:
    """Spread crops evenly over batches, leaving out or repeating the few that do not fit."""
    size, padded = share.batch_size, share.devices * share.per_device
    even = np.arange(size * batches) * len(targets) // (size * batches)
    rows, looks = np.full((batches, padded), -1), np.zeros((batches, padded), np.intp)
    for first in range(0, size, GROUP):
        last = min(first + GROUP, size)
        rows[:, first:last] = rng.permutation(even[first * batches : last * batches]).reshape(batches, -1)
    looks[:, :size] = rng.integers(LOOKS, size=(batches, size))
    goals = objective.goals(targets, rows, (looks & 1).astype(bool))
    rows[:, size:] = len(targets) - 1
    return Block(None, *(np.ascontiguousarray(array[:, share.mine]) for array in (rows, looks, goals)))


def synthetic_block(objective: Objective, share: Share, seed: int) -> Block:
    """One batch of noise, with every class in it."""
    rng, side = np.random.default_rng(seed), objective.model.stage.crop_size
    targets = rng.uniform(0.4, 0.6, (share.batch_size, COLUMNS)).astype(np.float32)
    targets[:, CLASS] = rng.integers(len(CLASSES), size=len(targets))
    return deal(targets, 1, objective, share, rng)._replace(
        crops=rng.integers(256, size=(len(targets), side, side, 3), dtype=np.uint8)
    )
