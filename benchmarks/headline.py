"""Where we stand beside YuNet: the README's table and plot, other kinds of picture, and what 8 bits cost."""

from argparse import Namespace
from pathlib import Path

import numpy as np
from common import LOWEST_SCORE, YUNET_SCORE, evaluate, main, resized, show, time_ours, time_peer, wider_ap
from matplotlib.figure import Figure
from PIL import Image

from mtcnn import Detector
from mtcnn.datasets.loading import load_dataset
from mtcnn.kernels.dots import FORM_NAME

PLOT = Path(__file__).parent.parent / "docs" / "tradeoff.png"
# Twice YuNet's speed is the target with VNNI or ARM's dot product, and its own speed without.
TARGET = 2 if "VNNI" in FORM_NAME or "dot" in FORM_NAME else 1


def _beside(args: Namespace, name: str, paths: list[Path], min_face: int = 20, threads: int | None = None, **options):
    score = options.get("min_score", YUNET_SCORE)
    peer = time_peer(args, "yunet", paths, "--min-face", min_face, "--min-score", score, "--threads", threads or -1)
    ours = time_ours(args, Detector(args.weights, min_face, threads=threads, **options), paths)
    show(name, peer / ours >= TARGET, ms=ours, yunet=peer, ratio=peer / ours)
    return ours, peer


def tradeoff(args: Namespace) -> None:
    show("8-bit kernels", form=FORM_NAME)
    points = {"mtcnn-cascade": [], "YuNet": []}
    for min_face in (10, 20, 40, 80):
        times = _beside(args, f"dev split, min face {min_face}", args.dev, min_face, min_score=LOWEST_SCORE)
        ours, peer = wider_ap(args, "ours"), wider_ap(args, "peer")
        show("  AP", ours=ours, yunet=peer)
        for rows, spent, ap in zip(points.values(), times, (ours, peer), strict=True):
            rows.append((min_face, spent, *ap))
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = zip(figure.subplots(1, 3, sharey=True), ("easy", "medium", "hard"), strict=True)
    for column, (axes, level) in enumerate(panels, 2):
        for name, rows in points.items():
            axes.semilogx(*np.array(rows).T[[1, column]], "o-", label=name)
            for row in rows:
                axes.annotate(row[0], (row[1], row[column]), (4, -9), textcoords="offset points", fontsize=7)
        axes.set(title=f"WIDER {level}: AP, labelled by min face", xlabel=f"ms an image, with {FORM_NAME}")
        axes.grid(alpha=0.3)
        axes.margins(x=0.08)
        axes.xaxis.set_major_formatter("{x:g}")
    figure.axes[0].legend(loc="lower right")
    figure.savefig(PLOT, dpi=90)


def sizes(args: Namespace) -> None:
    """At default settings."""
    photos = load_dataset(args.wider, split="val").photos
    few = [Path(it.path) for it in photos if 1 <= len(it.boxes) <= 5 and np.less(*Image.open(it.path).size[::-1])]
    for size, count in {(160, 160): 100, (640, 480): 100, (1920, 1080): 40, (4000, 3000): 8}.items():
        _beside(args, "{}x{}, a few faces".format(*size), resized(args, few[:count], size))
    _beside(args, "crowds of 50 or more", [Path(it.path) for it in photos if len(it.boxes) >= 50])
    _beside(args, "dev split", args.dev)
    _beside(args, "dev split, one thread", args.dev, threads=1)


def everyday(args: Namespace) -> None:
    """At default settings, with YuNet at full size."""
    for name in ("fddb", "no_faces", "mtfl"):
        paths = [photo.path for photo in load_dataset(args.data / name, split="val").photos]
        time_ours(args, Detector(args.weights), paths)
        time_peer(args, "yunet", paths, "--min-face", 10, "--min-score", YUNET_SCORE)
        for who in ("ours", "peer"):
            result = evaluate(args, args.data / name, who)
            result = result.get("against_bounding_boxes", result)
            figures = {key: result.get(key) for key in ("recall", "false", "found", "landmark_error")}
            show(f"{name}, {who}", **{key: value for key, value in figures.items() if value is not None})


def precision(args: Namespace) -> None:
    aflw, figures = [photo.path for photo in load_dataset(args.data / "mtfl", split="val").photos], []
    for name in ("float32", "int8"):
        row = []
        for min_face in (20, 10):
            spent = time_ours(args, Detector(args.weights, min_face, precision=name, min_score=LOWEST_SCORE), args.dev)
            row += [*wider_ap(args, "ours")]
            show(f"{name}, min face {min_face}", ms=spent, ap=np.array(row[-3:]))
        time_ours(args, Detector(args.weights, precision=name), aflw)
        figures.append([*row, -evaluate(args, args.data / "mtfl", "ours")["landmark_error"]])
    *ap, landmarks = np.subtract(*figures)
    show("the cost of 8 bits", max(ap) <= 0.005 and landmarks <= 0.2, ap=max(ap), landmark_error=landmarks)


if __name__ == "__main__":
    main(__doc__, {part.__name__: part for part in (tradeoff, sizes, everyday, precision)})
