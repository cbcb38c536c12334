"""The whole detector as one ONNX model: the cascade, run once on a backend that records what it is asked to do."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from mtcnn.detection.cascade import Settings, run_cascade
from mtcnn.detection.company import count_in_tensors
from mtcnn.detection.exposure import gain
from mtcnn.detection.pyramid import Pyramid, lay_out
from mtcnn.geometry.boxes import areas, clip_to, intersections, sizes
from mtcnn.interop.licences import licence_text
from mtcnn.interop.onnx_export import GraphOps, as_notes, describe
from mtcnn.interop.onnx_filters import AreaMeans, Octaves
from mtcnn.interop.onnx_graph import END, Graph, Value
from mtcnn.nets.forward import forward
from mtcnn.nets.layers import PIXEL_MEAN, PIXEL_SCALE, Stage
from mtcnn.nets.mirror import with_second_look
from mtcnn.nets.weights import Net
from mtcnn.runtime.arrays import Tensor

FILE_NAME = "detector.onnx"
OPSET = 16  # the first whose RoiAlign puts a pixel's centre at a half
CROP_PIXELS_AT_ONCE, FACES_AT_ONCE = 256 * 32 * 32, 1024
# In single precision, a whole number of cells may come out this much larger.
SLACK = 1e-3


def _run(net: Net, pixels: Value, scans: bool = False) -> Value:
    """(N, 3, height, width) values from 0 to 255 -> (N, outputs, rows, columns). The first layer normalises."""
    weight, bias = (f"{net.stage.layers[0].name}.{part}" for part in ("weight", "bias"))
    scaled = net.parameters[weight].astype(float) / PIXEL_SCALE
    folded = {weight: scaled, bias: net.parameters[bias] - PIXEL_MEAN * scaled.sum(axis=(1, 2, 3))}
    return forward(GraphOps(), net.stage, net.parameters | folded, pixels, net.outputs, scans)


class GraphBackend:
    """Records the cascade's steps on one (height, width, 3) uint8 image."""

    xp = np

    def __init__(self, nets: Sequence[Net], image: Value) -> None:
        self.nets, self.stages, self.graph = nets, [net.stage for net in nets], image.graph
        self.size = image.shape[0], image.shape[1]
        planes = image.transpose(2, 0, 1)[None].astype(float)
        brighter = gain(planes.max()) if nets and nets[0].stage.brightens else 1
        # A filter that no stage uses is left out of the model.
        octaves, means = Octaves(planes, brighter), AreaMeans(planes, brighter)
        self.filters: list[Any] = [octaves if it.from_octaves else means for it in self.stages]

    def pyramid(
        self, stage: Stage, height: Value, width: Value, min_face: float, factor: float, share: tuple[int, int]
    ) -> Pyramid:
        return lay_out(stage, height, width, min_face, factor, SLACK)

    def constant(self, array: Tensor) -> Value:
        return self.graph.constant(array)

    def single(self, values: Value) -> Value:
        return values

    def scan(self, levels: Pyramid, min_logit: float) -> tuple[Value, Value]:
        net, (x, y, steps, columns, rows) = self.nets[0], levels.fields
        grids, sides = np.column_stack([x, y, steps, steps]), net.stage.pixels_across

        def passing(level: Tensor) -> list[Tensor]:
            maps = _run(
                net, self.filters[0].level(grids[level][None], sides(columns[level]), sides(rows[level])), scans=True
            )
            outputs = maps.reshape(net.outputs, -1)
            cells = (outputs[0] >= min_logit).then("NonZero")[0]
            row, none = cells.then("Div", columns[level]), 0 * cells
            places = np.column_stack([none, none + level, cells - row * columns[level], row])
            return [outputs[:, cells].transpose(1, 0), places]

        outputs, cells = self.graph.joined(steps.shape[0], [np.zeros((0, net.outputs)), np.zeros((0, 4), int)], passing)
        return outputs, cells

    def rescore(self, stage: int, crops: Value, images: Value) -> Value:
        net, side = self.nets[stage], self.stages[stage].crop_size
        grids, at_once = np.concatenate([crops[:, :2], sizes(crops) / side], 1), CROP_PIXELS_AT_ONCE // side**2

        def scored(part: slice) -> Value:
            return _run(net, self.filters[stage].cut(grids[part], side, side)).reshape(-1, net.outputs)

        return self._in_batches(crops.shape[0], at_once, (net.outputs,), scored)

    def neighbours(self, boxes: Value, images: Value, others: Value, their_images: Value, weights: Value) -> Value:
        rows = np.where(weights > 0)[0]
        sure = others[rows], their_images[rows], weights[rows]
        return self._in_batches(
            boxes.shape[0], FACES_AT_ONCE, (), lambda part: count_in_tensors(boxes[part], images[part], *sure)
        )

    def _in_batches(self, count: Value, at_once: int, row: tuple[int, ...], work: Callable[[slice], Value]) -> Value:
        """So that memory is bounded, and no net runs on nothing. `row` is the shape of one result."""
        batches, empty = (count + at_once - 1).then("Div", at_once), np.zeros((0, *row))
        return self.graph.joined(batches, [empty], lambda it: [work(slice(it * at_once, (it + 1) * at_once))])[0]

    def suppress(self, boxes: Tensor, scores: Value, groups: Value, overlap: float, of_smaller: bool) -> Value:
        # Groups lie apart. ONNX would take a box with a negative side for its mirror image.
        lanes = (groups * (boxes.max() - boxes.min() + 1))[:, None] * [1, 0, 1, 0]
        boxes = np.concatenate([boxes[:, :2], boxes[:, 2:].clip(min=boxes[:, :2])], 1) + lanes
        if not of_smaller:
            return boxes[None].then("NonMaxSuppression", scores[None, None], [END], [float(overlap)])[:, 2]

        def keep_best(_: Value, kept: Value, left: Value) -> list[Tensor]:
            place = scores[left].then("ArgMax")
            best, others = left[place], left[~self.graph.arange(left.shape[0]).then("Equal", place)]
            one, rivals = boxes[best], boxes[others]
            is_apart = intersections(one, rivals) <= overlap * areas(rivals).clip(max=areas(one))
            return [np.concatenate([kept, best]), others[is_apart]]

        start = np.zeros(0, int), self.graph.arange(boxes.shape[0])
        return self.graph.loop(END, start, keep_best, goes_on=lambda _, left: left.shape[0] > 0)[0]


def export_detector(nets: list[Net], settings: Settings) -> dict[str, bytes]:
    """File name -> content."""
    graph = Graph(OPSET)
    backend = GraphBackend(with_second_look(nets), graph.input(np.uint8, ("height", "width", 3), "image"))
    *_, found = run_cascade(backend, settings)
    found = found._replace(boxes=clip_to(found.boxes, *backend.size[::-1]))
    size = sizes(found.boxes)
    faces = found.select((size[:, 0] > 0) & (size[:, 1] > 0))
    landmarks = graph.zeros((faces.boxes.shape[0], 5, 2)) + np.nan if faces.landmarks is None else faces.landmarks
    outputs = {
        "boxes": (faces.boxes, ("faces", 4)),
        "scores": (faces.logits.then("Sigmoid"), ("faces",)),
        "landmarks": (landmarks, ("faces", 5, 2)),
    }
    chosen = {name: asdict(settings)[name] for name in ("min_face", "factor", "thresholds", "overlaps")}
    notes = as_notes({"settings": chosen, "nets": list(map(describe, nets))}) | {"licence": licence_text(nets)}
    return {FILE_NAME: graph.model("detector", outputs, notes)}
