"""Awkward pictures at default settings, beside YuNet: altered portraits, turned faces and enlarged photographs."""

import json
from argparse import Namespace
from pathlib import Path

import numpy as np
from common import YUNET_SCORE, main, show, time_ours, time_peer
from PIL import Image, ImageDraw

from mtcnn import Detections, Detector
from mtcnn.datasets.loading import load_dataset
from mtcnn.geometry.boxes import centres, clip_to, long_sides, sizes
from mtcnn.geometry.nearest import nearest

PORTRAITS, PORTRAIT_FACE, SAME_FACE = 100, 120, 0.4
SURE, WRONG_LANDMARKS = 0.9, 0.3  # a score, and a mean error as a share of the eyes' distance
ENLARGED_PIXELS = 12e6


def _both(args: Namespace, pictures: list[Image.Image]) -> dict[str, list[Detections]]:
    paths = [args.scratch / f"{number}.bmp" for number in range(len(pictures))]
    for picture, path in zip(pictures, paths, strict=True):
        picture.save(path)
    time_ours(args, Detector(args.weights), paths)
    time_peer(args, "yunet", paths, "--min-face", 10, "--min-score", YUNET_SCORE)
    return {"ours": _read(args.scratch / "ours.jsonl"), "yunet": _read(args.scratch / "peer.jsonl")}


def _read(path: Path) -> list[Detections]:
    return [Detections.from_json(json.loads(line)["faces"]) for line in path.read_text().splitlines()]


def _exposed(gain: float):
    def alter(picture, box):
        noise = np.random.default_rng(0).normal(0, 1.5 * (gain < 1), (picture.height, picture.width, 3))
        return Image.fromarray(np.rint(np.asarray(picture, float) * gain + noise).clip(0, 255).astype(np.uint8)), box

    return alter


def _masked(picture, box):
    picture, (width, height) = picture.copy(), sizes(box)
    cloth = box + np.array([0.05 * width, 0.55 * height, -0.05 * width, 0])
    ImageDraw.Draw(picture).rounded_rectangle(cloth.tolist(), 0.2 * width, (160, 200, 230))
    return picture, box


def _turned(degrees: float):
    def alter(picture, box):
        sine, middle = np.sin(np.radians(degrees)) ** 2, centres(box)
        half = np.sqrt((1 - sine) * sizes(box) ** 2 + sine * sizes(box)[::-1] ** 2) / 2
        return picture.rotate(degrees, Image.BILINEAR, center=middle.tolist()), np.r_[middle - half, middle + half]

    return alter


def _framed(share: tuple[float, float, float, float], width: int):
    """The frame's edges are given as shares of the face's box."""

    def alter(picture, box):
        frame = np.rint(np.tile(box[:2], 2) + np.tile(sizes(box), 2) * share)
        scale = width / sizes(frame)[0]
        framed = picture.crop(frame.tolist()).resize((width, round(scale * sizes(frame)[1])))
        return framed, (box - np.tile(frame[:2], 2)) * scale

    return alter


ALTERATIONS = {
    "red and blue swapped": lambda picture, box: (Image.merge("RGB", picture.split()[::-1]), box),
    "masked": _masked,
    "an eighth of the light": _exposed(1 / 8),
    "a sixteenth of the light": _exposed(1 / 16),
    "three times the light": _exposed(3),
    "turned by 60 degrees": _turned(60),
    "turned by 90 degrees": _turned(90),
    "wider than the frame": _framed((0.1, 0, 0.9, 1.05), 400),
    "a thumbnail of 48 pixels": _framed((-0.1, 0.1, 1.1, 1), 48),
    "cut by the border": _framed((0.4, -0.2, 1.6, 1.2), 200),
}


def portraits(args: Namespace) -> None:
    """The share of FDDB's large, single faces that is found after each alteration."""
    photos = load_dataset(args.data / "fddb", split="val").photos
    photos = [it for it in photos if len(it.boxes) == 1 and long_sides(it.boxes)[0] >= PORTRAIT_FACE][:PORTRAITS]
    for name, alter in ALTERATIONS.items():
        altered = [alter(Image.open(it.path).convert("RGB"), it.boxes[0]) for it in photos]
        shares = {}
        for who, results in _both(args, [picture for picture, _ in altered]).items():
            overlaps = [
                nearest(clip_to(box[None], *picture.size), clip_to(faces.boxes, *picture.size)).overlap[0]
                for (picture, box), faces in zip(altered, results, strict=True)
            ]
            shares[who] = np.mean(np.array(overlaps) >= SAME_FACE)
        show(name, shares["ours"] >= shares["yunet"] - 0.02, **shares)


def turned(args: Namespace) -> None:
    """The share of AFLW's faces that are found, and the share that get a sure score with wrong landmarks."""
    photos = load_dataset(args.data / "mtfl", split="val").photos[::3]
    pictures, truths = [Image.open(it.path).convert("RGB") for it in photos], [it.landmarks[0] for it in photos]
    for degrees in (90, 180):
        truths = [it[:, ::-1] * (1, -1) + (0, picture.width) for it, picture in zip(truths, pictures, strict=True)]
        pictures = [picture.transpose(Image.ROTATE_90) for picture in pictures]
        for who, results in _both(args, pictures).items():
            found = misleading = 0
            for truth, faces in zip(truths, results, strict=True):
                faces = faces[((faces.boxes[:, :2] <= truth[2]) & (truth[2] <= faces.boxes[:, 2:])).all(axis=1)]
                if len(faces):
                    error = np.linalg.norm(faces.landmarks[0] - truth, axis=1).mean()
                    found += 1
                    misleading += faces.scores[0] >= SURE and error > WRONG_LANDMARKS * np.linalg.norm(
                        truth[0] - truth[1]
                    )
            show(f"turned by {degrees}, {who}", found=found / len(photos), sure_and_wrong=misleading / len(photos))


def enlarged(args: Namespace) -> None:
    detector, false, found = Detector(args.weights), np.zeros(2, int), np.zeros(2, int)
    for photo in load_dataset(args.wider, split="val").photos:
        picture = Image.open(photo.path)
        for column, scale in enumerate((1, (ENLARGED_PIXELS / picture.width / picture.height) ** 0.5)):
            faces = detector.detect(picture.resize([round(scale * side) for side in picture.size]))
            is_real = nearest(faces.boxes / scale, photo.boxes).overlap >= 0.5
            false[column] += np.count_nonzero(~is_real)
            found[column] += np.count_nonzero(is_real)
    show("dev split, then at 12 megapixels", false[1] <= 2 * false[0], false=false, real=found)


if __name__ == "__main__":
    main(__doc__, {part.__name__: part for part in (portraits, turned, enlarged)})
