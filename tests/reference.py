"""Slow and plain twins of the fast code, in float64."""

import struct

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mtcnn.geometry.boxes import iou
from mtcnn.interop.seanlinx import layer_names
from mtcnn.interop.two_class import split_heads
from mtcnn.nets.families import PAPER
from mtcnn.nets.layers import Layer
from mtcnn.nets.weights import Net


def random_net(name, family=PAPER):
    """Slopes of either sign, as in the paper's weights."""
    rng, stage = np.random.default_rng(0), family.stages[name]
    shapes = stage.shapes(landmarks=name == "onet")
    arrays = {
        key: rng.normal(0, 1.2 / np.sqrt(np.prod(shape[1:])) if shape[1:] else 0.3, shape)
        for key, shape in shapes.items()
    }
    return Net(stage, {key: array.astype(np.float32) for key, array in arrays.items()}, 0.5)


def features(stage, parameters, x):
    """(N, H, W, 3) normalised pixels -> the head's input. PReLU comes before pooling, as in the paper."""
    for layer in stage.layers:
        windows = sliding_window_view(x, (layer.kernel,) * 2, axis=(1, 2))[:, :: layer.stride, :: layer.stride]
        x = np.tensordot(windows, parameters[f"{layer.name}.weight"].astype(float), ((3, 4, 5), (1, 2, 3)))
        x = x + parameters[f"{layer.name}.bias"]
        x = np.where(x > 0, x, x * parameters.get(f"{layer.name}.slope", 0))
        if layer.pool:
            x = np.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0)), constant_values=-np.inf)
            x = sliding_window_view(x, (layer.pool,) * 2, axis=(1, 2))[:, ::2, ::2].max(axis=(4, 5))
    return x


def forward(stage, parameters, x):
    return features(stage, parameters, x) @ parameters["head.weight"][:, :, 0, 0].T + parameters["head.bias"]


def forward_in_8_bits(stage, steps, pixels):
    """The integers of the 8-bit kernels, from (N, H, W, 3) bytes, by way of 64-bit sums."""
    x = pixels.astype(np.int64) >> 1
    for layer, step in zip([*stage.layers, Layer("head", 1, 1)], steps, strict=True):
        x = np.pad(x, [(0, 0)] * 3 + [(0, -x.shape[3] % (4 if step is steps[0] else 16))])
        weight = step.weight.reshape(len(step.weight), layer.kernel, -1)[..., : layer.kernel * x.shape[3]]
        windows = sliding_window_view(x, (layer.kernel,) * 2, axis=(1, 2))[:, :: layer.stride, :: layer.stride]
        weight = weight.reshape(len(weight), layer.kernel, layer.kernel, -1).astype(float)
        scaled = (np.tensordot(windows, weight, ((4, 5, 3), (1, 2, 3))) + step.bias).astype(np.float32) * step.scale
        x = scaled.clip(0, 127).astype(np.int64)
    return scaled


def normalise(pixels):
    return (pixels - 127.5) / 128


def resample(image, x, y, step_x, step_y, columns, rows):
    def shares(origin, step, count, limit):
        centres, reach, pixels = origin + (np.arange(count)[:, None] + 0.5) * step, max(step, 1) / 2, np.arange(limit)
        return (np.minimum(centres + reach, pixels + 1) - np.maximum(centres - reach, pixels)).clip(0) / (2 * reach)

    vertical, horizontal = shares(y, step_y, rows, image.shape[0]), shares(x, step_x, columns, image.shape[1])
    return np.einsum("ay,yxc,bx->abc", vertical, image.astype(float), horizontal, optimize=True)


def sample(image, x, y, step_x, step_y, columns, rows):
    """Bilinear, from the halving whose pixels are nearest in size, at positions rounded to sixteenths."""
    image, grid = image.astype(int), np.array([x, y, step_x, step_y], float)
    while grid[2:].max() >= 1.5 and image.shape[:2] != (1, 1):
        image = np.pad(image, ((0, len(image) % 2), (0, image.shape[1] % 2), (0, 0)))
        image, grid = (image[::2, ::2] + image[1::2, ::2] + image[::2, 1::2] + image[1::2, 1::2] + 2) // 4, grid / 2

    def shares(origin, step, count, limit):
        centres = np.floor((origin + (np.arange(count)[:, None] + 0.5) * step + 0.5) * 16 + 0.5) / 16 - 1
        return (1 - np.abs(centres - np.arange(limit))).clip(0)

    vertical, horizontal = shares(*grid[1::2], rows, len(image)), shares(*grid[::2], columns, image.shape[1])
    return np.floor(np.einsum("ay,yxc,bx->abc", vertical, image, horizontal, optimize=True) + 0.5)


