"""MXNet's symbolic API: an executor on each device, joined by a kvstore."""

import itertools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mtcnn.crops.store import CropStore
from mtcnn.runtime.arrays import Array
from mtcnn.runtime.mxnet_import import import_mxnet
from mtcnn.runtime.parallel import usable_cores
from mtcnn.training.augmentation import augment
from mtcnn.training.engines.compiled_trunk import CompiledTrunk, suits
from mtcnn.training.engines.mxnet_symbol import STATE_NAMES, training_symbol, update_symbol
from mtcnn.training.loader import BLOCK_PIXELS, Block
from mtcnn.training.model import Model, State

mx = import_mxnet()


class _Replica:
    """One device's copy. The executor's parameters and gradients are views of two flat arrays."""

    def __init__(self, model: Model, state: State, context: Any, rows: int, compiled: CompiledTrunk | None) -> None:
        side, self.compiled = model.stage.crop_size, compiled
        data = (rows, self.compiled.features) if self.compiled else (rows, 3, side, side)
        self.by_features = mx.nd.zeros(data if self.compiled else 1, context)
        self.state = [mx.nd.array(vector, context) for vector in state.to_vectors(model, channels_last=False)]
        self.gradient = mx.nd.zeros_like(self.state[0])
        shapes = {"data": data, "goals": (rows, 2 * model.outputs + 1), "lr": (1,)}
        self.inputs = {name: mx.nd.zeros(shape, context) for name, shape in shapes.items()}
        # While the device reads one set of host buffers, the next batch is written to the other.
        host = mx.cpu_pinned(context.device_id) if context.device_type == "gpu" else context
        self.staging = itertools.cycle([[mx.nd.zeros(shape, host) for shape in shapes.values()] for _ in range(2)])

        def views(flat: Any) -> dict[str, Any]:
            return {name: flat[model.spans[name]].reshape(shape) for name, shape in model.shapes.items()}

        requests = dict.fromkeys(model.shapes, "write") | {"data": "write" if compiled else "null", "goals": "null"}
        gradients = views(self.gradient) | ({"data": self.by_features} if compiled else {})
        self.net = training_symbol(model, with_trunk=not compiled).bind(
            context, views(self.state[0]) | self.inputs, gradients, requests
        )
        others = {"gradient": self.gradient, "floors": mx.nd.array(model.floors(), context)}
        arguments = dict(zip(STATE_NAMES, self.state, strict=True)) | others | self.inputs
        # An executor that wants no gradient is taken for inference, and MXNet then keeps the first step's matrices
        # as constant weights. So this one asks for a gradient, which is never computed.
        self.optimiser = update_symbol(model).bind(context, arguments, {"lr": mx.nd.zeros(1, context)})
        self.sums = mx.nd.zeros(shapes["goals"], context)

    def differentiate(self, pixels: Array, *others: Array) -> None:
        arrays = self.compiled.forward(self.state[0].asnumpy(), pixels) if self.compiled else pixels, *others
        for array, buffer, destination in zip(arrays, next(self.staging), self.inputs.values(), strict=True):
            buffer[:] = array
            buffer.copyto(destination)
        if self.compiled:
            self.gradient[:] = 0
        self.net.forward(is_train=True)
        self.net.backward()
        if self.compiled:
            self.gradient += mx.nd.array(self.compiled.backward(self.by_features.asnumpy()))
        self.sums += self.net.outputs[1]

    def update(self) -> None:
        for result, destination in zip(self.optimiser.forward(is_train=True), self.state, strict=True):
            result.copyto(destination)


class MxnetEngine:
    block_pixels = BLOCK_PIXELS

    def __init__(
        self, model: Model, state: State, looks: Array, devices: Sequence[str], rows: int, mixed_precision: bool
    ) -> None:
        self.model, self.looks, self.rows = model, looks, rows
        kinds = {"cpu": mx.cpu, "cuda": mx.gpu}
        contexts = [kinds[kind](int(index or 0)) for kind, _, index in (device.partition(":") for device in devices)]
        self.is_compiled = contexts[0].device_type == "cpu" and suits(model.stage)
        # Beside our kernels MXNet has little to do, and its threads would spin on the cores that they need.
        mx.base.check_call(mx.base._LIB.MXSetNumOMPThreads(1 if self.is_compiled else usable_cores()))
        self.replicas = [
            _Replica(
                model, state, context, rows, CompiledTrunk(model, False, mixed_precision) if self.is_compiled else None
            )
            for context in contexts
        ]
        self.kvstore = mx.kv.create("device" if contexts[0].device_type == "gpu" else "local")
        self.kvstore.init("gradient", self.replicas[0].gradient)

    def hold(self, store: CropStore) -> bool:
        return False

    def stage(self, block: Block) -> list[Any]:
        assert block.crops is not None
        pixels = augment(
            block.crops, block.rows.ravel(), self.looks, block.looks.ravel(), channels_last=self.is_compiled
        )
        return list(zip(np.split(pixels, len(block.rows)), block.goals, strict=True))

    def step(self, batch: Any, lr: float) -> None:
        for index, replica in enumerate(self.replicas):
            mine = slice(index * self.rows, (index + 1) * self.rows)
            replica.differentiate(batch[0][mine], batch[1][mine], np.array([lr], np.float32))
        if len(self.replicas) > 1:
            gradients = [replica.gradient for replica in self.replicas]
            self.kvstore.push("gradient", gradients)
            self.kvstore.pull("gradient", gradients)
        for replica in self.replicas:
            replica.update()

    def metric_sums(self) -> Array:
        sums = np.sum([replica.sums.asnumpy() for replica in self.replicas], axis=(0, 1), dtype=float)
        for replica in self.replicas:
            replica.sums[:] = 0
        return np.asarray(sums)

    def state(self) -> State:
        return State.from_vectors(
            self.model, [vector.asnumpy() for vector in self.replicas[0].state], channels_last=False
        )

    def close(self) -> None:
        mx.nd.waitall()

    def profile(self, run: Callable[[], object], trace: Path) -> dict[str, float]:
        mx.profiler.set_config(
            filename=str(trace), aggregate_stats=True, profile_memory=False, profile_api=False, continuous_dump=False
        )
        mx.profiler.set_state("run")
        run()
        mx.nd.waitall()
        mx.profiler.dump()
        mx.profiler.set_state("stop")
        operators = json.loads(mx.profiler.dumps(reset=True, format="json"))["Time"]["operator"]
        return {name: float(figures["Total"]) for name, figures in operators.items()}
