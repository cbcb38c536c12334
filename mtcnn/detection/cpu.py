"""The cascade's CPU backend: it divides the work into pieces, and shares them between threads."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mtcnn.detection import company
from mtcnn.detection.cutting import Picture, grids_over, scratch
from mtcnn.detection.plans import CROPS_AT_ONCE, TILE_WINDOWS, PackedNet
from mtcnn.detection.pyramid import Pyramid, pyramid
from mtcnn.geometry.suppression import suppress
from mtcnn.kernels import passes
from mtcnn.kernels.team import as_team
from mtcnn.runtime.arrays import Array
from mtcnn.runtime.parallel import usable_cores

# Below this many multiplications of words, waking another thread costs more than it saves.
WORK_PER_THREAD = 6_000_000
_NO_CELLS = np.empty(0, np.int32)


@lru_cache(maxsize=128)
def _tiles(levels: Pyramid) -> tuple[Array, Array, int]:
    """The pyramid in tiles of even size, largest level first: their grids, their rows for `passes`, and all cells."""
    grids, tiles, cells, stage = [], [], 0, levels.stage
    for index, (x, y, step, columns, rows) in enumerate(levels.levels):
        across, down = (-(-count // -(-count // TILE_WINDOWS)) for count in (columns, rows))
        for top in range(0, rows, down):
            for left in range(0, columns, across):
                shape = min(down, rows - top), min(across, columns - left)
                grids.append((x + left * stage.stride * step, y + top * stage.stride * step, step, step))
                tiles.append((*map(stage.pixels_across, shape), *shape, index, top, left, cells))
                cells += shape[0] * shape[1]
    return np.array(grids, float).reshape(-1, 4), np.array(tiles, np.intp).reshape(-1, passes.START + 1), cells


class CpuBackend:
    """Runs the cascade's steps on one image."""

    xp = np
    pyramid = staticmethod(pyramid)
    suppress = staticmethod(suppress)
    neighbours = staticmethod(company.count)

    def __init__(self, nets: Sequence[PackedNet], picture: Picture) -> None:
        self.nets, self.picture, self.size = nets, picture, picture.image.shape[:2]
        self.stages = [net.stage for net in nets]

    def constant(self, array: Array) -> Array:
        return array

    def single(self, values: Array) -> Array:
        return values.astype(np.float32)

    def scan(self, levels: Pyramid, min_logit: float) -> tuple[Array, Array]:
        net, (grids, tiles, windows) = self.nets[0], _tiles(levels)
        # Only the pages that are written to become real memory.
        results, cells = np.empty((windows, net.outputs), np.float32), np.empty(windows, np.int32)
        counts = self._run(net, grids, tiles, 1, self._team(windows * net.cost, len(tiles)), min_logit, results, cells)
        passed = sum(counts.tolist())
        outputs, places = np.empty((passed, net.outputs), np.float32), np.empty((passed, 4), np.intp)
        passes.gather(tiles, counts, results, cells, outputs, places)
        return outputs, places

    def rescore(self, stage: int, crops: Array, images: Array | None = None) -> Array:
        net, side = self.nets[stage], self.stages[stage].crop_size
        grids, results = grids_over(crops, side), np.empty((len(crops), net.outputs), np.float32)
        if count := len(grids):
            members = self._team(count * net.cost, count)
            # Equal shares, so that the threads end together.
            batch = -(-count // (members * -(-count // (members * CROPS_AT_ONCE))))
            self._run(net, grids, np.array([[side, side, 1, 1]], np.intp), batch, members, 0.0, results, _NO_CELLS)
        return results

    def _team(self, work: int, items: int) -> int:
        return min(self.picture.threads, items, work // WORK_PER_THREAD + 1)

    def _run(
        self, net: PackedNet, grids: Array, tiles: Array, batch: int, members: int, min_logit: float, *out: Array
    ) -> Array:
        """Returns how many cells of each tile passed."""
        source, counters = self.picture.source(net.stage), np.zeros(1 + len(tiles), np.int64)

        def work() -> None:
            buffers = scratch.fit(net.words, net.entries, self.picture.image)
            passes.run(source, grids, tiles, batch, net.plan, net.packed, min_logit, counters, out[0], out[1], buffers)

        as_team(work, members)
        return counters[1:]


def run_on_crops(net: PackedNet, crops: Array, threads: int | None = None) -> Array:
    """A net's outputs for (N, side, side, 3) uint8 crops."""
    outputs, side = [np.empty((0, net.outputs), np.float32)], net.stage.crop_size
    for first in range(0, len(crops), 1024):
        part = crops[first : first + 1024]
        boxes = (np.arange(len(part))[:, None] * (0, 1, 0, 1) + (0, 0, 1, 1)) * side
        picture = Picture(part.reshape(-1, side, 3), threads or usable_cores())
        outputs.append(CpuBackend([net], picture).rescore(0, boxes))
    return np.concatenate(outputs)
