"""The usual ways to cut crops and to train, as baselines. Each prints its rate for one second.

A step has our nets' layers as the framework's stock float32 ones, a batch that is already in memory, hard-example
mining, SGD, and the loss read back each time.
"""

import argparse
import os
import time
from pathlib import Path

import cv2
import numpy as np

from mtcnn.datasets.loading import load_dataset
from mtcnn.geometry.boxes import iou
from mtcnn.nets.families import FAMILIES
from mtcnn.runtime.mxnet_import import import_mxnet
from mtcnn.runtime.parallel import usable_cores

SECONDS, KEPT = 3, 0.7


def crops(args):
    """A JPEG file for each of 50 windows anywhere and 25 near each large face."""
    photos, rng, written = load_dataset(args.data).photos[:200], np.random.default_rng(0), 0
    args.out.mkdir()
    began = time.perf_counter()
    for photo in photos:
        image = cv2.imread(photo.path)
        size, faces = np.array(image.shape[1::-1]), photo.boxes[np.ptp(photo.boxes[:, 1::2], axis=1) >= 40]
        sides = np.r_[rng.uniform(12, size.min() / 2, 50), np.repeat(faces[:, 3] - faces[:, 1], 25)][:, None]
        near = np.repeat(faces[:, :2], 25, axis=0) + rng.uniform(-0.3, 0.3, (25 * len(faces), 2)) * sides[50:]
        corners = np.vstack([rng.random((50, 2)) * size, near]).clip(0, size - sides).clip(0)
        for window in np.hstack([corners, corners + sides]).astype(int):
            if not 0.3 <= iou(window, photo.boxes).max(initial=0) < 0.4:
                crop = cv2.resize(image[window[1] : window[3], window[0] : window[2]], (args.side, args.side))
                written += cv2.imwrite(str(args.out / f"{written}.jpg"), crop)
    return written / (time.perf_counter() - began)


def _on_torch(stage, batch, device):
    import torch
    from torch import nn

    net, channels = nn.Sequential(), 3
    for layer, side in zip(stage.layers, stage.sides(stage.crop_size), strict=False):
        if layer.kernel == side:
            net.extend([nn.Flatten(), nn.Linear(channels * side**2, layer.channels)])
        else:
            net.append(nn.Conv2d(channels, layer.channels, layer.kernel, layer.stride))
        net.append(nn.PReLU(layer.channels) if layer.leaky else nn.ReLU())
        net.extend([nn.MaxPool2d(layer.pool, 2, ceil_mode=True)] if layer.pool else [])
        channels = layer.channels
    net.extend([nn.Flatten(), nn.Linear(channels, 6)]).to(device)
    sgd = torch.optim.SGD(net.parameters(), 1e-3, momentum=0.9)

    def step():
        pixels, classes, offsets = (torch.from_numpy(array).to(device) for array in batch)
        logits, boxes = net(pixels).split([2, 4], 1)
        hardest = nn.functional.cross_entropy(logits, classes.long(), reduction="none").topk(int(KEPT * len(pixels)))
        loss = hardest[0].mean() + (classes[:, None] * (boxes - offsets) ** 2).mean()
        sgd.zero_grad()
        loss.backward()
        sgd.step()
        loss.item()

    return step


def _on_mxnet(stage, batch, device):
    os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))
    mx = import_mxnet()
    x, classes, offsets = map(mx.sym.var, names := ("pixels", "classes", "offsets"))
    for layer, side in zip(stage.layers, stage.sides(stage.crop_size), strict=False):
        if layer.kernel == side:
            x = mx.sym.FullyConnected(x, num_hidden=layer.channels)
        else:
            x = mx.sym.Convolution(x, num_filter=layer.channels, kernel=[layer.kernel] * 2, stride=[layer.stride] * 2)
        x = mx.sym.LeakyReLU(x, act_type="prelu") if layer.leaky else mx.sym.Activation(x, act_type="relu")
        if layer.pool:
            x = mx.sym.Pooling(x, kernel=[layer.pool] * 2, stride=(2, 2), pool_type="max", pooling_convention="full")
    logits, boxes = (mx.sym.FullyConnected(x, num_hidden=count) for count in (2, 4))
    hardest = (-logits.log_softmax().pick(classes)).topk(k=int(KEPT * len(batch[0])), ret_typ="value")
    loss = hardest.mean() + (classes * (boxes - offsets).square().mean(axis=1)).mean()
    module = mx.mod.Module(mx.sym.make_loss(loss), names, None, context=mx.gpu() if device == "cuda" else mx.cpu())
    module.bind([(name, array.shape) for name, array in zip(names, batch, strict=True)])
    module.init_params(mx.init.Xavier())
    module.init_optimizer(optimizer_params={"learning_rate": 1e-3, "momentum": 0.9})

    def step():
        module.forward_backward(mx.io.DataBatch(list(map(mx.nd.array, batch))))
        module.update()
        module.get_outputs()[0].wait_to_read()

    return step


def steps(args):
    stage, rng = FAMILIES[args.family].stages[args.stage], np.random.default_rng(0)
    pixels = rng.uniform(-1, 1, (args.batch, 3, stage.crop_size, stage.crop_size))
    batch = [it.astype(np.float32) for it in (pixels, np.arange(args.batch) % 2, rng.normal(0, 0.1, (args.batch, 4)))]
    step, times = {"torch": _on_torch, "mxnet": _on_mxnet}[args.engine](stage, batch, args.device), []
    while sum(times[3:]) < SECONDS:
        began = time.perf_counter()
        step()
        times.append(time.perf_counter() - began)
    return args.batch / np.mean(times[3:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = parser.add_subparsers(required=True)
    arguments = {
        crops: {"data": Path, "out": Path, "side": int},
        steps: {"engine": str, "family": str, "stage": str, "batch": int, "device": str},
    }
    for function, kinds in arguments.items():
        job = jobs.add_parser(function.__name__)
        job.set_defaults(function=function)
        for name, kind in kinds.items():
            job.add_argument(name, type=kind)
    args = parser.parse_args()
    print(args.function(args))
