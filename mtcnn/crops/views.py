"""Another look at a photograph: turned, rescaled and degraded, with its annotations moved to match."""

from dataclasses import replace

import cv2
import numpy as np

from mtcnn.datasets.dataset import Photo
from mtcnn.geometry import boxes
from mtcnn.geometry.warping import warp
from mtcnn.nets.recipes import Cropping
from mtcnn.runtime.arrays import Array

MAX_VIEW_PIXELS, MAX_VIEW_SIDE = 700_000, 8000
TURN_DEGREES, FAR_TURN_DEGREES = 12, 65
FACE_RANGE = (20, 90)
FAR_ENLARGEMENT = (2, 5)


def random_view(image: Array, photo: Photo, recipe: Cropping, rng: np.random.Generator) -> tuple[Array, Photo, Array]:
    """The new image and annotations, and how many of the photograph's own pixels each face still spans."""
    size = np.array(image.shape[1::-1], float)
    sides = boxes.long_sides(photo.boxes)
    # Small faces are enlarged and large ones reduced, so that every face is met at several sharpnesses.
    typical = np.median(sides) if len(sides) else 40
    wanted = np.array(FACE_RANGE) * recipe.full_size / Cropping.full_size
    scale = np.exp(rng.uniform(*np.log(np.clip(wanted / typical, [0.3, 1.0], [1.0, 2.0]))))
    if recipe.unusual and rng.random() < recipe.unusual:  # A large photograph is soft, and its blurs are not faces.
        scale = rng.uniform(*FAR_ENLARGEMENT)
    before = 0.5 if scale < 0.6 and size.min() > 2 else 1  # The bilinear warp alone would skip pixels.
    if before < 1:
        image = cv2.resize(image, None, fx=before, fy=before, interpolation=cv2.INTER_AREA)
    canvas = size * scale * min(1, (MAX_VIEW_PIXELS / (size * scale).prod()) ** 0.5)
    canvas = canvas.clip(1, MAX_VIEW_SIDE).astype(int)
    focus = boxes.centres(photo.boxes)[rng.integers(len(sides))] if len(sides) else rng.uniform(0, size)
    focus = np.clip(focus, canvas / scale / 2, np.maximum(size - canvas / scale / 2, canvas / scale / 2))
    degrees = FAR_TURN_DEGREES if recipe.unusual and rng.random() < recipe.unusual else TURN_DEGREES
    angle, stretch = np.radians(rng.normal(0, degrees)), scale * np.exp(rng.normal(0, 0.05, 2))
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * stretch
    shift = canvas / 2 - linear @ focus
    # OpenCV puts a pixel's centre, not its corner, at whole coordinates.
    matrix = np.c_[linear / before, shift + (linear / before).sum(axis=1) / 2 - 0.5]
    view = _degrade(warp(image, matrix, *canvas), rng, scale * typical)
    # A face is about an ellipse, so its box grows less under rotation than the box's own corners would have it.
    centres = boxes.centres(photo.boxes) @ linear.T + shift
    half = np.sqrt(boxes.sizes(photo.boxes) ** 2 @ (linear**2).T) / 2
    moved = np.hstack([centres - half, centres + half]).astype(np.float32)
    visible = boxes.areas(boxes.clip_to(moved, *canvas)) / boxes.areas(moved).clip(min=1e-6)
    landmarks = (photo.landmarks @ linear.T + shift).astype(np.float32)
    seen = visible > 0
    changed = replace(
        photo, boxes=moved[seen], landmarks=landmarks[seen], ignored=(photo.ignored | (visible < 0.6))[seen]
    )
    return view, changed, sides[seen] * min(scale, 1)


def _degrade(image: Array, rng: np.random.Generator, face_size: float) -> Array:
    """Blur, noise or compression, only where the faces are large enough to bear it."""
    choice = rng.random()
    if face_size < 24 or choice > 0.45:
        return image
    if choice < 0.2:
        return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, min(face_size / 28, 3)), sigmaY=rng.uniform(0.5, 1.2))
    if choice < 0.3:
        tile = rng.normal(0, rng.uniform(3, 12), (97, 89, 3)).astype(np.int8)
        noise = np.tile(tile, (len(image) // 97 + 1, image.shape[1] // 89 + 1, 1))[: len(image), : image.shape[1]]
        return cv2.add(image, noise, dtype=cv2.CV_8U)
    encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(15, 60))])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
