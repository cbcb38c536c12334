"""A stand-in for the class of the PyPI package `mtcnn`, versions 0.1 and 1.0."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from mtcnn.detection import cascade
from mtcnn.detection.detector import Detector
from mtcnn.geometry.boxes import sizes
from mtcnn.geometry.detections import Detections
from mtcnn.imaging.images import read_image
from mtcnn.runtime.arrays import Array
from mtcnn.runtime.errors import UsageError, check_choice
from mtcnn.runtime.parallel import thread_map

KEYPOINTS = ("left_eye", "right_eye", "nose", "mouth_left", "mouth_right")
_NETS_USED = {"face_and_landmarks_detection": 3, "face_detection_only": 2}


class MTCNN:
    """Takes the arguments of either version. `weights_file` is a folder of our weights, and the min face, the factor
    and the thresholds default to theirs.
    """

    def __init__(
        self,
        weights_file: str | os.PathLike[str] | None = None,
        min_face_size: float | str | None = None,
        steps_threshold: Sequence[float] | None = None,
        scale_factor: float | None = None,
        *,
        stages: str = "face_and_landmarks_detection",
        device: str = "CPU:0",
    ) -> None:
        if isinstance(weights_file, list | tuple) or weights_file in _NETS_USED:  # Version 1.0's first argument.
            stages, weights_file = weights_file, None  # type: ignore[assignment]
        if isinstance(min_face_size, str):  # And its second.
            device, min_face_size = min_face_size, None
        if weights_file is not None and os.path.isfile(weights_file):
            raise UsageError(
                f"weights_file must be a folder of this package's weights, not {weights_file}; see mtcnn import"
            )
        check_choice("stages", stages, list(_NETS_USED))
        kind, _, index = str(device or "cpu").lower().removeprefix("/").removeprefix("device:").partition(":")
        check_choice("device", kind, ["cpu", "gpu", "cuda"])
        self._detector = Detector(
            weights_file, min_face_size, scale_factor, steps_threshold, "cpu" if kind == "cpu" else f"cuda:{index or 0}"
        )
        self.min_face_size, self.device, self._nets_used = self._detector.min_face, device, _NETS_USED[stages]

    def detect_faces(
        self,
        image: Any = None,
        fit_to_image: bool = True,
        limit_boundaries_landmarks: bool = False,
        box_format: str = "xywh",
        output_type: str = "json",
        postprocess: bool = True,
        batch_stack_justification: str = "center",  # Images are not padded to one size here, so any value holds.
        *,
        img: Any = None,
        **options: float,
    ) -> Any:
        """One image's faces. A list of images gives a list for each, or one array whose rows say which image."""
        check_choice("box_format", box_format, ["xywh", "xyxy"])
        check_choice("output_type", output_type, ["json", "numpy"])
        check_choice("postprocess", postprocess, [True])
        detector, settings = self._detector, self._settings(options)
        is_batch = isinstance(image, list)

        def describe(item: tuple[int, Any]) -> Any:
            pixels = read_image(item[1])
            found = detector.candidates(pixels, settings, 1 if is_batch else detector.threads)[-1]
            faces = Detections.from_candidates(found, pixels.shape[1], pixels.shape[0], clip=fit_to_image)
            boxes = np.hstack([faces.boxes[:, :2], sizes(faces.boxes)]) if box_format == "xywh" else faces.boxes
            points = faces.landmarks
            if points is not None and limit_boundaries_landmarks:
                points = points.clip(0, np.array(pixels.shape[1::-1]) - 1)
            if output_type == "json":
                return _as_dicts(faces, points, box_format)
            coordinates = [] if points is None else [points[..., 0], points[..., 1]]
            return np.column_stack([np.full(len(faces), item[0]), boxes, faces.scores, *coordinates])

        if not is_batch:
            return describe((0, img if image is None else image))
        results = list(thread_map(describe, enumerate(image), detector.threads))
        return results if output_type == "json" else np.vstack(results or [np.empty((0, 16))])

    predict = detect_faces

    def _settings(self, options: dict[str, float]) -> cascade.Settings:
        usual = self._detector.settings
        thresholds = dict(zip(("threshold_pnet", "threshold_rnet", "threshold_onet"), usual.thresholds, strict=True))
        overlaps = dict(zip(("nms_pnet1", "nms_pnet2", "nms_rnet", "nms_onet"), usual.overlaps, strict=True))
        known = (
            {"min_face_size": self.min_face_size, "scale_factor": usual.factor, "min_size": 12} | thresholds | overlaps
        )
        for name in options:
            check_choice("option", name, list(known))
        chosen: dict[str, Any] = known | options
        check_choice("min_size", chosen["min_size"], [12])
        used = tuple(chosen[name] for name in thresholds)[: self._nets_used]
        return cascade.Settings(
            chosen["min_face_size"], chosen["scale_factor"], used, tuple(chosen[name] for name in overlaps)
        )


def _as_dicts(faces: Detections, points: Array | None, box_format: str) -> list[dict[str, Any]]:
    boxes = np.rint(faces.boxes).astype(int)
    if box_format == "xywh":
        boxes[:, 2:] -= boxes[:, :2]
    found = [
        {"box": box, "confidence": score} for box, score in zip(boxes.tolist(), faces.scores.tolist(), strict=True)
    ]
    for face, five in zip(found, [] if points is None else np.rint(points).astype(int).tolist(), strict=False):
        face["keypoints"] = dict(zip(KEYPOINTS, map(tuple, five), strict=True))
    return found
