"""Input past each limit is refused under a cap on memory and time. Below the limits, cost grows with the job."""

import json
import os
import struct
import subprocess
import sys
import time
import zipfile
import zlib
from argparse import Namespace
from pathlib import Path

import numpy as np
from common import MTCNN, main, run, show
from PIL import Image

from mtcnn.datasets.download import MAX_ARCHIVE_FILES
from mtcnn.datasets.loading import load_dataset

CAP_MB, CAP_SECONDS = 700, 10


def _png_claiming(path: Path, width: int, height: int) -> None:
    Image.new("RGB", (1, 1)).save(path)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def _write_excesses(folder: Path) -> None:
    _png_claiming(folder / "large.png", 13_000, 13_000)
    _png_claiming(folder / "vast.png", 2_000_000_000, 2_000_000_000)
    Image.new("RGB", (4000, 3000)).save(folder / "photo.jpg")
    for name, size in {"long.txt": 3 << 30, "long.json": 3 << 30, "long.csv": 3 << 30, "long.xml": 17 << 20}.items():
        (folder / name).touch()
        os.truncate(folder / name, size)
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(12))
    (folder / "nested.xml").write_text(f'<!DOCTYPE a [<!ENTITY e0 "face">{entities}]><annotation>&e12;</annotation>')
    for name in ("many", "huge"):
        (folder / name).mkdir()
        with zipfile.ZipFile(folder / name / "wider_face_split.zip", "w") as archive:
            for number in range(MAX_ARCHIVE_FILES + 1 if name == "many" else 1):
                archive.writestr(str(number), "")
            if name == "huge":
                archive.infolist()[0].file_size = 1 << 40


def refusals(args: Namespace) -> None:
    _write_excesses(args.scratch)
    run(*MTCNN, "detect", args.dev[0])  # Compiling is not what is timed.
    for command, cause in {
        "detect large.png": "160,000,000",
        "detect vast.png": "pixels",
        "detect photo.jpg --min-face 4 --factor 0.95": "pyramid",
        "detect photo.jpg --min-face 0.01": "min",
        "detect photo.jpg --factor 0.9999": "factor",
        "check --data long.txt": "2 GB",
        "check --data long.json": "2 GB",
        "check --data long.csv": "2 GB",
        "check --data long.xml": "16 MB",
        "check --data nested.xml": "entities",
        "download widerface many --mirror http://127.0.0.1:1": "would unpack",
        "download widerface huge --mirror http://127.0.0.1:1": "would unpack",
    }.items():
        began = time.perf_counter()
        capped = ["prlimit", f"--data={CAP_MB << 20}", *MTCNN, *command.split()]
        ended = subprocess.run(capped, cwd=args.scratch, capture_output=True, text=True, timeout=CAP_SECONDS)
        refused = ended.returncode in (1, 2) and cause in ended.stderr and "Traceback" not in ended.stderr
        show(command.partition(" --mirror")[0] + " ", refused, seconds=time.perf_counter() - began)


def _mosaic(args: Namespace, folder: Path, tiles: int) -> None:
    Image.fromarray(np.tile(np.asarray(Image.open(args.dev[0])), (2, tiles, 1))).save(folder / "photo.jpg")


def _album(args: Namespace, folder: Path, images: int) -> None:
    portraits = sorted(args.data.glob("mtfl/lfw_5590/*.jpg"))
    for number in range(images):
        (folder / f"{number}.jpg").symlink_to(portraits[number % len(portraits)].resolve())


def _list(args: Namespace, folder: Path, images: int) -> None:
    _album(args, folder, images)
    (folder / "anno.txt").write_text("\n".join(f"{number}.jpg 80 70 170 180" for number in range(images)))


def _sizes(args: Namespace, folder: Path, images: int) -> None:
    """WIDER's photographs, whose heights all differ."""
    photos = [photo for photo in load_dataset(args.wider).photos if len(photo.boxes)][:images]
    (folder / "anno.txt").write_text("\n".join(" ".join([it.path, *map(str, it.boxes.ravel())]) for it in photos))


def _crowds(_: Namespace, folder: Path, faces: int) -> None:
    """Four photographs, each with so many labelled faces and as many detections."""
    corners = np.random.default_rng(0).integers(2970, size=(faces, 2))
    rows, names = np.hstack([corners, corners + 24]), [f"{number}.jpg" for number in range(4)]
    for name in names:
        Image.effect_noise((3000, 3000), 20).save(folder / name)
    (folder / "anno.txt").write_text("\n".join(" ".join(map(str, [name, *rows.ravel()])) for name in names))
    found = [{"box": row.tolist(), "score": 1 / rank} for rank, row in enumerate(rows + 1, 1)]
    (folder / "found.jsonl").write_text("\n".join(json.dumps({"image": name, "faces": found}) for name in names))


def growth(args: Namespace) -> None:
    """Whole commands on a usual input and on ten times as much."""
    for name, write, usual, command in (
        ("detect, pixels", _mosaic, 4, "detect photo.jpg --draw drawn --crops faces"),
        ("detect, images", _album, 1000, "detect . --out found.jsonl"),
        ("check, images", _list, 5000, "check --data anno.txt"),
        ("prepare, images", _list, 4000, "prepare pnet --data anno.txt"),
        ("mining, images", _sizes, 400, "prepare onet --data anno.txt --weights shipped"),
        ("prepare, faces an image", _crowds, 500, "prepare pnet --data anno.txt"),
        ("evaluate, faces an image", _crowds, 500, "evaluate --data anno.txt --detections found.jsonl"),
    ):
        costs = []
        for size in (usual, 10 * usual):
            (folder := args.scratch / f"{name} {size}").mkdir()
            write(args, folder, size)
            costs.append(run(*MTCNN, *command.split(), cwd=folder, watch_memory=True))
        small, large = costs
        show(
            name,
            large.seconds <= 10 * small.seconds and large.anonymous_mb <= 10 * small.anonymous_mb,
            seconds=small.seconds,
            tenfold_seconds=large.seconds,
            mb=small.anonymous_mb,
            tenfold_mb=large.anonymous_mb,
        )


if __name__ == "__main__":
    if sys.platform != "linux":
        sys.exit("The caps need Linux's prlimit.")
    main(__doc__, {part.__name__: part for part in (refusals, growth)})
