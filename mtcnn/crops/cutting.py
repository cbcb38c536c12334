"""The work for one visit to one image. It depends on nothing but its arguments, so it can run anywhere."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mtcnn import boxes
from mtcnn.arrays import Array
from mtcnn.crops.sampling import choose_windows
from mtcnn.crops.views import random_view
from mtcnn.datasets.dataset import Photo
from mtcnn.detection.cascade import Settings, run_cascade
from mtcnn.detection.cpu import CpuBackend, PackedNet, cut_crops
from mtcnn.images import UnreadableImageError, read_image
from mtcnn.recipes import Cropping
from mtcnn.weights import Net

MINING_MIN_FACE = 20
MINING_PROPOSALS = 1500
# Mining is more lenient than detection, so that the next net also knows what lower thresholds let through.
MINING_THRESHOLD_SHARE = (0.9, 0.3)


class Visit(NamedTuple):
    photo: Photo
    number: int
    view: int
    held_out: bool


class Crops(NamedTuple):
    pixels: Array
    targets: Array
    mined: int = 0


@dataclass(frozen=True)
class Miner:
    nets: list[PackedNet]
    thresholds: tuple[float, ...]

    @classmethod
    def of(cls, nets: list[Net]) -> "Miner":
        thresholds = tuple(net.threshold * share for net, share in zip(nets, MINING_THRESHOLD_SHARE, strict=False))
        return cls([PackedNet(net) for net in nets], thresholds)

    def windows(self, image: Array, rng: np.random.Generator) -> Array:
        """The next net's input windows, in a random order that favours high scores."""
        # A new pyramid on each visit brings new mistakes.
        settings = Settings(
            MINING_MIN_FACE * rng.uniform(0.9, 1.3), 0.709, self.thresholds, max_proposals=MINING_PROPOSALS
        )
        *_, found = run_cascade(CpuBackend(self.nets, image, threads=1), settings)
        return np.asarray(
            boxes.square(found.boxes)[np.argsort(-found.logits - 1.5 * rng.gumbel(size=len(found.logits)))]
        )


@dataclass(frozen=True)
class Cutter:
    crop_size: int
    recipe: Cropping
    seed: int
    miner: Miner | None

    def __call__(self, visit: Visit) -> Crops | UnreadableImageError:
        rng = np.random.default_rng([self.seed, self.crop_size, visit.number, visit.view])
        photo, detail = visit.photo, boxes.long_sides(visit.photo.boxes)
        try:
            image = read_image(photo.path)
        except UnreadableImageError as error:
            return error
        if visit.view:
            image, photo, detail = random_view(image, photo, rng)
        mined = self.miner.windows(image, rng) if self.miner and photo.boxed else np.empty((0, 4))
        windows, targets = choose_windows(photo, detail, (image.shape[1], image.shape[0]), mined, self.recipe, rng)
        return Crops(cut_crops(image, windows, self.crop_size), targets, len(mined))
