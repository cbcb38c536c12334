"""From a path that the user gave to a checked dataset."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mtcnn.arrays import Array
from mtcnn.datasets.dataset import Dataset, Listing, Photo, usable_rows
from mtcnn.datasets.formats import recognise
from mtcnn.datasets.locating import locate
from mtcnn.datasets.text import MAX_NUMBER
from mtcnn.errors import MtcnnError
from mtcnn.images import UnreadableImageError, image_size


def load_dataset(path: Path, images: Path | None = None, classes: Sequence[str] = (), split: str = "train") -> Dataset:
    """Read a data set's folder or annotation file. `split` picks among a folder's `train` and `val` parts."""
    for given in filter(None, (path, images)):
        if not given.exists():
            raise MtcnnError(f"{given} does not exist; check the path")
    name, source, listing = recognise(path.absolute(), classes, split)
    folder = source if source.is_dir() else source.parent
    if images:
        paths = locate(listing.names, [images.absolute()], images.absolute())
    else:
        usual = [*listing.folders, folder, folder / "images", folder.parent, folder.parent / "images"]
        own = [it for it in listing.folders if it.is_dir()]
        paths = locate(listing.names, usual, own[0] if own else path.absolute() if path.is_dir() else folder)
    if not any(paths):
        example = f", such as {listing.names[0]}," if listing.names else ""
        raise MtcnnError(
            f"{source}: none of its {len(paths):,} images{example} was found; give their folder with --images"
        )
    return _assemble(name, source, listing, paths)


def _assemble(name: str, source: Path, listing: Listing, paths: list[Path | None]) -> Dataset:
    # An image that is listed twice keeps the faces of both entries.
    present = {path: index for index, path in enumerate(dict.fromkeys(filter(None, paths)))}
    owners = np.array([present[path] if path else -1 for path in paths])[listing.owners]
    boxes = listing.boxes
    landmarks = np.full((len(boxes), 5, 2), np.nan) if listing.landmarks is None else listing.landmarks
    ignored = np.zeros(len(boxes), bool) if listing.ignored is None else listing.ignored
    if not (finite := (np.abs(boxes) < MAX_NUMBER).all(axis=1)).all():
        raise MtcnnError(f"{source}: a box of {listing.names[listing.owners[finite.argmin()]]} is not a usable number")
    if listing.relative:
        size = np.array([_size(path) for path in present])[owners]
        boxes, landmarks = boxes * np.tile(size, 2), landmarks * size[:, None]
    has_area, has_points = usable_rows(boxes, landmarks)
    here = owners >= 0
    stray = here & has_area & ~has_points & np.isfinite(landmarks).all(axis=(1, 2))
    reasons = {"no width or height": here & ~has_area, "marked invalid or crowd": here & has_area & ignored}
    dropped = Counter({reason: int(rows.sum()) for reason, rows in reasons.items()})
    dropped["landmarks far from their box (the box is kept)"] = int(stray.sum())
    rows = np.flatnonzero(here & has_area)
    rows = rows[np.argsort(owners[rows], kind="stable")]
    points = np.where(has_points[:, None, None], landmarks, np.nan)
    columns: list[Array] = [boxes[rows].astype(np.float32), points[rows].astype(np.float32), ignored[rows]]
    ends = np.searchsorted(owners[rows], np.arange(len(present) + 1)).tolist()
    photos = [
        Photo(path, columns[0][start:end], columns[1][start:end], columns[2][start:end], listing.boxed)
        for path, start, end in zip(present, ends, ends[1:], strict=False)
    ]
    return Dataset(name, source, photos, paths.count(None), +dropped)


def _size(path: Path) -> tuple[int, int]:
    try:
        return image_size(path)
    except UnreadableImageError:
        return 1, 1  # It is reported, and skipped, where its pixels are read.
