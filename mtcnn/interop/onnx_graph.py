"""Values that look like NumPy's arrays, and record what is done to them as the nodes of an ONNX graph.

Floats are single and integers have 64 bits, since ONNX Runtime's web build has little else.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partialmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from mtcnn.runtime.arrays import Tensor
from mtcnn.runtime.errors import require

onnx = require("onnx", "onnx")

END = 2**62
_IR_VERSIONS = {13: 7, 16: 8}
_UFUNCS: dict[Any, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.minimum: "Min",
    np.maximum: "Max",
    np.absolute: "Abs",
    np.floor: "Floor",
    np.ceil: "Ceil",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.bitwise_and: "And",
    np.invert: "Not",
    np.matmul: "MatMul",
}


def _narrowed(dtype: Any) -> Any:
    return np.dtype({"f": np.float32, "i": np.int64}.get(np.dtype(dtype).kind, dtype))


def _tensor_type(dtype: Any, shape: Sequence[int | str | None]) -> Any:
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(_narrowed(dtype)), shape)


class Graph:
    def __init__(self, opset: int) -> None:
        self.opset, self._numbers = opset, itertools.count()
        # Those of the graph, or of the loop's body, that is being recorded.
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def _name(self, kind: str) -> str:
        return f"{kind}_{next(self._numbers)}"

    def input(self, dtype: Any, shape: Sequence[int | str | None], name: str = "") -> Value:
        value = Value(self, name or self._name("input"), _tensor_type(dtype, shape))
        self._inputs.append(onnx.helper.make_value_info(value.name, value.type))
        return value

    def constant(self, values: Tensor) -> Value:
        if isinstance(values, Value):
            return values
        array = np.asarray(values)
        tensor = onnx.numpy_helper.from_array(array.astype(_narrowed(array.dtype)), self._name("constant"))
        self._constants.append(tensor)
        return Value(self, tensor.name, _tensor_type(array.dtype, array.shape), tensor)

    def add(self, operator: str, *operands: Tensor, **attributes: object) -> Value:
        values = list(map(self.constant, operands))
        node = onnx.helper.make_node(operator, [it.name for it in values], [self._name(operator)], **attributes)
        self._nodes.append(node)
        (kind,) = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(operator, self.opset),
            node,
            {it.name: it.type for it in values},
            {it.name: it.content for it in values if it.content is not None},
        ).values()
        return Value(self, node.output[0], kind)

    def alike(self, *operands: Tensor) -> list[Value]:
        """In one type: floats, if any of them is."""
        dtypes = [it.dtype if isinstance(it, Value) else np.asarray(it).dtype for it in operands]
        dtype = np.float32 if any(it.kind == "f" for it in dtypes) else np.result_type(*dtypes)
        return [it.astype(dtype) if isinstance(it, Value) else self.constant(np.asarray(it, dtype)) for it in operands]

    def vector(self, *numbers: Tensor) -> Value:
        if not any(isinstance(it, Value) for it in numbers):
            return self.constant(numbers)
        return self.add("Concat", *(it.reshape(1) for it in self.alike(*numbers)), axis=0)

    def arange(self, count: Tensor) -> Value:
        return self.add("Range", 0, count, 1) if isinstance(count, Value) else self.constant(np.arange(count))

    def zeros(self, shape: Sequence[Tensor], dtype: Any = float) -> Value:
        zero = onnx.numpy_helper.from_array(np.zeros(1, _narrowed(dtype)))
        return self.add("ConstantOfShape", self.vector(*shape), value=zero)

    def loop(
        self,
        count: Tensor,
        state: Sequence[Tensor],
        step: Callable[..., Sequence[Value]],
        goes_on: Callable[..., Value] | None = None,
    ) -> list[Value]:
        """`state = step(turn, *state)`, `count` times or while `goes_on(*state)`. Only first axes may change."""
        first = list(map(self.constant, state))
        operands = [self.constant(it).name for it in (count, goes_on(*first) if goes_on else True, *first)]
        outer = self._inputs, self._nodes, self._constants
        self._inputs, self._nodes, self._constants = [], [], []
        turn, always = self.input(int, ()), self.input(bool, ())
        carried = [self.input(it.dtype, (None, *it.known_shape[1:])) for it in first]
        last = step(turn, *carried)
        results = zip((goes_on(*last) if goes_on else always, *last), (always, *carried), strict=True)
        body = self._closed("loop", {self._name("output"): (value, like.type) for value, like in results})
        self._inputs, self._nodes, self._constants = outer
        ends = [Value(self, self._name("Loop"), it.type) for it in carried]
        self._nodes.append(onnx.helper.make_node("Loop", operands, [it.name for it in ends], body=body))
        return ends

    def joined(self, count: Tensor, empty: Sequence[Tensor], part: Callable[[Value], Sequence[Value]]) -> list[Value]:
        """The results of `part(0)` to `part(count - 1)`, each kind end to end."""
        return self.loop(
            count, empty, lambda turn, *done: [_concatenate(self, it) for it in zip(done, part(turn), strict=True)]
        )

    def _closed(self, name: str, outputs: dict[str, tuple[Value, Any]]) -> Any:
        """Without what no output needs, of which ONNX Runtime would warn."""
        nodes, needed = [], set(outputs)
        named = [onnx.helper.make_node("Identity", [value.name], [output]) for output, (value, _) in outputs.items()]
        for node in reversed(self._nodes + named):
            if needed.intersection(node.output):
                nodes.append(node)
                needed |= _names_read(node)
        infos = [onnx.helper.make_value_info(output, kind) for output, (_, kind) in outputs.items()]
        constants = [it for it in self._constants if it.name in needed]
        return onnx.helper.make_graph(nodes[::-1], name, self._inputs, infos, constants)

    def model(self, name: str, outputs: Mapping[str, tuple[Value, Sequence[Any]]], notes: dict[str, str]) -> bytes:
        """Each output comes with its shape."""
        typed = {output: (value, _tensor_type(value.dtype, shape)) for output, (value, shape) in outputs.items()}
        model = onnx.helper.make_model(
            self._closed(name, typed),
            producer_name="mtcnn-cascade",
            ir_version=_IR_VERSIONS[self.opset],
            opset_imports=[onnx.helper.make_opsetid("", self.opset)],
        )
        onnx.helper.set_model_props(model, notes)
        return model.SerializeToString()


def _names_read(node: Any) -> set[str]:
    return set(node.input).union(*(_names_read(inner) for it in node.attribute for inner in it.g.node))


class Value(NDArrayOperatorsMixin):
    """A node's output. It has only as much of an array's interface as the cascade uses, and no views."""

    def __init__(self, graph: Graph, name: str, kind: Any, content: Any = None) -> None:
        self.graph, self.name, self.type, self.content = graph, name, kind, content

    def __bool__(self) -> bool:
        raise TypeError("a graph's values are not known while it is recorded, so nothing may branch on them")

    __iter__ = None  # Python would otherwise index for ever.

    def then(self, operator: str, *operands: Tensor, **attributes: object) -> Value:
        return self.graph.add(operator, self, *operands, **attributes)

    @property
    def dtype(self) -> Any:
        return onnx.helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type)

    @property
    def known_shape(self) -> tuple[int | None, ...]:
        return tuple(it.dim_value if it.HasField("dim_value") else None for it in self.type.tensor_type.shape.dim)

    @property
    def shape(self) -> tuple[Tensor, ...]:
        """Numbers for the sides that are fixed, and values for the others."""
        found = self.then("Shape")
        return tuple(found[axis] if side is None else side for axis, side in enumerate(self.known_shape))

    def astype(self, dtype: Any) -> Value:
        wanted = _narrowed(dtype)
        return self if wanted == self.dtype else self.then("Cast", to=onnx.helper.np_dtype_to_tensor_dtype(wanted))

    def reshape(self, *shape: Tensor) -> Value:
        name = self.then("Reshape", self.graph.vector(*shape)).name
        known = [None if isinstance(side, Value) or side < 0 else side for side in shape]
        return Value(self.graph, name, _tensor_type(self.dtype, known))

    def transpose(self, *axes: int) -> Value:
        return self.then("Transpose", perm=axes)

    def clip(self: Tensor, min: Tensor = None, max: Tensor = None) -> Tensor:
        raised = self if min is None else np.maximum(self, min)
        return raised if max is None else np.minimum(raised, max)

    def sum(self, axis: int) -> Value:
        return self.then("ReduceSum", [axis], keepdims=0)

    def _reduced(self, operator: str) -> Value:
        return self.then(operator, keepdims=0)

    min, max = partialmethod(_reduced, "ReduceMin"), partialmethod(_reduced, "ReduceMax")

    def __getitem__(self, key: Any) -> Value:
        parts, value, axis = key if isinstance(key, tuple) else (key,), self, 0
        for part in parts:
            if part is Ellipsis:
                axis += len(self.known_shape) - sum(it is not None and it is not Ellipsis for it in parts)
            elif part is None:
                value, axis = value.then("Unsqueeze", [axis]), axis + 1
            elif isinstance(part, slice):
                value, axis = value._sliced(axis, part), axis + 1
            else:
                index = self.graph.constant(part)
                index = np.where(index)[0] if index.dtype == bool else index  # type: ignore
                value, axis = value.then("Gather", index, axis=axis), axis + len(index.known_shape)
        return value

    def _sliced(self, axis: int, part: slice) -> Value:
        given = part.start, part.stop, part.step
        if all(it is None for it in given):
            return self
        start, stop, step = (usual if it is None else it for it, usual in zip(given, (0, END, 1), strict=True))
        name = self.then("Slice", *map(self.graph.vector, (start, stop, axis, step))).name
        shape = list(self.known_shape)
        side = None if any(isinstance(it, Value) for it in given) else shape[axis]
        shape[axis] = None if side is None else len(range(side)[part])
        return Value(self.graph, name, _tensor_type(self.dtype, shape))

    def __setitem__(self, key: tuple[slice, int | slice], columns: Value) -> None:
        """Only whole columns of a table."""
        rows, chosen = key
        assert rows == slice(None)
        places = np.atleast_1d(np.arange(self.shape[1])[chosen])
        updates = columns.reshape(-1, len(places))
        indices = self.graph.add("Expand", places, updates.then("Shape"))
        self.name, self.content = self.then("ScatterElements", indices, updates, axis=1).name, None

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Tensor, out: Any = None) -> Tensor:
        """`x += y` gives a new value, and changes no other name for x."""
        if ufunc is np.log2:
            return self.astype(float).then("Log") / np.log(2)
        if method != "__call__" or ufunc not in _UFUNCS:
            return NotImplemented
        values = self.graph.alike(*operands)
        return self.graph.add(_UFUNCS[ufunc], *(it.astype(float) if ufunc is np.divide else it for it in values))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Tensor:
        return _FUNCTIONS[function](self.graph, *args, **kwargs) if function in _FUNCTIONS else NotImplemented


def _where(graph: Graph, condition: Value, *choices: Tensor) -> Tensor:
    if choices:
        return graph.add("Where", condition, *graph.alike(*choices))
    places = condition.then("NonZero")
    return tuple(places[axis] for axis in range(len(condition.known_shape)))


def _concatenate(graph: Graph, parts: Sequence[Tensor], axis: int = 0) -> Value:
    return graph.add("Concat", *graph.alike(*parts), axis=axis)


_FUNCTIONS: dict[Any, Callable[..., Tensor]] = {
    np.where: _where,
    np.concatenate: _concatenate,
    np.column_stack: lambda graph, columns: _concatenate(graph, [it[:, None] for it in columns], 1),
    np.compress: lambda graph, condition, values: graph.constant(values)[condition],
}
