"""Roughly how long each step takes on a CPU, for the progress bar."""

import math

from mtcnn.crops.building import expected_crops, plan_visits
from mtcnn.crops.sizes import Sizes
from mtcnn.datasets.dataset import Photo
from mtcnn.nets.layers import STAGE_NAMES, Stage
from mtcnn.pipeline.workfolder import RunSettings

# In microseconds.
VISIT, PER_PIXEL, PER_CROP = 3000, 0.009, 10
SAMPLE, PER_MULTIPLICATION = 12, 1 / 32_000


def step_costs(settings: RunSettings, photos: list[Photo], sizes: Sizes, scored_images: int) -> dict[str, float]:
    costs, visit = {}, VISIT + PER_PIXEL * sizes.pixels
    for name in STAGE_NAMES:
        recipe = settings.recipe(name)
        visits = plan_visits(photos, recipe.cropping, 0)
        crops = expected_crops(visits, sizes.fit(recipe.cropping))
        samples = min(recipe.schedule.samples, recipe.schedule.max_epochs * crops)
        costs[f"prepare {name}"] = len(visits) * visit + crops * PER_CROP
        costs[f"train {name}"] = samples * (SAMPLE + PER_MULTIPLICATION * _multiplications(settings.stage(name)))
    return costs | {"score": scored_images * visit}


def _multiplications(stage: Stage) -> int:
    shapes = stage.shapes(landmarks=False)
    return sum(
        layer.convolved_side(side) ** 2 * math.prod(shapes[f"{layer.name}.weight"])
        for layer, side in zip(stage.layers, stage.sides(stage.crop_size), strict=False)
    )
