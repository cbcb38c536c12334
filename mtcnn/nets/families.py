"""The families of nets. Cropping, training, detection and export know nothing of one but these values."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from mtcnn.nets.layers import Layer, Scan, Stage
from mtcnn.nets.recipes import Cropping, Recipe, Schedule


class Family:
    """Three stages, and for each preset their three recipes."""

    def __init__(self, name: str, stages: Iterable[Stage], **presets: Iterable[Recipe]) -> None:
        self.name = name
        self.stages = {stage.name: replace(stage, family=name) for stage in stages}
        self.presets = {preset: dict(zip(self.stages, recipes, strict=True)) for preset, recipes in presets.items()}


_leaky, _of_2016 = partial(Layer, leaky=True), partial(Stage, from_octaves=False, overlap=0.7)

PAPER = Family(
    "paper",
    [
        _of_2016(
            "pnet",
            12,
            (_leaky("conv1", 10, 3, pool=2), _leaky("conv2", 16, 3), _leaky("conv3", 32, 3)),
            scan=Scan(0.709, smallest=12, overhangs=False, level_overlap=0.5),
            threshold=0.6,
            compares_windows=True,
            box_weight=0.08,
        ),
        _of_2016(
            "rnet",
            24,
            (
                _leaky("conv1", 28, 3, pool=3),
                _leaky("conv2", 48, 3, pool=3),
                _leaky("conv3", 64, 2),
                _leaky("dense", 128, 3),
            ),
            compares_windows=True,  # ONet then gets several tries at a face, worth 0.02 AP.
        ),
        _of_2016(
            "onet",
            48,
            (
                _leaky("conv1", 32, 3, pool=3),
                _leaky("conv2", 64, 3, pool=3),
                _leaky("conv3", 64, 3, pool=2),
                _leaky("conv4", 128, 2),
                _leaky("dense", 256, 3),
            ),
            of_smaller=True,
            box_weight=0.3,
            landmark_weight=0.15,
        ),
    ],
    quick=[
        Recipe(Cropping(4_000, 3, 18, 160, 2), Schedule(6_000_000, 8, 512, recall=0.79, lr=0.025)),
        Recipe(Cropping(4_000, 4, 5, 50, 2, 0.7, size_power=1.5), Schedule(1_500_000, 5, 256, recall=0.9, lr=0.02)),
        Recipe(Cropping(4_000, 4, 3.5, 15, 1, 0.5, size_power=2), Schedule(500_000, 4, 128, 0.87, tiny_label=0.6)),
    ],
    full=[
        Recipe(Cropping(13_000, 24, 12, 150, 3, scouted=True), Schedule(30_000_000, 30, 2048, recall=0.76, lr=0.025)),
        Recipe(Cropping(17_000, 24, 6, 60, 2, 0.7, size_power=1.5), Schedule(13_000_000, 20, 512, 0.9, lr=0.015)),
        Recipe(
            Cropping(26_000, 24, 4, 20, 1.2, 0.5, size_power=2),
            Schedule(8_000_000, 20, 256, recall=0.89, lr=0.008, weight_decay=0.04, tiny_label=0.6),
        ),
    ],
)


def _convolutions(*shapes: tuple[int, int, int]) -> tuple[Layer, ...]:
    """From channels, kernel and stride."""
    return tuple(Layer(f"conv{number}", *shape) for number, shape in enumerate(shapes, 1))


FAST = Family(
    "fast",
    [
        Stage(
            "pnet",
            24,
            _convolutions((16, 4, 2), (16, 3, 2), (32, 3, 1), (32, 3, 1)),
            context=1.7,
            scan=Scan(0.5, smallest=10),
            threshold=0.6,
            overlap=0.4,
            favour=0.5,
            brightens=True,
            box_weight=0.15,
        ),
        Stage(
            "rnet",
            32,
            _convolutions((16, 4, 2), (32, 3, 2), (48, 3, 1), (64, 3, 1), (128, 3, 1)),
            context=1.8,
            overlap=0.6,
            favour=0.5,
        ),
        Stage(
            "onet",
            48,
            _convolutions((16, 4, 2), (32, 3, 2), (48, 3, 1), (64, 3, 1), (96, 3, 2), (128, 3, 1), (128, 1, 1)),
            context=1.8,
            overlap=0.45,
            carry=0.25,
            favour=0.5,
            wariness=0.8,
            looks_twice=True,
            company=0.35,
            box_weight=0.6,
            landmark_weight=0.15,
        ),
    ],
    quick=[
        Recipe(
            Cropping(4_000, 3, 12, 120, 2, 0.6, by_centre=True, most_claim=2, altered=0.5),
            Schedule(4_000_000, 8, 512, recall=0.92, lr=0.02),
        ),
        Recipe(
            Cropping(4_000, 4, 5, 50, 2, 0.7, most_claim=2, altered=0.5),
            Schedule(1_500_000, 5, 256, recall=0.95, lr=0.02, rates_own_box=True),
        ),
        Recipe(
            Cropping(4_000, 4, 4.5, 18, 1, 0.5, size_power=1.3, most_claim=2.5, altered=0.4),
            Schedule(1_300_000, 4, 192, recall=0.8, hardest=1, rates_own_box=True),
        ),
    ],
    full=[
        Recipe(
            Cropping(13_000, 24, 8, 70, 2, 0.6, scouted=True, most_claim=2, by_centre=True, unusual=0.1),
            Schedule(18_000_000, 30, 1024, recall=0.93, lr=0.02, harsh=0.2),
        ),
        Recipe(
            Cropping(21_000, 24, 5, 35, 1.6, 0.7, most_claim=2, unusual=0.1),
            Schedule(9_000_000, 20, 512, recall=0.95, lr=0.015, rates_own_box=True, harsh=0.2),
        ),
        Recipe(
            Cropping(34_000, 24, 4, 18, 1, 0.5, size_power=1.2, most_claim=2.5, unusual=0.1),
            Schedule(
                18_000_000, 20, 512, recall=0.8, lr=0.008, weight_decay=0.04, hardest=1, rates_own_box=True, harsh=0.2
            ),
        ),
    ],
    tuning=[
        Recipe(
            Cropping(900, 6, 16, 50, 2, 0.6, by_centre=True, held_out=50),
            Schedule(200_000, 3, 256, recall=0.95, lr=0.02, weight_decay=0, stays_close=True),
        ),
        Recipe(
            Cropping(900, 6, 8, 20, 1.5, 0.7, held_out=50),
            Schedule(80_000, 3, 128, recall=0.97, lr=0.01, weight_decay=0, rates_own_box=True, stays_close=True),
        ),
        Recipe(
            Cropping(900, 8, 6, 8, 1, 0.5, held_out=50),
            Schedule(70_000, 3, 128, recall=0.95, lr=0.01, weight_decay=0, rates_own_box=True, stays_close=True),
        ),
    ],
)

FAMILIES = {family.name: family for family in (FAST, PAPER)}
DEFAULT_FAMILY = FAST.name
