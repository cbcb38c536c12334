"""The training symbols, from MXNet's stock operators. Import this only after `configure_process`."""

from typing import Any

from mtcnn.nets.forward import head, trunk
from mtcnn.nets.layers import POOL_STRIDE, Layer
from mtcnn.runtime.mxnet_import import import_mxnet
from mtcnn.training.graph import losses
from mtcnn.training.model import Model
from mtcnn.training.optimiser import update

sym = import_mxnet().sym

STATE_NAMES = ("parameters", "momentum", "variance")


class SymbolOps:
    def convolve(self, x: Any, weight: Any, bias: Any, layer: Layer, flat: bool) -> Any:
        if flat:
            return sym.FullyConnected(x, weight.reshape((layer.channels, -1)), bias, num_hidden=layer.channels)
        shape = {"kernel": (layer.kernel,) * 2, "stride": (layer.stride,) * 2}
        return sym.Convolution(x, weight, bias, num_filter=layer.channels, **shape)

    def relu(self, x: Any, layer: Layer) -> Any:
        return sym.Activation(x, act_type="relu")

    def pool(self, x: Any, layer: Layer, overhangs: bool) -> Any:
        rounding = "full" if overhangs else "valid"
        return sym.Pooling(
            x, kernel=(layer.pool,) * 2, stride=(POOL_STRIDE,) * 2, pool_type="max", pooling_convention=rounding
        )

    def prelu(self, x: Any, slope: Any, layer: Layer, flat: bool) -> Any:
        # MXNet's own PReLU spends most of a step summing the slopes' gradient. As a depthwise convolution or a
        # diagonal matrix, the same sum runs in an optimised kernel.
        positive, channels = self.relu(x, layer), layer.channels
        if flat:
            return positive + sym.FullyConnected(x - positive, sym.diag(slope), num_hidden=channels, no_bias=True)
        slopes = slope.reshape((channels, 1, 1, 1))
        return positive + sym.Convolution(
            x - positive, slopes, kernel=(1, 1), num_filter=channels, num_group=channels, no_bias=True
        )

    def full_precision(self, x: Any) -> Any:
        return x

    working_precision = full_precision

    def part(self, x: Any, axis: int, span: slice) -> Any:
        return sym.slice_axis(x, axis=axis, begin=span.start, end=span.stop)

    def join(self, parts: list[Any], axis: int) -> Any:
        return sym.concat(*parts, dim=axis)

    def softplus(self, x: Any) -> Any:
        return sym.Activation(x, act_type="softrelu")

    def gram(self, x: Any, rows: int) -> Any:
        # `dot` would wake OpenBLAS, whose threads then fight OpenMP's for the cores.
        return sym.FullyConnected(x, x, num_hidden=rows, no_bias=True)

    def add_product(self, x: Any, a: Any, columns: int, x_factor: float, product_factor: float) -> Any:
        return x_factor * x + sym.FullyConnected(product_factor * a, x.transpose(), num_hidden=columns, no_bias=True)

    constant = staticmethod(sym.stop_gradient)
    maximum = staticmethod(sym.maximum)
    greater = staticmethod(sym.broadcast_greater)
    scale = staticmethod(sym.broadcast_mul)


def training_symbol(model: Model, with_trunk: bool = True) -> Any:
    """From `data`, `goals` and the parameters to the loss and metric terms. `data` is pixels, or the head's input."""
    ops, parameters = SymbolOps(), {name: sym.var(name, shape=shape) for name, shape in model.shapes.items()}
    features = trunk(ops, model.stage, parameters, sym.var("data")) if with_trunk else sym.var("data")
    predicted = head(ops, parameters, features, model.outputs)
    terms, measured = losses(ops, predicted, sym.var("goals"), model.outputs, model.rates_own_box)
    return sym.Group([sym.make_loss(terms), measured])


def update_symbol(model: Model) -> Any:
    state = [sym.var(name) for name in STATE_NAMES]
    return sym.Group(update(SymbolOps(), model, state, sym.var("gradient"), sym.var("floors"), sym.var("lr")))
