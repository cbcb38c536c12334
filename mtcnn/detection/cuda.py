"""The cascade's PyTorch backend. A batch of images goes to the device once, and only the faces come back."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mtcnn.detection import company, cuda_suppression
from mtcnn.detection.cascade import Settings, run_cascade
from mtcnn.detection.exposure import gain
from mtcnn.detection.pyramid import Pyramid, pyramid
from mtcnn.detection.tensor_filters import AreaMeans, Octaves
from mtcnn.geometry.detections import Candidates, Detections
from mtcnn.nets.forward import forward
from mtcnn.nets.layers import PIXEL_MEAN, PIXEL_SCALE
from mtcnn.nets.mirror import with_second_look
from mtcnn.nets.torch_ops import LayerOps
from mtcnn.nets.weights import Net
from mtcnn.runtime.arrays import Array
from mtcnn.runtime.cards import Gpu, missing_kernels
from mtcnn.runtime.errors import MtcnnError, UsageError

BATCH_PIXELS, MAX_BATCH = 16 * 1280 * 720, 64
CROP_PIXELS_AT_ONCE = 8192 * 24 * 24


def find_device(name: str) -> torch.device:
    index, count = name.partition(":")[2] or "0", torch.cuda.device_count()
    if not count:
        raise MtcnnError("PyTorch finds no GPU here; use --device cpu, or install a CUDA build of PyTorch")
    if not index.isdecimal() or int(index) >= count:
        raise MtcnnError(f"there is no device {name}; use cuda:0 to cuda:{count - 1}")
    card = torch.cuda.get_device_properties(int(index))
    # ROCm's builds answer to "cuda" too, and name their code otherwise.
    if not torch.version.hip and (
        reason := missing_kernels(Gpu(card.name, card.major + card.minor / 10), torch.cuda.get_arch_list())
    ):
        raise MtcnnError(reason)
    return torch.device("cuda", int(index))


class _ExactOps(LayerOps):
    def conv2d(self, x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
        """Only this form takes cuDNN's settings as arguments, so the program's own neither matter nor change."""
        settings = {"benchmark": False, "deterministic": False, "cudnn_enabled": True, "allow_tf32": False}
        return torch._convolution(x, weight, bias, (stride, stride), (0, 0), (1, 1), False, (0, 0), 1, **settings)


class DeviceNet:
    def __init__(self, net: Net, device: torch.device) -> None:
        self.stage, self.outputs = net.stage, net.outputs
        arrays = {name: np.moveaxis(it, 1, -1) if it.ndim > 1 else it for name, it in net.parameters.items()}
        self.parameters = {name: torch.tensor(it.copy(), device=device) for name, it in arrays.items()}

    def __call__(self, pixels: Tensor) -> Tensor:
        """(N, height, width, 3) -> (N, outputs, rows, columns). Dense layers too run as convolutions."""
        x = ((pixels - PIXEL_MEAN) / PIXEL_SCALE).permute(0, 3, 1, 2)
        return forward(_ExactOps(), self.stage, self.parameters, x, self.outputs, scans=True)


class Atlas(NamedTuple):
    """All levels stacked into one picture, so that the first net runs once."""

    grids: Tensor
    tops: list[int]  # each level's first row of pixels, and then the atlas's height
    rows: Tensor  # for each row of the net's output: its level, and its row there
    real: Tensor  # which outputs lie wholly within a level


@lru_cache(maxsize=8)
def _atlas(layout: Pyramid, device: torch.device) -> Atlas:
    stage, levels = layout.stage, layout.levels
    spare = -(-stage.crop_size // stage.stride) - 1
    rows = [
        (index, row, it.columns * (row < it.rows)) for index, it in enumerate(levels) for row in range(it.rows + spare)
    ]
    table = torch.tensor(rows[: len(rows) - spare], device=device)
    tops = [0, *itertools.accumulate((level.rows + spare) * stage.stride for level in levels)]
    return Atlas(
        torch.tensor([(it.x, it.y, it.step, it.step) for it in levels], dtype=torch.float64, device=device),
        [*tops[:-1], stage.pixels_across(len(table))],
        table[:, :2],
        torch.arange(max(level.columns for level in levels), device=device) < table[:, 2:],
    )


class TensorBackend:
    """Runs the cascade's steps on (B, height, width, 3) uint8 images."""

    xp = torch
    pyramid = staticmethod(pyramid)
    suppress = staticmethod(cuda_suppression.suppress)

    def __init__(self, nets: Sequence[DeviceNet], images: Tensor) -> None:
        self.nets, self.stages, self.device = nets, [net.stage for net in nets], images.device
        self.count, self.size = len(images), (images.shape[1], images.shape[2])
        if self.stages[0].brightens:
            images = (images * gain(images.amax((1, 2, 3), keepdim=True).float())).to(torch.uint8)
        kinds = [Octaves if stage.from_octaves else AreaMeans for stage in self.stages]
        filters = {kind: kind(images) for kind in set(kinds)}
        self.filters = [filters[kind] for kind in kinds]

    def constant(self, array: Array) -> Tensor:
        return torch.tensor(array, device=self.device)

    def single(self, values: Tensor) -> Tensor:
        return values.float()

    def scan(self, levels: Pyramid, min_logit: float) -> tuple[Tensor, Tensor]:
        stage, every = self.stages[0], torch.arange(self.count, device=self.device)
        if not levels.levels:
            return every.new_empty(0, self.nets[0].outputs).float(), every.new_empty(0, 4)
        atlas = _atlas(levels, self.device)
        shape = (self.count, atlas.tops[-1], stage.pixels_across(atlas.real.shape[1]), 3)
        canvas = torch.zeros(shape, dtype=torch.float32, device=self.device)
        for level, grid, top in zip(levels.levels, atlas.grids, atlas.tops, strict=False):
            width, height = stage.pixels_across(level.columns), stage.pixels_across(level.rows)
            canvas[:, top : top + height, :width] = self.filters[0].cut(
                grid.expand(self.count, 4), every, width, height
            )
        outputs = self.nets[0](canvas)
        image, row, column = torch.where((outputs[:, 0] >= min_logit) & atlas.real)
        level, row_there = atlas.rows[row].T
        return outputs[image, :, row, column], torch.stack([image, level, column, row_there], 1)

    def rescore(self, stage: int, crops: Tensor, images: Tensor) -> Tensor:
        net, side, corners = self.nets[stage], self.stages[stage].crop_size, crops.double()
        if not len(crops):
            return crops.new_empty(0, net.outputs)
        grids, at_once = (
            torch.cat([corners[:, :2], (corners[:, 2:] - corners[:, :2]) / side], 1),
            CROP_PIXELS_AT_ONCE // side**2,
        )
        parts = zip(grids.split(at_once), images.split(at_once), strict=True)
        return torch.cat([net(self.filters[stage].cut(*part, side, side)).flatten(1) for part in parts])

    @staticmethod
    def neighbours(boxes: Tensor, images: Tensor, others: Tensor, their_images: Tensor, weights: Tensor) -> Tensor:
        at_once = company.PAIRS_AT_ONCE // (len(others) + 1) + 1
        parts = zip(boxes.split(at_once), images.split(at_once), strict=True)
        return torch.cat([company.count_in_tensors(*part, others, their_images, weights) for part in parts])


