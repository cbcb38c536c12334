"""What an engine trains: a stage's parameters as one flat vector, and their starting values."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mtcnn.nets.layers import BOX, LANDMARKS, Stage
from mtcnn.runtime.arrays import Array


@dataclass(frozen=True)
class Model:
    stage: Stage
    landmarks: bool
    weight_decay: float
    rates_own_box: bool = False

    @property
    def outputs(self) -> int:
        return LANDMARKS.stop if self.landmarks else BOX.stop

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """In the vector's order: the hidden layers' kernels, then everything else."""
        shapes = self.stage.shapes(self.landmarks)
        return {name: shapes[name] for name in self.kernels} | shapes

    @cached_property
    def kernels(self) -> list[str]:
        return [f"{layer.name}.weight" for layer in self.stage.layers]

    @cached_property
    def spans(self) -> dict[str, slice]:
        ends = np.cumsum([0, *map(math.prod, self.shapes.values())]).tolist()
        return {name: slice(start, end) for name, start, end in zip(self.shapes, ends, ends[1:], strict=False)}

    @cached_property
    def rest(self) -> slice:
        """The span of the head, the biases and the slopes."""
        return slice(self.spans[self.kernels[-1]].stop, self.spans["head.bias"].stop)

    def flatten(self, arrays: dict[str, Array], channels_last: bool) -> Array:
        ordered = (
            np.moveaxis(arrays[name], 1, -1) if channels_last and len(shape) > 1 else arrays[name]
            for name, shape in self.shapes.items()
        )
        return np.concatenate([array.ravel() for array in ordered]).astype(np.float32)

    def unflatten(self, vector: Array, channels_last: bool) -> dict[str, Array]:
        arrays = {}
        for name, shape in self.shapes.items():
            part = vector[self.spans[name]]
            moved = channels_last and len(shape) > 1
            arrays[name] = (
                np.moveaxis(part.reshape(shape[0], *shape[2:], shape[1]), -1, 1) if moved else part.reshape(shape)
            )
        return arrays

    def floors(self) -> Array:
        """The least value of each entry of `rest`. Pooling before PReLU is exact only while slopes are not negative."""
        floors = np.full(self.rest.stop, np.finfo(np.float32).min, np.float32)
        for layer in self.stage.layers:
            if layer.leaky and layer.pool and layer.pool_first:
                floors[self.spans[f"{layer.name}.slope"]] = 0
        return floors[self.rest]

    def initial_parameters(self, seed: int, start: dict[str, Array] | None = None) -> dict[str, Array]:
        """Random values, overlaid with `start`, whose head may have fewer outputs."""
        rng, arrays = np.random.default_rng([seed, self.stage.crop_size]), {}
        for name, shape in self.shapes.items():
            if name.endswith(".weight"):
                arrays[name] = rng.normal(
                    0, (1.2 if name in self.kernels else 0.05) / math.sqrt(math.prod(shape[1:])), shape
                )
            else:
                arrays[name] = np.full(shape, 0.2 if name.endswith(".slope") else 0.0)
        arrays["head.bias"][LANDMARKS] = 0.5
        for name, array in (start or {}).items():
            arrays[name][: len(array)] = array[: len(arrays[name])]
        return {name: array.astype(np.float32) for name, array in arrays.items()}


@dataclass(frozen=True)
class State:
    """All that an engine needs to go on. It reads the same on either engine."""

    parameters: dict[str, Array]
    momentum: dict[str, Array]
    variance: Array

    @classmethod
    def at_rest(cls, model: Model, parameters: dict[str, Array]) -> State:
        momentum = {name: np.zeros_like(array) for name, array in parameters.items()}
        return cls(parameters, momentum, np.zeros(model.rest.stop - model.rest.start, np.float32))

    def to_vectors(self, model: Model, channels_last: bool) -> list[Array]:
        return [
            model.flatten(self.parameters, channels_last),
            model.flatten(self.momentum, channels_last),
            self.variance,
        ]

    @classmethod
    def from_vectors(cls, model: Model, vectors: list[Array], channels_last: bool) -> State:
        return cls(model.unflatten(vectors[0], channels_last), model.unflatten(vectors[1], channels_last), vectors[2])