def filter_of(stage):
    return sample if stage.from_octaves else resample


def cut(image, windows, side, resize=resample):
    grids = ((x1, y1, (x2 - x1) / side, (y2 - y1) / side) for x1, y1, x2, y2 in windows.astype(float))
    return np.array([resize(image, *grid, side, side) for grid in grids])


def nms(boxes, scores, overlap, groups=None, of_smaller=False):
    boxes, kept = np.asarray(boxes, float), []
    groups = np.zeros(len(boxes)) if groups is None else groups
    area = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    for index in np.argsort(-scores, kind="stable"):
        shared = (
            (np.minimum(boxes[kept, 2:], boxes[index, 2:]) - np.maximum(boxes[kept, :2], boxes[index, :2]))
            .clip(0)
            .prod(axis=1)
        )
        whole = np.minimum(area[kept], area[index]) if of_smaller else area[kept] + area[index] - shared
        if not ((shared > overlap * whole) & (groups[kept] == groups[index])).any():
            kept.append(index)
    return kept


def loss(stage, outputs, targets, hardest=0.7, rates_own_box=False):
    """The loss, its gradient by the outputs, and which samples the class loss kept. `targets` are as stored."""
    kinds, logits = targets[:, 15], outputs[:, 0]
    labels = np.where(kinds == 1, (targets[:, 0] - 0.3) / 0.35, kinds >= 2)
    if rates_own_box:
        unit = np.array([0, 0, 1, 1])
        rating = np.nan_to_num((iou(unit + outputs[:, 1:5], unit + targets[:, 1:5]) - 0.35) / 0.35, nan=1).clip(0, 1)
        labels = np.where(kinds == 1, ((targets[:, 0] - 0.3) / 0.2).clip(max=1), kinds >= 2) * rating
    probability, kept = 1 / (1 + np.exp(-logits)), np.zeros(len(outputs), bool)
    for first in range(0, len(outputs), 32):
        rows = np.arange(first, min(first + 32, len(kinds)))
        kept[rows[np.argsort(-np.abs(probability - labels)[rows])[: int(hardest * len(rows) + 0.5)]]] = True
    total = (np.logaddexp(0, logits) - logits * labels)[kept].sum() / max(kept.sum(), 1)
    gradient = np.zeros_like(outputs)
    gradient[kept, 0] = (probability - labels)[kept] / max(kept.sum(), 1)
    for span, weight in [(slice(1, 5), stage.box_weight), (slice(5, 15), stage.landmark_weight)][
        : 1 + (outputs.shape[1] > 5)
    ]:
        rows = (kinds != 0) & np.isfinite(targets[:, span.start])
        errors, share = (outputs[:, span] - targets[:, span])[rows], weight / max(rows.sum(), 1)
        total += share * np.where(np.abs(errors) < 0.05, errors**2 / 0.1, np.abs(errors) - 0.025).sum()
        gradient[rows, span] = share * np.clip(errors / 0.05, -1, 1)
    return total, gradient, kept


def params_of_2016(net):
    """A checkpoint of Seanlinx's, in the container that MXNet had then."""
    trunk, heads = layer_names(net.stage)
    arrays = {theirs: net.parameters[ours] for ours, theirs in trunk.items()}
    arrays["conv1_weight"] = arrays["conv1_weight"][:, ::-1]
    for part in ("weight", "bias"):
        arrays |= {
            f"{name}_{part}": it
            for name, it in zip(heads[:2], split_heads(net.parameters[f"head.{part}"]), strict=False)
        }
    arrays = {
        name: it.reshape(len(it), -1) if name.startswith("fc") and it.ndim > 1 else it for name, it in arrays.items()
    }
    content = struct.pack("<QQQ", 0x112, 0, len(arrays))
    content += b"".join(
        struct.pack(f"<I{it.ndim}Iiii", it.ndim, *it.shape, 2, 0, 0) + it.tobytes() for it in arrays.values()
    )
    content += struct.pack("<Q", len(arrays)) + b"".join(
        struct.pack("<Q", len(name) + 4) + f"arg:{name}".encode() for name in arrays
    )
    return content
