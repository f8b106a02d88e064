"""Translation rules for the JAX primitives that only rearrange elements, written in NumPy.

A rule takes the graph, the primitive's parameters and its operands. These rules also work on
constants.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from jax.lax import GatherDimensionNumbers, GatherScatterMode

from surefoot.deploy.onnx.graph import Constant, Graph, Shape, Tensor, UnsupportedError, Value

Params = Mapping[str, Any]
Rule = Callable[..., Value | list[Value]]

_OUT_OF_BOUNDS = -1


def _rearrangement(move: Callable[..., Constant]) -> Rule:
    return lambda graph, params, *operands: graph.rearrange(partial(move, params), *operands)


def _require_constant(index: Value) -> Constant:
    if isinstance(index, Tensor):
        raise UnsupportedError(
            "Its index depends on the inputs. Use a constant index, or choose with jnp.where or "
            "with jax.nn.one_hot(index, len(table)) @ table. One row of a constant table works too."
        )
    return index


def _broadcast(params: Params, x: Constant) -> Constant:
    shape = params["shape"]
    new_axes = [axis for axis in range(len(shape)) if axis not in params["broadcast_dimensions"]]
    return np.broadcast_to(np.expand_dims(x, tuple(new_axes)), shape)


def _reshape(params: Params, x: Constant) -> Constant:
    return x.transpose(params["dimensions"] or range(x.ndim)).reshape(params["new_sizes"])


def _slice(params: Params, x: Constant) -> Constant:
    strides = params["strides"] or [1] * x.ndim
    return x[tuple(map(slice, params["start_indices"], params["limit_indices"], strides))]


def _pad(params: Params, x: Constant, padding: Constant) -> Constant:
    for axis, (before, after, between) in enumerate(params["padding_config"]):
        x = np.moveaxis(x, axis, 0)
        size = before + len(x) + max(len(x) - 1, 0) * between + after
        places = before + np.arange(len(x)) * (between + 1)
        kept = (places >= 0) & (places < size)  # negative padding crops
        padded = np.full((size, *x.shape[1:]), padding)
        padded[places[kept]] = x[kept]
        x = np.moveaxis(padded, 0, axis)
    return x


def _split(graph: Graph, params: Params, x: Value) -> list[Value]:
    axis = params["axis"]
    runs = np.split(np.arange(x.shape[axis]), np.cumsum(params["sizes"])[:-1])
    return [graph.rearrange(partial(np.take, indices=run, axis=axis), x) for run in runs]


def _unstack(graph: Graph, params: Params, x: Value) -> list[Value]:
    axis = params["axis"]
    return [
        graph.rearrange(partial(np.take, indices=i, axis=axis), x) for i in range(x.shape[axis])
    ]


def _window(shape: Shape, sizes: Shape, starts: Sequence[Value]) -> Constant:
    """The flat positions in a window, which is shifted if need be to fit inside the array."""
    corner = np.clip([_require_constant(start) for start in starts], 0, np.subtract(shape, sizes))
    return np.arange(math.prod(shape)).reshape(shape)[tuple(map(slice, corner, corner + sizes))]


def _windows(
    shape: Shape, sizes: Shape, indices: Constant, axes: GatherDimensionNumbers, mode: Any
) -> Constant:
    """The flat position of each element that a gather reads, or _OUT_OF_BOUNDS."""
    starts = np.zeros((*indices.shape[:-1], len(shape)), np.int64)
    starts[..., list(axes.start_index_map)] = indices
    counters = np.indices(indices.shape[:-1])
    starts[..., list(axes.operand_batching_dims)] = np.moveaxis(
        counters[list(axes.start_indices_batching_dims)], 0, -1
    )
    corners = np.clip(starts, 0, np.subtract(shape, sizes))
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    dropped = (*axes.collapsed_slice_dims, *axes.operand_batching_dims)
    offsets = _window(shape, sizes, [np.array(0)] * len(shape)).squeeze(dropped)
    positions = np.asarray(np.add.outer(corners @ np.array(strides, np.int64), offsets))
    if mode == GatherScatterMode.FILL_OR_DROP:
        positions[(corners != starts).any(axis=-1)] = _OUT_OF_BOUNDS
    return np.moveaxis(positions, range(-offsets.ndim, 0), axes.offset_dims)


def _gather(graph: Graph, params: Params, x: Value, indices: Value) -> Value:
    sources = _windows(
        x.shape,
        params["slice_sizes"],
        _require_constant(indices),
        params["dimension_numbers"],
        params["mode"],
    )
    if _OUT_OF_BOUNDS not in sources:
        return graph.rearrange(lambda x: x.take(sources), x)
    fill = np.array(params["fill_value"], x.dtype)
    return graph.rearrange(lambda x, fill: np.append(x, fill)[sources], x, fill)


def _overwrite(graph: Graph, x: Value, targets: Constant, updates: Value) -> Value:
    def write(x: Constant, updates: Constant) -> Constant:
        x = x.copy()
        x.put(targets[targets != _OUT_OF_BOUNDS], updates[targets != _OUT_OF_BOUNDS])
        return x

    return graph.rearrange(write, x, updates)


def _scatter_targets(params: Params, x: Value, indices: Value, updates: Value) -> Constant:
    """A scatter writes where the gather of the same geometry reads."""
    axes = GatherDimensionNumbers(*params["dimension_numbers"])
    dropped = (*axes.collapsed_slice_dims, *axes.operand_batching_dims)
    window = (updates.shape[axis] for axis in axes.offset_dims)
    sizes = tuple(1 if axis in dropped else next(window) for axis in range(len(x.shape)))
    return _windows(x.shape, sizes, _require_constant(indices), axes, params["mode"])


def _scatter(graph: Graph, params: Params, x: Value, indices: Value, updates: Value) -> Value:
    if params["update_jaxpr"] is not None:
        raise UnsupportedError("Write x.at[i].apply(f) as x.at[i].set(f(x[i])).")
    return _overwrite(graph, x, _scatter_targets(params, x, indices, updates), updates)


def accumulate(
    op: str, graph: Graph, params: Params, x: Value, indices: Value, updates: Value
) -> Value:
    """The rule for `x.at[indices].add(updates)` and similar. Repeated indices apply in turn."""
    targets = _scatter_targets(params, x, indices, updates).ravel()
    pending = np.flatnonzero(targets != _OUT_OF_BOUNDS)
    while pending.size:
        places, first = np.unique(targets[pending], return_index=True)
        old = graph.rearrange(partial(np.take, indices=places), x)
        change = graph.rearrange(partial(np.take, indices=pending[first]), updates)
        x = _overwrite(graph, x, places, graph.elementwise(op, old, change))
        pending = np.delete(pending, first)
    return x


def _dynamic_slice(graph: Graph, params: Params, x: Value, *starts: Value) -> Value:
    sizes, (first, *others) = params["slice_sizes"], starts
    if isinstance(first, Tensor) and not isinstance(x, Tensor) and sizes[0] == 1:
        rows = x.take(_window(x.shape, (len(x), *sizes[1:]), [np.array(0), *others]))
        index = graph.elementwise("Min", graph.elementwise("Max", first, 0), len(x) - 1)
        return graph.reshape(graph.node("Gather", [rows, index], sizes[1:], x.dtype), sizes)
    sources = _window(x.shape, sizes, starts)
    return graph.rearrange(lambda x: x.take(sources), x)


def _dynamic_update(graph: Graph, _: Params, x: Value, update: Value, *starts: Value) -> Value:
    return _overwrite(graph, x, _window(x.shape, update.shape, starts), update)


RULES: dict[str, Rule] = {
    "broadcast_in_dim": _rearrangement(_broadcast),
    "concatenate": _rearrangement(lambda params, *xs: np.concatenate(xs, params["dimension"])),
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update,
    "gather": _gather,
    "pad": _rearrangement(_pad),
    "reshape": _rearrangement(_reshape),
    "rev": _rearrangement(lambda params, x: np.flip(x, params["dimensions"])),
    "scatter": _scatter,
    "slice": _rearrangement(_slice),
    "split": _split,
    "squeeze": _rearrangement(lambda params, x: x.squeeze(params["dimensions"])),
    "stack": _rearrangement(lambda params, *xs: np.stack(xs, params["axis"])),
    "tile": _rearrangement(lambda params, x: np.tile(x, params["reps"])),
    "transpose": _rearrangement(lambda params, x: x.transpose(params["permutation"])),
    "unstack": _unstack,
    **dict.fromkeys(
        ("copy", "device_put", "name", "optimization_barrier", "stop_gradient"),
        lambda graph, params, *operands: list(operands),
    ),
}
