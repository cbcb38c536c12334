"""The work for one visit to one image. It depends on nothing but its arguments, so it can run anywhere."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mtcnn.crops.sampling import choose_windows
from mtcnn.crops.views import random_view
from mtcnn.datasets.dataset import Photo
from mtcnn.detection.cascade import Settings, run_cascade, scan_windows
from mtcnn.detection.cpu import CpuBackend
from mtcnn.detection.cutting import Picture
from mtcnn.detection.plans import PackedNet
from mtcnn.geometry import boxes
from mtcnn.imaging.images import UnreadableImageError, read_image
from mtcnn.nets.layers import Stage
from mtcnn.nets.recipes import Cropping
from mtcnn.nets.weights import Net
from mtcnn.runtime.arrays import Array

# Mining scans the whole image with a min face from the first range, and a ninth of it with one from the second.
WHOLE_MIN_FACE, PATCH_MIN_FACE = (20, 34), (9, 16)
MINING_PROPOSALS = 700
# Mining is more lenient than detection, so that the next net also knows what lower thresholds let through.
MINING_THRESHOLD_SHARE = (0.94, 0.5)


class Visit(NamedTuple):
    photo: Photo
    number: int
    view: int
    held_out: bool


class Crops(NamedTuple):
    pixels: Array
    targets: Array
    mined: int
    image_pixels: int


class Miner:
    """Finds the windows that some nets pass on. For PNet's own crops, they are those that an earlier PNet fires on."""

    def __init__(self, nets: list[Net], for_pnet: bool, min_face: float | None = None) -> None:
        """`min_face` is the data's own, if that is lower than usual."""
        self.scale = min_face / WHOLE_MIN_FACE[0] if min_face else 1
        self.nets, self.for_pnet = [PackedNet(net) for net in nets], for_pnet
        shares = (MINING_THRESHOLD_SHARE[0] / 2,) if for_pnet else MINING_THRESHOLD_SHARE
        thresholds = tuple(net.threshold * share for net, share in zip(nets, shares, strict=False))
        self.settings = replace(Settings.stored_with(nets), thresholds=thresholds, max_proposals=MINING_PROPOSALS)

    def windows(self, picture: Picture, rng: np.random.Generator) -> Array:
        """In a random order that favours high scores. A new pyramid on each visit brings new mistakes."""
        (windows, logits), image = self._candidates(picture, rng.uniform(*WHOLE_MIN_FACE)), picture.image
        # A net that meets tiny faces but no tiny background learns that anything blurred is a face.
        height, width = (-(-side // 3) for side in image.shape[:2])
        top, left = rng.integers(len(image) - height + 1), rng.integers(image.shape[1] - width + 1)
        tiny, tiny_logits = self._candidates(
            Picture(image[top : top + height, left : left + width]), rng.uniform(*PATCH_MIN_FACE)
        )
        windows, logits = np.vstack([windows, tiny + np.array([left, top, left, top])]), np.r_[logits, tiny_logits]
        return windows[np.argsort(-logits - 1.5 * rng.gumbel(size=len(logits)))[:MINING_PROPOSALS]]

    def _candidates(self, picture: Picture, min_face: float) -> tuple[Array, Array]:
        backend, settings = (
            CpuBackend(self.nets, picture),
            replace(self.settings, min_face=max(min_face * self.scale, 4)),
        )
        if self.for_pnet:
            windows, outputs, *_ = scan_windows(backend, settings)
            return windows, outputs[:, 0]
        *_, found = run_cascade(backend, settings)
        return boxes.square(found.boxes), found.logits


@dataclass(frozen=True)
class Cutter:
    stage: Stage
    recipe: Cropping
    seed: int
    miner: Miner | None

    def __call__(self, visit: Visit) -> Crops | UnreadableImageError:
        rng = np.random.default_rng([self.seed, self.stage.crop_size, visit.number, visit.view])
        try:
            height, width = (image := read_image(visit.photo.path)).shape[:2]
            photo = visit.photo.fitted().framed(width, height)
        except UnreadableImageError as error:
            return error
        detail = boxes.long_sides(photo.boxes)
        if visit.view or (self.recipe.altered and not visit.held_out and rng.random() < self.recipe.altered):
            image, photo, detail = random_view(image, photo, self.recipe, rng)
        picture, size = Picture(image), (image.shape[1], image.shape[0])
        mined = self.miner.windows(picture, rng) if self.miner and photo.boxed else np.empty((0, 4))
        windows, targets = choose_windows(photo, detail, size, mined, self.stage, self.recipe, rng)
        return Crops(picture.crops(windows, self.stage), targets, len(mined), width * height)
