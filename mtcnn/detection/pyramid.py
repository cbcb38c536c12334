"""Where the first net looks: the levels of the image pyramid, as grids of cells with a window each."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from mtcnn.nets.layers import Stage
from mtcnn.runtime.arrays import Tensor
from mtcnn.runtime.errors import UsageError

MAX_PYRAMID_PIXELS = 1_000_000_000
# A face may be larger than the frame that cuts it. Levels go on until they seek faces this many short sides wide.
LARGEST_FACE = 2
_LONGEST_SIDE = 2**20


class Level(NamedTuple):
    """(x, y) is the corner of the first cell's crop. One pixel of the level is `step` pixels of the image."""

    x: float
    y: float
    step: float
    columns: int
    rows: int


class Pyramid:
    """Each field of `Level` as an array, with an entry for each level."""

    def __init__(self, stage: Stage, x: Tensor, y: Tensor, steps: Tensor, columns: Tensor, rows: Tensor) -> None:
        self.stage, self.fields = stage, (x, y, steps, columns.astype(int), rows.astype(int))
        near, far = ((stage.crop_size + sign * stage.window) / 2 * steps for sign in (-1, 1))
        # For each level: the first cell's window, and the distance between cells.
        self.table = np.column_stack([x + near, y + near, x + far, y + far, stage.stride * steps])

    @cached_property
    def levels(self) -> list[Level]:
        return list(map(Level, *(field.tolist() for field in self.fields), strict=True))


def lay_out(stage: Stage, height: Tensor, width: Tensor, min_face: float, factor: float, slack: float) -> Pyramid:
    """It never branches on the image's size, which an exported graph learns only as it runs.

    A count of cells within `slack` of a whole number is that number.
    """
    assert stage.scan
    every = _steps(min_face / stage.scan.smallest, factor)
    steps = np.compress(every * stage.scan.smallest <= LARGEST_FACE * np.minimum(height, width), every)
    (x, columns), (y, rows) = (_cells(stage, side, steps, slack) for side in (width, height))
    return Pyramid(stage, x, y, steps, columns, rows)


@lru_cache(maxsize=128)
def pyramid(
    stage: Stage, height: int, width: int, min_face: float, factor: float, share: tuple[int, int] = (0, 1)
) -> Pyramid:
    """With a `share` of (i, n), only the ith of n parts that have about as many cells each."""
    whole = lay_out(stage, height, width, min_face, factor, 1e-6)
    pixels = sum(stage.pixels_across(it.columns) * stage.pixels_across(it.rows) for it in whole.levels)
    if pixels > MAX_PYRAMID_PIXELS:
        raise UsageError(
            f"a {width}x{height} image at min face {min_face:g} and factor {factor:g} makes a pyramid of "
            f"{pixels:,} pixels, and the limit is {MAX_PYRAMID_PIXELS:,}; raise the min face or lower the factor"
        )
    if share[1] == 1:
        return whole
    levels = list(_share_of(whole.levels, stage.stride, *share))
    return Pyramid(stage, *np.array(levels).reshape(-1, len(Level._fields)).T)


def _share_of(levels: list[Level], stride: int, index: int, count: int) -> Iterator[Level]:
    """The rows of all levels are laid end to end, and cut into `count` runs."""
    total, before = sum(level.columns * level.rows for level in levels), 0
    for level in levels:
        top, bottom = (
            min(max((total * cut // count - before) // level.columns, 0), level.rows) for cut in (index, index + 1)
        )
        before += level.columns * level.rows
        if top < bottom:
            yield level._replace(y=level.y + top * stride * level.step, rows=bottom - top)


@lru_cache(maxsize=16)
def _steps(first: float, factor: float) -> Tensor:
    steps = [first]
    while steps[-1] < _LONGEST_SIDE:
        steps.append(steps[-1] / factor)
    return np.array(steps)


def _cells(stage: Stage, side: Tensor, steps: Tensor, slack: float) -> tuple[Tensor, Tensor]:
    """Along one side of the image, for each level: where the first crop starts, and how many there are."""
    assert stage.scan
    pixels = side / steps
    centres = np.ceil(pixels / stage.stride - slack)
    if stage.scan.overhangs:
        return (stage.stride - stage.crop_size) // 2 * steps, centres
    spare = (pixels - stage.window) / stage.stride
    # Where no window fits, the face's centre may still be anywhere in the frame.
    counts: Tensor = np.where(spare > -slack, np.ceil(spare - slack) + 1, centres)
    return (side - stage.pixels_across(counts) * steps) / 2, counts
