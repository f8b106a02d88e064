"""An ONNX graph under construction, written as if for one sample.

Every tensor carries a leading batch axis that its `shape` leaves out. Constants are NumPy arrays
and have no batch axis, which ONNX's broadcasting makes up for.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

Shape = tuple[int, ...]
Constant = NDArray[Any]


@dataclass(frozen=True)
class Tensor:
    """A value that depends on the inputs."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]


Value = Tensor | Constant

_PREDICATES = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}


class UnsupportedError(Exception):
    """An operation has no translation. The message says what to write instead."""


class Graph:
    def __init__(self, inputs: Mapping[str, Shape]) -> None:
        self.inputs = [
            Tensor(name, tuple(shape), np.dtype(np.float32)) for name, shape in inputs.items()
        ]
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, Constant] = {}
        sizes = self.node("Shape", self.inputs[:1], (), np.int64)
        self._batch_size = self.node("Gather", [sizes, np.zeros(1, np.int64)], (), np.int64)

    def node(
        self, op: str, operands: Sequence[Value], shape: Shape, dtype: DTypeLike, **attributes: Any
    ) -> Tensor:
        """Add an ONNX operator whose result the caller knows to have this shape and type."""
        result = Tensor(f"{op}:{len(self._nodes)}", shape, np.dtype(dtype))
        names = [self._name(operand) for operand in operands]
        self._nodes.append(helper.make_node(op, names, [result.name], **attributes))
        return result

    def elementwise(self, op: str, *operands: Value | float, **attributes: Any) -> Tensor:
        """Add an operator that broadcasts. Python numbers take the type of the other operands."""
        typed = operands[1:] if op == "Where" else operands
        dtype = next(x.dtype for x in typed if isinstance(x, Tensor | np.ndarray))
        values = [x if isinstance(x, Tensor | np.ndarray) else np.array(x, dtype) for x in operands]
        if not any(isinstance(x, Tensor) for x in values):
            values[0] = self._batched(values[0])
        shape = np.broadcast_shapes(*(x.shape for x in values))
        # Pad the ranks, or broadcasting would align a tensor's batch axis with another axis.
        values = [
            self.reshape(x, (1,) * (len(shape) - len(x.shape)) + x.shape)
            if isinstance(x, Tensor)
            else x
            for x in values
        ]
        return self.node(op, values, shape, bool if op in _PREDICATES else dtype, **attributes)

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        if not isinstance(x, Tensor):
            return x.astype(dtype)
        if x.dtype == dtype:
            return x
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.node("Cast", [x], x.shape, dtype, to=to)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        if x.shape == shape:
            return x
        return self.node("Reshape", [x, np.array((0, *shape), np.int64)], shape, x.dtype)

    def rearrange(self, move: Callable[..., Constant], *operands: Value) -> Value:
        """Apply any NumPy function that only moves, repeats or drops its operands' elements.

        Running it on the elements' positions shows where each goes, so one Gather does the work.
        """
        if not any(isinstance(x, Tensor) for x in operands):
            return np.asarray(move(*operands))
        positions, total = [], 0
        for x in operands:
            size = math.prod(x.shape)
            positions.append(np.arange(total, total + size, dtype=np.int32).reshape(x.shape))
            total += size
        sources = np.asarray(move(*positions))
        if sources.size == 0:
            return sources.astype(operands[0].dtype)

        pieces = [self._batched(x) for x in operands if math.prod(x.shape)]
        flat_source = pieces[0]
        if len(pieces) > 1:
            flat = [self.reshape(piece, (math.prod(piece.shape),)) for piece in pieces]
            flat_source = self.node("Concat", flat, (total,), flat_source.dtype, axis=1)
        if np.array_equal(sources.ravel(), np.arange(total)):
            return self.reshape(flat_source, sources.shape)
        flat_source = self.reshape(flat_source, (total,))
        return self.node("Gather", [flat_source, sources], sources.shape, flat_source.dtype, axis=1)

    def finish(self, outputs: Mapping[str, Value]) -> onnx.GraphProto:
        """The graph, without whatever the outputs do not depend on."""
        results = {name: self._batched(value) for name, value in outputs.items()}
        naming = [helper.make_node("Identity", [x.name], [name]) for name, x in results.items()]
        needed, nodes = set(results), []
        for node in reversed(self._nodes + naming):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        return helper.make_graph(
            nodes[::-1],
            "surefoot",
            [_describe(x) for x in self.inputs],
            [_describe(replace(x, name=name)) for name, x in results.items()],
            [numpy_helper.from_array(x, n) for n, x in self._constants.items() if n in needed],
        )

    def _name(self, x: Value) -> str:
        if isinstance(x, Tensor):
            return x.name
        name = f"constant:{len(self._constants)}"
        self._constants[name] = x
        return name

    def _batched(self, x: Value) -> Tensor:
        if isinstance(x, Tensor):
            return x
        ones = np.ones(x.ndim, np.int64)
        repeats = self.node("Concat", [self._batch_size, ones], (), np.int64, axis=0)
        return self.node("Tile", [x[None], repeats], x.shape, x.dtype)


def _describe(x: Tensor) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(x.dtype)
    return helper.make_tensor_value_info(x.name, element_type, ["batch", *x.shape])
