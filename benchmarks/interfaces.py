"""Every other command and public call, on a small and a large input, beside like work by other libraries."""

import io
import json
import shutil
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from common import MTCNN, main, median_ms, run, show
from PIL import Image

from mtcnn import MTCNN as DropIn
from mtcnn import Detector, Tracker, align_faces, crop_faces, nms
from mtcnn.crops.store import CropStore
from mtcnn.datasets.loading import load_dataset
from mtcnn.imaging.drawing import draw_faces
from mtcnn.imaging.images import read_image
from mtcnn.nets.layers import STAGE_NAMES
from mtcnn.runtime.parallel import thread_map, usable_cores

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import annotations


def beside(name: str, ms: float, floor_name: str, floor: float) -> None:
    show(name, ms=ms, **{floor_name: floor}, ratio=ms / floor)


def command_ms(*arguments: object) -> float:
    return 1000 * run(*MTCNN, *arguments).seconds


def _on_all_cores(function, items) -> float:
    return median_ms(lambda: sum(1 for _ in thread_map(function, items, usable_cores())), 1)


def _least_start_ms(args: Namespace) -> float:
    """A process that calls one cached Numba function."""
    (program := args.scratch / "least.py").write_text("import numba, PIL.Image\nnumba.njit(cache=True)(lambda: 1)()")
    return median_ms(lambda: run(sys.executable, program), 3)


