"""A net as MXNet's symbol JSON and params, with the layer names of Seanlinx/mtcnn."""

import tempfile
from pathlib import Path
from typing import Any

from mtcnn.interop.seanlinx import layer_names
from mtcnn.interop.two_class import split_heads
from mtcnn.nets.forward import trunk
from mtcnn.nets.layers import POOL_STRIDE, Layer
from mtcnn.nets.weights import Net
from mtcnn.runtime.arrays import Array
from mtcnn.runtime.errors import MtcnnError, install_hint
from mtcnn.runtime.mxnet_import import import_mxnet, mxnet_hint


class _Recorder:
    """`Ops` that build a symbol of MXNet's plainest operators. A parameter is its name among `arrays`."""

    def __init__(self, sym: Any, arrays: dict[str, Array]) -> None:
        self.sym, self.arrays = sym, arrays

    def convolve(self, x: Any, weight: str, bias: str, layer: Layer, flat: bool) -> Any:
        if (name := weight.removesuffix("_weight")).startswith("fc"):
            self.arrays[weight] = self.arrays[weight].reshape(layer.channels, -1)
            return self.sym.FullyConnected(x, num_hidden=layer.channels, name=name)
        shape = {"kernel": (layer.kernel,) * 2, "stride": (layer.stride,) * 2}
        return self.sym.Convolution(x, num_filter=layer.channels, name=name, **shape)

    def relu(self, x: Any, layer: Layer) -> Any:
        return self.sym.Activation(x, act_type="relu", name=f"{layer.name}_relu")

    def prelu(self, x: Any, slope: str, layer: Layer, flat: bool) -> Any:
        return self.sym.LeakyReLU(x, act_type="prelu", name=slope.removesuffix("_gamma"))

    def pool(self, x: Any, layer: Layer, overhangs: bool) -> Any:
        shape = {"kernel": (layer.pool,) * 2, "stride": (POOL_STRIDE,) * 2, "pooling_convention": "full"}
        return self.sym.Pooling(x, pool_type="max", name=layer.name.replace("conv", "pool"), **shape)


def export_net(net: Net) -> dict[str, bytes]:
    """File name -> content."""
    try:
        mx = import_mxnet()
    except (ImportError, OSError) as error:
        raise MtcnnError(f"this needs MXNet ({error}); {install_hint('train')}, and then {mxnet_hint()}") from error
    names, heads = layer_names(net.stage)
    ops = _Recorder(mx.sym, {theirs: net.parameters[ours] for ours, theirs in names.items()})
    features, outputs = trunk(ops, net.stage, names, mx.sym.var("data")), []
    weights, biases = (split_heads(net.parameters[f"head.{part}"]) for part in ("weight", "bias"))
    for name, weight, bias in zip(heads, weights, biases, strict=False):
        ops.arrays |= {f"{name}_weight": weight, f"{name}_bias": bias}
        outputs.append(ops.convolve(features, f"{name}_weight", f"{name}_bias", Layer(name, len(bias), 1), False))
    symbol = mx.sym.Group([mx.sym.softmax(outputs[0], axis=1, name="prob"), *outputs[1:]])
    with tempfile.TemporaryDirectory() as folder:
        arrays = {f"arg:{name}": mx.nd.array(array) for name, array in ops.arrays.items()}
        mx.nd.save(str(path := Path(folder, "params")), arrays)
        return {
            f"{net.stage.name}-symbol.json": symbol.tojson().encode(),
            f"{net.stage.name}-0000.params": path.read_bytes(),
        }
