"""The two resampling filters as ONNX nodes, with the results of `kernels.resample` and `kernels.octaves` unrounded.

Each takes a (1, 3, height, width) image of floats, and a gain for them. `cut` takes (N, 4) grids, each a corner and its
pixels' size as x and y, and gives (N, 3, rows, columns). N is at least 1. `level` does the same for one large grid.
"""

import numpy as np

from mtcnn.interop.onnx_graph import Value
from mtcnn.kernels.octaves import FINEST_STEP
from mtcnn.runtime.arrays import Tensor

HALVINGS = 12  # The last serves crops that are over 100,000 pixels wide.


def _centres(grids: Tensor, axis: int, count: Tensor) -> Tensor:
    return grids[:, axis, None] + (grids.graph.arange(count) + 0.5) * grids[:, axis + 2, None]


class AreaMeans:
    def __init__(self, planes: Value, gain: Tensor) -> None:
        self.size, self.gain = planes.shape[2:], gain
        self.image = planes[0].transpose(1, 2, 0).then("Pad", [0, 0, 0, 1, 1, 0])

    def cut(self, grids: Value, columns: Tensor, rows: Tensor) -> Value:
        """One by one, since a summed-area table of the whole image would need double precision."""
        reach = grids[:, 2:].clip(min=1) / 2
        ends = [self._ends(grids, reach, axis, count) for axis, count in enumerate((columns, rows))]

        def one(number: Value) -> list[Value]:
            (left, right, *across), (top, bottom, *down) = ([it[number] for it in parts] for parts in ends)
            region = self.image.then("Slice", grids.graph.vector(top, left), grids.graph.vector(bottom, right))
            sums = _sums_between(_sums_between(region, *down).transpose(1, 2, 0), *across)
            return [sums.transpose(1, 2, 0)[None]]

        (sums,) = grids.graph.joined(grids.shape[0], [grids.graph.zeros((0, 3, rows, columns))], one)
        return sums * (self.gain / (4 * reach[:, 0] * reach[:, 1]))[:, None, None, None]

    level = cut

    def _ends(self, grids: Value, reach: Value, axis: int, count: Tensor) -> list[Tensor]:
        """The pixels that each grid touches; then, within those, each sample's two ends in whole pixels and parts."""
        centres, half = _centres(grids, axis, count), reach[:, axis, None]
        ends = np.concatenate([(centres - half)[:, None], (centres + half)[:, None]], 1).clip(0, self.size[1 - axis])
        whole = ends.astype(int)
        first = whole[:, 0, 0]
        return [first, whole[:, 1, -1] + 1, whole - first[:, None, None], (ends - whole)[..., None, None]]


def _sums_between(lines: Value, whole: Value, parts: Value) -> Value:
    before = lines.then("CumSum", 0, exclusive=1)[whole] + parts * lines[whole]
    return before[1] - before[0]


class Octaves:
    """The image stays as it is, since copying it is slow. Its halvings lie in one column, each framed in black."""

    def __init__(self, planes: Value, gain: Tensor) -> None:
        octaves: list[Tensor] = [planes]
        halving = {"kernel_shape": [2, 2], "strides": [2, 2], "auto_pad": "SAME_UPPER", "count_include_pad": 1}
        for _ in range(HALVINGS):
            octaves.append(octaves[-1].then("AveragePool", **halving))
        self.planes, self.gain, self.scales = planes, gain, planes.graph.constant(0.5 ** np.arange(len(octaves)))
        heights, widths = ((side * self.scales).then("Ceil") for side in planes.shape[2:])
        tops: Tensor = np.concatenate([[0], (heights[1:] + 2).then("CumSum", 0, exclusive=1) + 1])
        lefts: Tensor = planes.graph.constant(np.sign(np.arange(len(octaves))))
        self.corners: Tensor = np.column_stack([lefts, tops])
        self.sizes: Tensor = np.column_stack([widths, heights])
        self.column: Tensor = np.concatenate([_framed(it, octaves[1].shape[3]) for it in octaves[1:]], 2)

    def _places(self, grids: Tensor) -> tuple[Tensor, Tensor]:
        """The grids within their octaves, and those octaves."""
        steps = grids[:, 2].clip(min=grids[:, 3])[:, None] * self.scales[1:]
        octaves = (steps >= FINEST_STEP).astype(int).then("ReduceSum", [1], keepdims=0)
        return grids * self.scales[octaves][:, None], octaves

    def cut(self, grids: Value, columns: int, rows: int) -> Tensor:
        grids, octaves = self._places(grids)
        near, is_whole = grids[:, :2] + self.corners[octaves], octaves < 1
        regions: Tensor = np.concatenate([near, near + grids[:, 2:] * [columns, rows]], 1)
        shape = {"output_width": columns, "output_height": rows, "sampling_ratio": 1}
        chosen = np.where(is_whole)[0], np.where(~is_whole)[0]
        parts: Tensor = [
            source.then("RoiAlign", regions[its], 0 * its, **shape)
            for source, its in zip((self.planes, self.column), chosen, strict=True)
        ]
        numbers = grids.graph.arange(grids.shape[0])
        samples = np.concatenate(parts)[numbers.then("ScatterElements", np.concatenate(chosen), numbers)]
        # RoiAlign repeats the image's edge, which must fade to black. Beyond a halving's frame lies another.
        across, down = (
            np.minimum(centres + 0.5, self.sizes[octaves][:, axis, None] + 0.5 - centres).clip(0, 1)
            for axis, centres in enumerate((_centres(grids, 0, columns), _centres(grids, 1, rows)))
        )
        across, down = (np.where(is_whole[:, None], it, np.ceil(it)) for it in (across, down))
        return samples * ((down * self.gain)[..., None] @ across[:, None])[:, None]

    def level(self, grid: Value, columns: Tensor, rows: Tensor) -> Tensor:
        """Blending whole rows is several times as fast as sampling single pixels."""
        grid, octaves = self._places(grid)
        corner, size = (table[octaves[0]].astype(int) for table in (self.corners, self.sizes))
        # One of the two parts is empty.
        parts: Tensor = [
            source.then("Slice", corner, corner + size * is_there.astype(int), [3, 2]).then("Flatten", axis=2)
            for source, is_there in ((self.planes, octaves < 1), (self.column, octaves > 0))
        ]
        octave: Tensor = np.concatenate(parts, 1).reshape(1, 3, size[1], size[0])
        lines = _blended(octave, _centres(grid, 1, rows)[0], size[1], self.gain)
        return _blended(lines, _centres(grid, 0, columns)[0], size[0], 1)


def _blended(planes: Value, centres: Value, side: Value, gain: Tensor) -> Value:
    """Rows that are interpolated at `centres`, as columns."""
    before = np.floor(centres - 0.5)
    share = centres - 0.5 - before
    first, second = (
        planes[:, :, at.clip(0, side - 1).astype(int)] * (gain * part * ((at >= 0) & (at < side)))[:, None]
        for at, part in ((before, 1 - share), (before + 1, share))
    )
    return (first + second).transpose(0, 1, 3, 2)


def _framed(planes: Tensor, width: Tensor) -> Tensor:
    """Widened to `width`, and with a black line around that."""
    return planes.then("Pad", planes.graph.vector(0, 0, 1, 1, 0, 0, 1, width - planes.shape[3] + 1))