class DeviceCascade:
    def __init__(self, nets: Sequence[Net], device: torch.device) -> None:
        self.device, self.nets = device, [DeviceNet(net, device) for net in with_second_look(nets)]

    @torch.inference_mode()
    def candidates(self, images: Sequence[Array], settings: Settings, every_stage: bool) -> list[Candidates]:
        """What the last stage, or every stage, passes on for images of one size, brought to the host."""
        shape, is_pinned = (len(images), *images[0].shape), self.device.type == "cuda"
        batch = torch.empty(shape, dtype=torch.uint8, device="cpu", pin_memory=is_pinned)
        np.stack(images, out=batch.numpy())
        try:
            with torch.autocast(self.device.type, enabled=False):
                stages = list(run_cascade(TensorBackend(self.nets, batch.to(self.device, non_blocking=True)), settings))
        except torch.OutOfMemoryError:
            raise UsageError(
                f"the GPU has too little memory for {tuple(batch.shape)}; raise the min face or use the CPU"
            ) from None
        wanted = stages if every_stage else stages[-1:]
        return [Candidates(*(None if column is None else column.cpu().numpy() for column in found)) for found in wanted]

    def detect(self, images: Sequence[Array], settings: Settings) -> list[Detections]:
        (found,), (height, width, _) = self.candidates(images, settings, every_stage=False), images[0].shape
        return [
            Detections.from_candidates(found.select(found.images == index), width, height)
            for index in range(len(images))
        ]

    def detect_many(self, images: Iterable[Array], settings: Settings) -> Iterator[Detections]:
        """Neighbours of one size share a batch."""
        for shape, alike in itertools.groupby(images, lambda image: image.shape):
            pyramid_share = (20 / settings.min_face) ** 2 * 0.5 / (1 - settings.factor**2)
            count = int(min(max(BATCH_PIXELS / (math.prod(shape[:2]) * max(pyramid_share, 1)), 1), MAX_BATCH))
            while batch := list(itertools.islice(alike, count)):
                try:
                    found = self.detect(batch, settings)
                except UsageError:  # They may fit singly.
                    found = [self.detect([image], settings)[0] for image in batch]
                yield from found