def readers(args: Namespace) -> None:
    """200,000 faces, 16 to an image as in WIDER; in the landmark lists, one to an image."""
    for writer in annotations.WRITERS:
        each = 1 if writer in (annotations.cuhk, annotations.mtfl, annotations.celeba) else 16
        times = []
        for faces in (208, 200_000):
            boxes = [[10 + at, 20, 50 + at, 70] for at in range(each)]
            path = writer(folder := args.scratch / "set", {f"{number}.jpg": boxes for number in range(faces // each)})
            times.append(median_ms(partial(load_dataset, path), 1))
            files = annotations.text_files(folder)
            floor = median_ms(lambda: ([it.read_text().split() for it in files], list(folder.rglob("*.jpg"))), 1)  # noqa: B023
            shutil.rmtree(folder)
        single = path.suffix not in ("", ".yaml")
        show(
            f"read {writer.__name__}",
            times[1] < 3000 if single else None,
            small_ms=times[0],
            ms=times[1],
            split_and_list=floor,
            ratio=times[1] / floor,
        )


def calls(args: Namespace) -> None:
    detector, drop_in = Detector(), DropIn()
    crowd = max(args.dev[:30], key=lambda path: len(detector.detect(path)))
    for label, path in {"small": next(args.data.glob("mtfl/lfw_5590/*.jpg")), "crowd": crowd}.items():
        image = read_image(path)
        faces = detector.detect(image)
        show(f"detect, {label}", ms=median_ms(partial(detector.detect, image), 21))
        show(f"detect(path), {label}", ms=median_ms(partial(detector.detect, path), 21))
        show(f"MTCNN.detect_faces, {label}", ms=median_ms(partial(drop_in.detect_faces, image), 21))
        show(f"Tracker.update, {label}", ms=median_ms(partial(Tracker(detector).update, image), 21))
        decoding = median_ms(partial(cv2.imread, str(path)), 21)
        beside(f"read_image, {label}", median_ms(partial(read_image, path), 21), "imread", decoding)
        warp = len(faces) * median_ms(partial(cv2.warpAffine, image, np.eye(2, 3) * 1.1, (112, 112)), 21)
        for function in (align_faces, crop_faces):
            beside(
                f"{function.__name__}, {len(faces)} faces",
                median_ms(partial(function, image, faces, 112), 21),
                "warp_affine",
                warp,
            )
        show(f"draw_faces, {len(faces)} faces", ms=median_ms(partial(draw_faces, image, faces), 21))
        show(f"nms, {len(faces)} boxes", ms=median_ms(partial(nms, faces.boxes, faces.scores), 21))
    show("Detector()", ms=median_ms(Detector))


def commands(args: Namespace) -> None:
    def importing(module: str) -> float:
        program = "from mtcnn.runtime.mxnet_import import import_mxnet; import_mxnet()"
        return median_ms(lambda: run(sys.executable, "-c", program if module == "mxnet" else f"import {module}"), 1)

    show("--help", (spent := median_ms(lambda: run(*MTCNN, "--help"))) <= 300, ms=spent)
    start = median_ms(lambda: run(*MTCNN, "detect", args.dev[0]), 3)
    beside("detect, one image", start, "least_numba_program", _least_start_ms(args))
    folder, images = args.dev[0].parent.parent, list(map(read_image, args.dev))
    decoding = _on_all_cores(cv2.imread, list(map(str, args.dev)))
    encoding = _on_all_cores(lambda image: Image.fromarray(image).save(io.BytesIO(), "JPEG"), images)
    beside(
        f"detect, {len(images)} images",
        command_ms("detect", folder, "--out", args.scratch / "found.jsonl"),
        "decode",
        decoding,
    )
    drawing = command_ms("detect", folder, "--draw", args.scratch / "drawn", "--crops", args.scratch / "faces")
    beside("  with --draw and --crops", drawing, "decode_and_encode", decoding + encoding)
    beside("evaluate weights", command_ms("evaluate", "--data", args.wider), "decode", decoding)
    frames = [cv2.resize(image, (1280, 720)) for image in images[:30]]
    video = cv2.VideoWriter(str(clip := args.scratch / "clip.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, (1280, 720))
    for frame in np.repeat(range(30), 10):
        video.write(frames[frame][..., ::-1].copy())
    video.release()
    show("720p in and out, 300 frames", ms=command_ms("detect", clip, "--draw", args.scratch / "video"))
    show("  tracked, to lines", ms=command_ms("detect", clip, "--track", "--out", args.scratch / "tracks.jsonl"))
    for kind in ("yolo", "coco"):
        labels = ("--labels", args.scratch / kind, "--label-format", kind)
        beside(f"detect --labels, {kind}", command_ms("detect", folder, *labels), "decode", decoding)
    beside(
        "export onnx --whole", command_ms("export", "onnx", args.scratch, "--whole"), "import_onnx", importing("onnx")
    )
    show(
        "check the dev split",
        ms=command_ms("check", "--data", args.wider, "--split", "val", "--sheet", args.scratch / "sheet.jpg"),
    )
    for name, module in {"onnx": "onnx", "mxnet": "mxnet", "facenet": "torch"}.items():
        beside(f"export {name}", command_ms("export", name, args.scratch / name), f"import_{module}", importing(module))
    for name, source, module in (("facenet", "facenet", "torch"), ("seanlinx", "mxnet", "numpy")):
        beside(
            f"import {name}",
            command_ms("import", name, args.scratch / source, args.scratch / f"from-{name}"),
            f"import_{module}",
            importing(module),
        )


def all_of_wider(args: Namespace) -> None:
    """Score a file with 60 detections for each of the 3,226 validation images, which need only exist."""
    for part in ("wider_face_split", "eval_tools"):
        (args.scratch / part).symlink_to((args.wider / part).resolve())
    names = [
        line for line in (args.wider / "wider_face_split/wider_face_val_bbx_gt.txt").read_text().split() if "/" in line
    ]
    rng, lines = np.random.default_rng(0), []
    for name in names:
        (path := args.scratch / "WIDER_val/images" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        faces = [
            {"box": [x, y, x + 40, y + 50], "score": score / 700}
            for x, y, score in rng.uniform(0, 700, (60, 3)).tolist()
        ]
        lines.append(json.dumps({"image": name, "faces": faces}))
    (found := args.scratch / "found.jsonl").write_text("\n".join(lines))
    show(
        f"evaluate a file, {len(names)} images",
        ms=command_ms("evaluate", "--data", args.scratch, "--detections", found),
    )


def mining(args: Namespace) -> None:
    """Beside decoding each image once for each visit."""
    paths = [photo.path for photo in load_dataset(args.wider).photos[::20]]
    decoding = _on_all_cores(cv2.imread, paths) / len(paths)
    for stage in STAGE_NAMES:
        for limit in (20, 400):
            folder, miners = (
                args.scratch / f"{stage}{limit}",
                ["--weights", args.workdir / "weights"] * (stage != "pnet"),
            )
            spent = command_ms("prepare", stage, "--data", args.wider, "--limit", limit, "--workdir", folder, *miners)
            with CropStore(folder / "crops" / f"{stage}.lmdb") as store:
                visits = store.manifest["visits"]
            beside(f"prepare {stage}, {visits} visits", spent, "decode", visits * decoding)


if __name__ == "__main__":
    main(__doc__, {part.__name__: part for part in (readers, calls, commands, all_of_wider, mining)})
