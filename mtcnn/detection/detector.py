"""The detector that users call."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mtcnn.detection.cascade import Settings, run_cascade
from mtcnn.detection.cpu import CpuBackend
from mtcnn.detection.cutting import Picture
from mtcnn.detection.exposure import brightened
from mtcnn.detection.plans import PRECISIONS, PackedNet
from mtcnn.geometry.detections import Candidates, Detections
from mtcnn.imaging.images import ImageLike, read_image
from mtcnn.nets.layers import STAGE_NAMES
from mtcnn.nets.mirror import with_second_look
from mtcnn.nets.weights import load_nets
from mtcnn.runtime.arrays import Array
from mtcnn.runtime.errors import UsageError, check_choice, check_range, require
from mtcnn.runtime.parallel import thread_map, usable_cores

if TYPE_CHECKING:
    from mtcnn.detection.cuda import DeviceCascade


log = logging.getLogger(__name__)


def _is_one_array(images: object) -> bool:
    shape: Sequence[int] = getattr(images, "shape", ())
    return len(shape) == 2 or (len(shape) == 3 and min(shape[0], shape[2]) <= 4)


def _copied(image: Any) -> ImageLike:
    if hasattr(image, "clone"):
        return image.clone()
    return image.copy() if hasattr(image, "copy") and not isinstance(image, os.PathLike) else image


def _setting(name: str) -> Any:
    def change(self: Detector, value: Any) -> None:
        checked: Any = _one_for_each_net(value) if name == "thresholds" else value
        self.settings = replace(self.settings, **{name: checked})

    return property(lambda self: getattr(self.settings, name), change)


def _one_for_each_net(thresholds: Sequence[float]) -> tuple[float, ...]:
    if not hasattr(thresholds, "__len__") or len(thresholds) != len(STAGE_NAMES):
        raise UsageError(f"thresholds needs three values, for PNet, RNet and ONet, not {thresholds!r}")
    return tuple(thresholds)


class Detector:
    """Finds faces. One detector may be used from several threads.

    `weights` is a folder of the three weight files, "paper", or None for the shipped ones. `thresholds` are the
    lowest scores that PNet, RNet and ONet pass, and `min_score` is the last of them. These, `min_face` and `factor`
    default to what the weights store. `threads` defaults to the cores that the process may use. On a CPU, nets that
    store their scales run in 8 bits, unless `precision` is "float32".
    """

    min_face, factor, thresholds = _setting("min_face"), _setting("factor"), _setting("thresholds")

    def __init__(
        self,
        weights: str | os.PathLike[str] | None = None,
        min_face: float | None = None,
        factor: float | None = None,
        thresholds: Sequence[float] | None = None,
        device: str = "cpu",
        threads: int | None = None,
        precision: str | None = None,
        min_score: float | None = None,
    ) -> None:
        if not isinstance(weights, str | os.PathLike | None):
            raise UsageError(f"the first argument, weights, must be a folder or None, not {weights!r}")
        self.nets = load_nets(weights)
        self.settings = Settings.stored_with(self.nets)
        given = {"min_face": min_face, "factor": factor, "thresholds": thresholds, "min_score": min_score}
        for name, value in given.items():
            if value is not None:
                setattr(self, name, value)
        check_choice("precision", precision, (*PRECISIONS, None))
        check_range("threads", 1 if threads is None else threads, 1, 4096)
        self.threads = int(threads or usable_cores())
        self.packed = [PackedNet(net, precision or "int8") for net in with_second_look(self.nets)]
        self.on_device: DeviceCascade | None = None
        if str(device).partition(":")[0] == "cuda":
            require("torch", "torch")
            from mtcnn.detection import cuda

            self.on_device = cuda.DeviceCascade(self.nets, cuda.find_device(str(device)))
        elif str(device) != "cpu":
            raise UsageError(f"device must be cpu, cuda or cuda:N, not {device!r}")
        if precision not in (None, self.precision):
            log.warning("Detecting in float32, as 8 bits need a CPU and weights that store their scales.")

    @property
    def min_score(self) -> float:
        return self.settings.thresholds[-1]

    @min_score.setter
    def min_score(self, value: float) -> None:
        check_range("min_score", value, 0, 1)
        self.thresholds = (*self.settings.thresholds[:-1], value)

    @property
    def precision(self) -> str:
        return "int8" if not self.on_device and any(net.precision == "int8" for net in self.packed) else "float32"

    def detect(self, image: ImageLike) -> Detections:
        """The faces in an RGB array, a path, encoded bytes or a PIL image."""
        return self._detect(read_image(image), self.threads)

    def detect_many(self, images: Iterable[ImageLike]) -> Iterator[Detections]:
        """Yield each image's faces in order. Decoding and detection run a few images ahead."""
        if isinstance(images, str | bytes | os.PathLike) or not isinstance(images, Iterable) or _is_one_array(images):
            raise UsageError("detect_many takes an iterable of images; give one image to detect")
        # A generator may refill one buffer for every frame, while we are still reading the last.
        owned = images if isinstance(images, Sequence) else map(_copied, images)
        if self.on_device:
            return self.on_device.detect_many(thread_map(read_image, owned, self.threads), self.settings)
        return thread_map(self.detect_alone, owned, self.threads)

    def detect_alone(self, image: ImageLike) -> Detections:
        """`detect` without helper threads, for callers that keep every core busy with images of their own."""
        return self._detect(read_image(image), 1)

    def candidates(self, image: Array, settings: Settings, threads: int) -> list[Candidates]:
        """What each net passes on."""
        if self.on_device:
            return self.on_device.candidates([image], settings, every_stage=True)
        return list(run_cascade(self.backend(image, threads), settings))

    def backend(self, image: Array, threads: int) -> CpuBackend:
        return CpuBackend(self.packed, Picture(brightened(image, self.nets[0].stage), threads))

    def describe(self) -> dict[str, Any]:
        """All that a result depends on."""
        settings = self.settings
        weights = {net.stage.name: net.checksum for net in self.nets}
        return {
            "weights": weights,
            "min_face": settings.min_face,
            "factor": settings.factor,
            "thresholds": list(settings.thresholds),
            "precision": self.precision,
        }

    def _detect(self, image: Array, threads: int) -> Detections:
        if self.on_device:
            return self.on_device.detect([image], self.settings)[0]
        return Detections.from_candidates(
            self.candidates(image, self.settings, threads)[-1], image.shape[1], image.shape[0]
        )
