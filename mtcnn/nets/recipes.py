"""What a preset says of each stage: how many crops it cuts, and how long its net trains."""

from dataclasses import dataclass

PRESET_NAMES = ("quick", "full")
TUNING = "tuning"  # the recipes that stand in for quick when there are starting weights, if the family has them
FINE_TUNING_LR_SHARE = 0.3


@dataclass(frozen=True)
class Cropping:
    # A visit is one look at one image; every look after the first is rotated, rescaled and degraded anew.
    visits: int
    max_views: int
    positives_per_face: float
    negatives_per_image: int
    negatives_per_positive: float
    parts_per_positive: float = 1
    min_face: float = 10
    # PNet has no earlier net, so a quick one is trained just to find its hard negatives.
    scouted: bool = False
    # A small face's claim on crops goes with this power of its size. A higher one makes the net warier of blurs.
    size_power: float = 1
    most_claim: float = 1.5
    full_size: float = 36  # of a face whose claim is 1
    # A coarse scan has no window that overlaps each face well, so its windows are judged by their centre and size.
    by_centre: bool = False
    altered: float = 0  # the share of first looks that are altered too
    unusual: float = 0  # the share of altered images that are rotated far, and of those that are enlarged far
    held_out: int = 0  # how many images to validate on, where the usual share would be fewer


@dataclass(frozen=True)
class Schedule:
    """Training ends at `samples` or after `max_epochs`, whichever comes first."""

    samples: int
    max_epochs: int
    batch_size: int
    # The share of held-out faces that the finished net passes at its threshold.
    recall: float
    lr: float = 0.01
    weight_decay: float = 0.02
    hardest: float = 0.7
    # The label of the smallest faces. A blur of 10 pixels is never surely a face, so it should not outrank sharp ones.
    tiny_label: float = 1
    # Whether a face's label follows the overlap of the box that the net returns, so that better boxes score higher.
    rates_own_box: bool = False
    harsh: float = 0  # the share of samples with extreme exposure or colour, or with much of the face hidden
    stays_close: bool = False  # to the starting net, by keeping only as much of the change as pays


@dataclass(frozen=True)
class Recipe:
    cropping: Cropping
    schedule: Schedule
