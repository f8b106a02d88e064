"""Translation rules from JAX's arithmetic and logic primitives to ONNX.

A rule takes the graph, the primitive's parameters and its operands, of which at least one is a
tensor. To support another primitive, add it to `RULES`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from jax.lax import RoundingMethod

from surefoot.deploy.onnx.graph import Graph, Tensor, UnsupportedError, Value
from surefoot.deploy.onnx.indexing import Params, Rule, accumulate

# Primitives with a direct ONNX equivalent, and the NumPy function that folds them for constants.
_ELEMENTWISE: dict[str, tuple[str, Callable[..., Any]]] = {
    "abs": ("Abs", np.abs),
    "acos": ("Acos", np.arccos),
    "acosh": ("Acosh", np.arccosh),
    "add": ("Add", np.add),
    "add_any": ("Add", np.add),
    "and": ("And", np.bitwise_and),
    "asin": ("Asin", np.arcsin),
    "asinh": ("Asinh", np.arcsinh),
    "atan": ("Atan", np.arctan),
    "atanh": ("Atanh", np.arctanh),
    "ceil": ("Ceil", np.ceil),
    "cos": ("Cos", np.cos),
    "cosh": ("Cosh", np.cosh),
    "div": ("Div", np.divide),  # for integers, the cast that follows truncates as JAX does
    "eq": ("Equal", np.equal),
    "exp": ("Exp", np.exp),
    "floor": ("Floor", np.floor),
    "ge": ("GreaterOrEqual", np.greater_equal),
    "gt": ("Greater", np.greater),
    "le": ("LessOrEqual", np.less_equal),
    "log": ("Log", np.log),
    "lt": ("Less", np.less),
    "max": ("Max", np.maximum),
    "min": ("Min", np.minimum),
    "mul": ("Mul", np.multiply),
    "neg": ("Neg", np.negative),
    "not": ("Not", np.invert),
    "or": ("Or", np.bitwise_or),
    "pow": ("Pow", np.power),
    "sign": ("Sign", np.sign),
    "sin": ("Sin", np.sin),
    "sinh": ("Sinh", np.sinh),
    "sqrt": ("Sqrt", np.sqrt),
    "sub": ("Sub", np.subtract),
    "tan": ("Tan", np.tan),
    "tanh": ("Tanh", np.tanh),
    "xor": ("Xor", np.bitwise_xor),
}
_LOGIC = {"And", "Not", "Or", "Xor"}


def _elementwise(op: str, graph: Graph, _: Params, *operands: Value) -> Value:
    boolean = operands[0].dtype == bool
    if op in _LOGIC and not boolean:
        raise UnsupportedError("It works on the bits of integers. Use booleans, or // and %.")
    if boolean and op not in _LOGIC:  # ONNX neither orders booleans nor adds them
        operands = tuple(graph.cast(x, np.int32) for x in operands)
        return graph.cast(graph.elementwise(op, *operands), bool)
    return graph.elementwise(op, *operands)


def _formula(formula: Callable[..., Value]) -> Rule:
    return lambda graph, params, *operands: formula(graph.elementwise, *operands)


def _atan2(op: Callable[..., Tensor], y: Value, x: Value) -> Value:
    def negative(z: Value) -> Value:  # counting -0.0, which decides between pi and -pi
        return op("Or", op("Less", z, 0), op("Less", op("Reciprocal", z), 0))

    acute = op("Where", op("Equal", y, 0), 0, op("Atan", op("Abs", op("Div", y, x))))
    angle = op("Where", negative(x), op("Sub", math.pi, acute), acute)
    return op("Where", negative(y), op("Neg", angle), angle)


def _round(graph: Graph, params: Params, x: Value) -> Value:
    op = graph.elementwise
    nearest = op("Round", x)
    if params["rounding_method"] == RoundingMethod.TO_NEAREST_EVEN:
        return nearest
    tie = op("Equal", op("Abs", op("Sub", x, nearest)), 0.5)
    return op("Where", tie, op("Add", x, op("Mul", op("Sign", x), 0.5)), nearest)


def _select(graph: Graph, _: Params, which: Value, *cases: Value) -> Value:
    dtype = cases[0].dtype
    if dtype == np.bool_:  # ONNX Runtime has no Where for booleans
        cases = tuple(graph.cast(case, np.int32) for case in cases)
    chosen = cases[0]
    for number, case in enumerate(cases[1:], start=1):
        wanted = which if which.dtype == bool else graph.elementwise("Equal", which, number)
        chosen = graph.elementwise("Where", wanted, case, chosen)
    return graph.cast(chosen, dtype)


def _reduce(op: str, graph: Graph, params: Params, x: Value) -> Value:
    if not params["axes"]:  # ONNX would read no axes as all axes
        return x
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in params["axes"])
    axes = [axis + 1 for axis in params["axes"]]
    numbers = graph.cast(x, np.int32) if x.dtype == bool else x
    if op in ("ArgMax", "ArgMin"):
        index = graph.node(op, [numbers], shape, np.int64, axis=axes[0], keepdims=0)
        return graph.cast(index, params["index_dtype"])
    reduced = graph.node(op, [numbers], shape, numbers.dtype, axes=axes, keepdims=0)
    return graph.cast(reduced, x.dtype)


def _cumsum(graph: Graph, params: Params, x: Value) -> Value:
    axis = np.array(params["axis"] + 1, np.int64)
    return graph.node("CumSum", [x, axis], x.shape, x.dtype, reverse=int(params["reverse"]))


def _dot(graph: Graph, params: Params, a: Value, b: Value) -> Value:
    (a_contracted, b_contracted), (a_batch, b_batch) = params["dimension_numbers"]
    a_free = [axis for axis in range(len(a.shape)) if axis not in (*a_contracted, *a_batch)]
    b_free = [axis for axis in range(len(b.shape)) if axis not in (*b_contracted, *b_batch)]
    shape = (*(a.shape[axis] for axis in (*a_batch, *a_free)), *(b.shape[axis] for axis in b_free))
    dtype = params["preferred_element_type"] or a.dtype
    numeric = np.int32 if dtype == np.bool_ else dtype

    def grouped(x: Value, *groups: list[int]) -> Value:
        order = [axis for group in groups for axis in group]
        sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
        return graph.cast(graph.rearrange(lambda x: x.transpose(order).reshape(sizes), x), numeric)

    # A layer's weights go on the right of a plain matrix product, where runtimes look for them.
    if not (a_batch or a_free or isinstance(b, Tensor)):
        left, right = grouped(a, a_contracted), grouped(b, b_contracted, b_free)
    elif not (a_batch or b_free or isinstance(a, Tensor)):
        left, right = grouped(b, b_contracted), grouped(a, a_contracted, a_free)
    else:
        left, right = (
            grouped(a, a_batch, a_free, a_contracted),
            grouped(b, b_batch, b_contracted, b_free),
        )
    product = graph.node("MatMul", [left, right], (*left.shape[:-1], right.shape[-1]), numeric)
    return graph.cast(graph.reshape(product, shape), dtype)


RULES: dict[str, Rule] = {
    **{name: partial(_elementwise, op) for name, (op, _) in _ELEMENTWISE.items()},
    "argmax": partial(_reduce, "ArgMax"),
    "argmin": partial(_reduce, "ArgMin"),
    "atan2": _formula(_atan2),
    "cbrt": _formula(lambda op, x: op("Mul", op("Sign", x), op("Pow", op("Abs", x), 1 / 3))),
    "clamp": _formula(lambda op, low, x, high: op("Min", op("Max", x, low), high)),
    "convert_element_type": lambda graph, params, x: graph.cast(x, params["new_dtype"]),
    "cumsum": _cumsum,
    "dot_general": _dot,
    "erf": _formula(lambda op, x: op("Erf", x)),
    "erfc": _formula(lambda op, x: op("Sub", 1, op("Erf", x))),
    "exp2": _formula(lambda op, x: op("Pow", 2, x)),
    "expm1": _formula(lambda op, x: op("Sub", op("Exp", x), 1)),
    "integer_pow": lambda graph, params, x: graph.elementwise("Pow", x, params["y"]),
    "is_finite": _formula(lambda op, x: op("Less", op("Abs", x), math.inf)),
    "log1p": _formula(lambda op, x: op("Log", op("Add", x, 1))),
    "log2": _formula(lambda op, x: op("Div", op("Log", x), math.log(2))),
    "logistic": _formula(lambda op, x: op("Sigmoid", x)),
    "ne": _formula(lambda op, x, y: op("Not", op("Equal", x, y))),
    "one_minus_square": _formula(lambda op, x: op("Mul", op("Sub", 1, x), op("Add", 1, x))),
    "reduce_and": partial(_reduce, "ReduceMin"),
    "reduce_max": partial(_reduce, "ReduceMax"),
    "reduce_min": partial(_reduce, "ReduceMin"),
    "reduce_or": partial(_reduce, "ReduceMax"),
    "reduce_prod": partial(_reduce, "ReduceProd"),
    "reduce_sum": partial(_reduce, "ReduceSum"),
    "rem": _formula(lambda op, x, y: op("Mod", x, y, fmod=1)),
    "round": _round,
    # ONNX Runtime 1.20's Sqrt loses the sign of a zero.
    "rsqrt": _formula(
        lambda op, x: op(
            "Where", op("Equal", x, 0), op("Reciprocal", x), op("Reciprocal", op("Sqrt", x))
        )
    ),
    "scatter-add": partial(accumulate, "Add"),
    "scatter-max": partial(accumulate, "Max"),
    "scatter-min": partial(accumulate, "Min"),
    "scatter-mul": partial(accumulate, "Mul"),
    "scatter-sub": partial(accumulate, "Sub"),
    "select_n": _select,
    "square": _formula(lambda op, x: op("Mul", x, x)),
}

# Constant folding in NumPy for common primitives. JAX can fold any primitive, but compiles each.
FOLDS: dict[str, Callable[..., Any]] = {
    **{name: lambda _, *xs, fold=fold: fold(*xs) for name, (_, fold) in _ELEMENTWISE.items()},
    "convert_element_type": lambda params, x: x.astype(params["new_dtype"]),
    "integer_pow": lambda params, x: x ** params["y"],
    "iota": lambda params: np.indices(params["shape"])[params["dimension"]],
    "ne": lambda _, x, y: x != y,
    "rem": lambda _, x, y: np.fmod(x, y),
    "rsqrt": lambda _, x: 1 / np.sqrt(x),
    "select_n": lambda _, which, *cases: np.choose(which, cases),
    "square": lambda _, x: x * x,
}
