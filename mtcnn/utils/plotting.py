"""Drawing under the PyPI package's name."""

from typing import Any

from mtcnn.arrays import Array
from mtcnn.detection.detections import Detections
from mtcnn.detection.drawing import draw_faces
from mtcnn.images import ImageLike, read_image
from mtcnn.interop.pypi_mtcnn import KEYPOINTS


def plot(image: ImageLike, detections: list[dict[str, Any]]) -> Array:
    """A copy of the image with the results of `MTCNN.detect_faces`, in its default formats."""
    faces = []
    for face in detections:
        x, y, width, height = face["box"]
        points = [face["keypoints"][name] for name in KEYPOINTS] if "keypoints" in face else None
        faces.append({"box": [x, y, x + width, y + height], "score": face["confidence"], "landmarks": points})
    return draw_faces(read_image(image), Detections.from_json(faces))
