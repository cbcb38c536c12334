"""The shipped weights beside the released ones and YuNet, and fine-tuning on shifted data."""

import json
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
from common import MTCNN, main, run, show
from detection import time_ours, time_peer, wider_ap
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from mtcnn import Detector
from mtcnn.datasets.loading import load_dataset

THOROUGH = {"min_face": 10, "factor": 0.79, "thresholds": (0.5, 0.5, 0.3)}
# The released weights in facenet-pytorch, which the shipped ones must beat by 0.04.
RELEASED_AP = {"default": (0.787, 0.748, 0.465), "thorough": (0.800, 0.782, 0.571)}
PLOT = Path(__file__).parent.parent / "docs" / "tradeoff.png"


def scores(args: Namespace) -> None:
    found = args.scratch / "ours.jsonl"
    for name, weights in {"released": args.released, "shipped": None}.items():
        for label, settings in {"default": {}, "thorough": THOROUGH}.items():
            spent, ap = time_ours(Detector(weights, **settings), args.dev, found), wider_ap(args, "ours")
            show(
                f"{name}, {label}", None if weights else bool((ap - RELEASED_AP[label] >= 0.04).all()), ap=ap, ms=spent
            )
        for other, pattern in {"fddb": "fddb/originalPics/*/*/*/*/*.jpg", "aflw": "mtfl/AFLW/*.jpg"}.items():
            time_ours(Detector(weights), sorted(args.data.glob(pattern)), found)
            show(
                f"{name}, {other}",
                **run(sys.executable, args.baselines / "score_others.py", other, args.data, found).json,
            )


def plot(points: dict[str, list[tuple[float, ...]]]) -> None:
    """Rows of min face, ms, and AP at the three levels."""
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for column, (axes, level) in enumerate(
        zip(figure.subplots(1, 3, sharey=True), ("easy", "medium", "hard"), strict=True), 2
    ):
        for name, rows in points.items():
            axes.semilogx(*np.array(rows).T[[1, column]], "o-", label=name)
            for row in rows:
                axes.annotate(row[0], (row[1], row[column]), (4, -9), textcoords="offset points", fontsize=7)
        axes.set(title=f"WIDER {level}: AP, labelled by min face", xlabel="ms an image")
        axes.grid(alpha=0.3)
        axes.margins(x=0.08)
        axes.xaxis.set_major_formatter("{x:g}")
    figure.axes[0].legend(loc="lower right")
    figure.savefig(PLOT, dpi=90)


def tradeoff(args: Namespace) -> None:
    """YuNet has no min face, so it gets images reduced until a face of that size is 10 px, its smallest."""
    points = {"mtcnn-cascade": [], "facenet-pytorch": [], "YuNet": []}
    for min_face in (12, 20, 40, 80):
        spent = time_ours(Detector(min_face=min_face), args.dev, args.scratch / "ours.jsonl")
        points["mtcnn-cascade"].append((min_face, spent, *wider_ap(args, "ours")))
        points["facenet-pytorch"].append(
            (min_face, time_peer(args, "facenet", args.dev, "--min-face", min_face), *wider_ap(args, "peer"))
        )
    for shrink in (1, 2, 4, 8):
        paths = [args.scratch / f"{path.stem}.bmp" for path in args.dev]
        for source, path in zip(args.dev, paths, strict=True):
            Image.open(source).reduce(shrink).save(path)
        spent, found = time_peer(args, "yunet", paths, "--model", args.yunet), args.scratch / "peer.jsonl"
        records = [json.loads(line) for line in found.read_text().splitlines()]
        for face in (face for record in records for face in record["faces"]):
            face["box"] = [shrink * edge for edge in face["box"]]
        found.write_text("\n".join(map(json.dumps, records)))
        points["YuNet"].append((10 * shrink, spent, *wider_ap(args, "peer")))
    plot(points)
    for name, rows in points.items():
        for min_face, spent, *ap in rows:
            show(f"{name}, min face {min_face}", ms=spent, ap=np.array(ap))


def _inverted_grey(args: Namespace, split: str, count: int) -> Path:
    """A copy of some WIDER images with boxes only, as CSV."""
    photos, rows = load_dataset(args.wider, split=split).photos, ["image,x1,y1,x2,y2"]
    (folder := args.scratch / f"inverted-{split}").mkdir()
    for number in np.random.default_rng(0).permutation(len(photos))[:count]:
        photo = photos[number]
        ImageOps.invert(Image.open(photo.path).convert("L")).save(folder / f"{number}.jpg", quality=92)
        rows += [",".join([f"{number}.jpg", *map(str, box)]) for box in photo.boxes[~photo.ignored]]
    (folder / "faces.csv").write_text("\n".join(rows))
    return folder


def tuning(args: Namespace) -> None:
    train = _inverted_grey(args, "train", 200)
    test = _inverted_grey(args, "val", 404)
    weights = args.scratch / "run/weights"
    minutes = (
        run(
            *MTCNN,
            "pipeline",
            "--data",
            train,
            "--init",
            "shipped",
            "--workdir",
            weights.parent,
            "--engine",
            args.engines[0],
        ).seconds
        / 60
    )
    before, after = (
        run(*MTCNN, "evaluate", "--data", test, "--json", "--weights", it).json["ap"] for it in ("shipped", weights)
    )
    show(
        f"200 inverted images on {args.engines[0]}",
        minutes <= 5 and after > before + 0.05,
        minutes=minutes,
        ap_before=before,
        ap_after=after,
    )
    for name, chosen in {"before": "shipped", "after": weights}.items():
        result = run(*MTCNN, "evaluate", "--data", args.data / "mtfl", "--json", "--weights", chosen).json
        show(f"  plain AFLW faces, {name}", found=result["found"], landmark_error=result["landmark_error"])


if __name__ == "__main__":
    main(__doc__, {part.__name__: part for part in (scores, tradeoff, tuning)})
