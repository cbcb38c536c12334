"""What a net is made of, and its place in the cascade. A weights file carries all of it."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from mtcnn.runtime.errors import MtcnnError

STAGE_NAMES = ("pnet", "rnet", "onet")
PIXEL_MEAN, PIXEL_SCALE = 127.5, 128.0
POOL_STRIDE = 2
# Large windows are few, so they can afford more mistakes. A window of the middle size, in pixels, gains nothing.
FAVOURED = (14, 28, 112)
# In an image of more pixels than this, a window is favoured by the size that it would have in one of this many.
USUAL_PIXELS = 1_000_000
# A large image has more chances of a false face. Windows under the least side, in pixels, count as that large.
MANY_WINDOWS, LEAST_COUNTED_SIDE = 2500, 20
MAX_CROP_SIZE, MAX_CHANNELS = 128, 4096
# Columns of a net's output: the face logit, four corner offsets, then five (x, y) landmarks where it has them.
SCORE, BOX, LANDMARKS = slice(0, 1), slice(1, 5), slice(5, 15)


def _check(value: Any, **ranges: tuple[float, float]) -> None:
    """The kernels trust these tables, and a table may come from a file."""
    for field in fields(value):
        found, (low, high) = getattr(value, field.name), ranges.get(field.name, (0, 1))
        kinds = {int: (int,), float: (int, float), bool: (bool,), str: (str,)}.get(field.type)  # type: ignore[arg-type]
        if kinds and (type(found) not in kinds or not (field.type is str or low <= found <= high)):
            raise MtcnnError(f"a {type(value).__name__.lower()}'s {field.name} cannot be {found!r}")


@dataclass(frozen=True)
class Layer:
    """A convolution without padding, then ReLU or, if `leaky`, PReLU, and perhaps a max pool that rounds up.

    A dense layer is a convolution whose kernel covers its whole input.
    """

    name: str
    channels: int
    kernel: int
    stride: int = 1
    leaky: bool = False
    pool: int = 0
    # Pooling first is cheaper, and the same function while no slope of this layer is negative.
    pool_first: bool = True

    def __post_init__(self) -> None:
        _check(self, channels=(1, MAX_CHANNELS), kernel=(1, MAX_CROP_SIZE), stride=(1, 8), pool=(0, 3))
        if self.pool == 1:
            raise MtcnnError("a layer's pool is 2 or 3 pixels wide")

    def convolved_side(self, side: int) -> int:
        return (side - self.kernel) // self.stride + 1

    def output_side(self, side: int) -> int:
        side = self.convolved_side(side)
        return -((self.pool - side) // POOL_STRIDE) + 1 if self.pool else side


@dataclass(frozen=True)
class Scan:
    """How the first net searches a pyramid."""

    factor: float
    smallest: float  # how many of the largest level's pixels a face of the least size spans
    min_face: float = 20
    # Windows either just cover the image, centred on it, or their centres tile it and they overhang its border.
    overhangs: bool = True
    level_overlap: float = 1  # for an NMS within each level, which 1 turns off

    def __post_init__(self) -> None:
        _check(self, factor=(0.1, 0.95), smallest=(4, MAX_CROP_SIZE), min_face=(4, 100_000))


@dataclass(frozen=True)
class Stage:
    """A window is the square in which a face is sought, and boxes and landmarks are relative to it.

    The net sees a crop: the window, grown by `context`.
    """

    name: str
    crop_size: int
    layers: tuple[Layer, ...]
    context: float = 1
    scan: Scan | None = None
    # Crops are either bilinear samples of the image's nearest halving, or exact area means of the image itself.
    from_octaves: bool = True
    threshold: float = 0.7  # The customary one, to which trained nets are calibrated.
    # NMS after this net compares the moved boxes or the windows, over their union or over the smaller one.
    overlap: float = 0.5
    compares_windows: bool = False
    of_smaller: bool = False
    carry: float = 0  # the share of the score's logit that is the previous net's
    favour: float = 0  # what the logit gains for each doubling of the window, within FAVOURED
    wariness: float = 0  # what it loses for each doubling of the windows of that size in the image, beyond MANY_WINDOWS
    # The last net may look again, in a mirror, at the boxes that it found. The first may want dim images brightened.
    looks_twice: bool = False
    brightens: bool = False
    company: float = 0  # what a doubtful logit gains after a second look, for each doubling of the like faces nearby
    box_weight: float = 0.2
    landmark_weight: float = 0
    family: str = ""

    def __post_init__(self) -> None:
        _check(
            self,
            crop_size=(1, MAX_CROP_SIZE),
            context=(1, 4),
            favour=(0, 4),
            wariness=(0, 4),
            box_weight=(0, 100),
            landmark_weight=(0, 100),
        )
        if self.name not in STAGE_NAMES or bool(self.scan) == bool(self.mined_by):
            raise MtcnnError(f"the stages are {', '.join(STAGE_NAMES)}, and the first alone has a scan")
        if self.looks_twice and self.name != STAGE_NAMES[-1]:
            raise MtcnnError("only the last stage can look twice")
        if self.company and not self.looks_twice:
            raise MtcnnError("only a stage that looks twice can weigh company")
        for windows in (1, 2, 3) if self.scan else (1,):
            sides = self.sides(self.pixels_across(windows))
            if not self.layers or min(sides) < 1 or sides[-1] != windows:
                raise MtcnnError(f"the layers of {self.name} do not reduce a crop of {self.crop_size} pixels to one")

    @classmethod
    def from_json(cls, table: dict[str, Any]) -> Stage:
        """The inverse of `dataclasses.asdict`."""
        layers, scan = tuple(Layer(**layer) for layer in table["layers"]), table["scan"]
        parts: dict[str, Any] = {"layers": layers, "scan": Scan(**scan) if scan else None}
        return cls(**table | parts)

    @property
    def mined_by(self) -> tuple[str, ...]:
        return STAGE_NAMES[: STAGE_NAMES.index(self.name)]

    @property
    def window(self) -> float:
        """Its side, in pixels of the crop."""
        return self.crop_size / self.context

    @cached_property
    def stride(self) -> int:
        """The pixels from one window of a scan to the next."""
        return math.prod(layer.stride * (POOL_STRIDE if layer.pool else 1) for layer in self.layers)

    @property
    def suits_8_bits(self) -> bool:
        """Bytes hold no negative activations, and area means are not whole numbers."""
        return self.from_octaves and not any(layer.leaky or layer.pool for layer in self.layers)

    def pixels_across(self, windows: int) -> int:
        return self.stride * (windows - 1) + self.crop_size

    def sides(self, side: int) -> list[int]:
        """Of each layer's input, and then of the head's."""
        sides = [side]
        for layer in self.layers:
            sides.append(layer.output_side(sides[-1]))
        return sides

    def shapes(self, landmarks: bool) -> dict[str, tuple[int, ...]]:
        """Every parameter's shape, in order. Kernels are (out, in, y, x)."""
        shapes: dict[str, tuple[int, ...]] = {}
        inputs = 3
        for layer in self.layers:
            shapes[f"{layer.name}.weight"] = (layer.channels, inputs, layer.kernel, layer.kernel)
            shapes |= {f"{layer.name}.{part}": (layer.channels,) for part in ("bias", "slope")[: 1 + layer.leaky]}
            inputs = layer.channels
        outputs = LANDMARKS.stop if landmarks else BOX.stop
        return shapes | {"head.weight": (outputs, inputs, 1, 1), "head.bias": (outputs,)}
