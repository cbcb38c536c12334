"""`mtcnn check`: what a data set or a crop store holds, in figures and as a contact sheet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mtcnn.crops.store import SPLITS, CropStore
from mtcnn.crops.targets import CLASS, CLASSES, FACE_SIZE, NEGATIVE
from mtcnn.datasets.dataset import SIZE_BANDS, Dataset, Photo, size_band
from mtcnn.datasets.layouts import NO_FACES
from mtcnn.detection.cutting import cut_crops
from mtcnn.detection.detector import Detector
from mtcnn.evaluation.agreement import compare_labels
from mtcnn.evaluation.pictures import COLUMNS, TILE, face_tile
from mtcnn.geometry import boxes
from mtcnn.geometry.detections import Detections
from mtcnn.imaging.drawing import draw_faces
from mtcnn.imaging.images import UnreadableImageError, read_image
from mtcnn.imaging.sheets import contact_sheet
from mtcnn.nets.layers import BOX, LANDMARKS
from mtcnn.nets.recipes import Cropping
from mtcnn.runtime.arrays import Array
from mtcnn.runtime.parallel import thread_map, usable_cores
from mtcnn.runtime.progress import progress_bar
from mtcnn.runtime.terminal import counted

SHEET_FACES, SHOWN_PROBLEMS = 6 * COLUMNS, 50
HARMLESS_REPEATS = 0.001  # Even WIDER gives a box twice.


def _by_size(sides: Array) -> dict[str, int]:
    return dict(zip(SIZE_BANDS, np.bincount(size_band(sides), minlength=len(SIZE_BANDS)).tolist(), strict=True))


def _as_trained(photo: Photo) -> Photo | str:
    try:
        height, width = read_image(photo.path).shape[:2]
        return photo.fitted().framed(width, height)
    except UnreadableImageError as error:
        return str(error)


def _repeated_boxes(photo: Photo) -> int:
    faces = photo.boxes[~photo.ignored].tolist()
    return len(faces) - len(set(map(tuple, faces)))


def _problems_of(dataset: Dataset) -> Iterator[str]:
    """What spoils a data set whose every file can be read."""
    images = len(dataset.photos)
    if dataset.format != NO_FACES and all(photo.ignored.all() for photo in dataset.photos):
        reasons = "; ".join(f"{count:,} dropped: {reason}" for reason, count in dataset.dropped.items())
        yield f"{dataset.source}: no face is left in its {counted(images, 'image')} ({reasons or 'none is labelled'})"
    if dataset.unlabelled > images / 2:
        yield (
            f"{dataset.source}: {dataset.unlabelled:,} of its {images:,} images have no label file, so their faces "
            "are taught as background; label them, or give those without faces an empty file"
        )
    repeated = {photo.path: count for photo in dataset.photos if (count := _repeated_boxes(photo))}
    if sum(repeated.values()) > HARMLESS_REPEATS * sum(len(photo.boxes) for photo in dataset.photos):
        yield (
            f"{dataset.source}: {sum(repeated.values()):,} boxes are given twice, in {counted(len(repeated), 'image')} "
            f"such as {next(iter(repeated))}; remove the copies"
        )


def inspect_datasets(datasets: list[Dataset]) -> tuple[dict[str, Any], Array]:
    listed, checked = [photo for dataset in datasets for photo in dataset.photos], []
    with progress_bar(len(listed), "check", "image", delay=1) as bar:
        for outcome in thread_map(_as_trained, listed, usable_cores()):
            checked.append(outcome)
            bar.update()
    photos = [photo for photo in checked if isinstance(photo, Photo)]
    valid = ~np.concatenate([photo.ignored for photo in listed])
    usable = ~np.concatenate([np.empty(0, bool), *(photo.ignored for photo in photos)])
    corners = np.concatenate([np.empty((0, 4)), *(photo.boxes for photo in photos)])[usable]
    landmarks = np.concatenate([np.empty((0, 5, 2)), *(photo.landmarks for photo in photos)])[usable]
    owners = np.repeat(np.arange(len(photos)), [len(photo.boxes) for photo in photos])[usable]
    sides = boxes.long_sides(corners)
    problems = [problem for dataset in datasets for problem in _problems_of(dataset)]
    if len(sides) and sides.max() < Cropping.min_face:
        problems.append(f"every face is under {Cropping.min_face:g} pixels, too small to train on")
    detector = Detector()
    agreements = [compare_labels(dataset, detector) for dataset in datasets]
    problems += [it.problem for it in agreements if it.problem]
    problems += [problem for problem in checked if isinstance(problem, str)]
    result = {
        "format": " + ".join(dataset.format for dataset in datasets),
        "images": len(checked),
        "absent": sum(dataset.absent for dataset in datasets),
        "opened": len(listed),
        "unreadable": len(listed) - len(photos),
        "without_label_file": sum(dataset.unlabelled for dataset in datasets),
        "repeated_boxes": sum(map(_repeated_boxes, listed)),
        "faces": int(valid.sum()),
        "faces_with_landmarks": int(np.concatenate([photo.has_landmarks for photo in listed])[valid].sum()),
        "faces_to_train_on": int((sides >= Cropping.min_face).sum()),
        "dropped": dict(sum((dataset.dropped for dataset in datasets[1:]), datasets[0].dropped)),
        "faces_by_size": _by_size(sides),
        "against_detector": {name: sum(it.figures[name] for it in agreements) for name in agreements[0].figures},
        "problems": problems[:SHOWN_PROBLEMS],
    }
    # One face an image, or a few crowds would fill the sheet.
    order = np.random.default_rng(0).permutation(len(corners))
    firsts = np.sort(np.unique(owners[order], return_index=True)[1])
    rows = list(
        dict.fromkeys([*np.random.default_rng(0).permutation(order[firsts])[:SHEET_FACES], *order[:SHEET_FACES]])
    )[:SHEET_FACES]
    faces = Detections(corners, np.ones(len(corners)), landmarks)
    tiles = thread_map(lambda row: face_tile(photos[owners[row]].path, faces[row]), rows, usable_cores())
    return result, contact_sheet(tiles, COLUMNS, TILE)


def inspect_store(path: Path) -> tuple[dict[str, Any], Array]:
    """The sheet has two rows for each class, with the box and landmarks that each crop is to teach."""
    with CropStore(path) as store:
        manifest, sides = store.manifest, []
        for split in SPLITS:
            for record in range(store.records(split)):
                targets = store.targets(split, record)
                sides.append(targets[targets[:, CLASS] != NEGATIVE, FACE_SIZE])
        crops, targets = (
            np.concatenate([read("train", record) for record in range(min(store.records("train"), 4))])
            for read in (store.pixels, store.targets)
        )
    tiles, whole = [], np.array([[0, 0, TILE, TILE]], float)
    for row in np.concatenate(
        [np.flatnonzero(targets[:, CLASS] == kind)[: 2 * COLUMNS] for kind in range(len(CLASSES))]
    ):
        taught = Detections(
            boxes.apply_offsets(whole, np.nan_to_num(targets[row, BOX])),
            np.ones(1),
            TILE * targets[row, LANDMARKS].reshape(1, 5, 2),
        )
        tile = cut_crops(crops[row], whole * store.crop_size / TILE, TILE)[0]
        tiles.append(draw_faces(tile, taught[: int(targets[row, CLASS] != NEGATIVE)], scores=False))
    result = {"format": f"{manifest['stage']} crop store, version {manifest['format_version']}"}
    result |= {name: manifest[name] for name in ("images", "counts", "sources", "inputs")}
    return result | {"face_crops_by_size": _by_size(np.concatenate(sides))}, contact_sheet(tiles, COLUMNS, TILE)
