"""Translates a JAX function into an ONNX model, by walking its jaxpr."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend import core, source_info_util

from surefoot.core.errors import InputError, require
from surefoot.deploy.onnx import indexing, primitives
from surefoot.deploy.onnx.graph import Graph, Tensor, UnsupportedError

OPSET = 12  # the first with Min, Max and Pow for integers, and with LessOrEqual
IR_VERSION = 7  # as old as the opset: runtimes refuse a file that claims a newer one than theirs

# Primitives that only wrap a function, and the parameter that holds it.
_CALLS = {
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "jit": "jaxpr",
    "remat2": "jaxpr",
}
_RULES = indexing.RULES | primitives.RULES
_DTYPES = ("float32", "int32", "int64", "bool")

_ADVICE = {
    "scan": "Write the loop as a Python for loop.",
    "while": "Write the loop as a Python for loop of a fixed length.",
    "pure_callback": "An ONNX file cannot call Python. Write the function with jax.numpy.",
}
_GENERAL_ADVICE = (
    "Write it with arithmetic, comparisons, jnp.where, reductions, matrix products and constant "
    "indices, or keep it out of what the policy computes."
)


@dataclass(frozen=True)
class _Untranslated:
    """Stands in for a result that has no translation, which is an error only if it is used."""

    message: str


def to_onnx(
    function: Callable[[dict[str, jax.Array]], dict[str, jax.Array]],
    inputs: Mapping[str, tuple[int, ...]],
    metadata: Mapping[str, Any],
) -> onnx.ModelProto:
    """The function of one sample of float32 `inputs`, as a model with a leading batch axis.

    Whatever the function closes over is stored in the model, and each metadata value as JSON.
    Raises InputError if an output depends on an operation that cannot be translated.
    """
    output_names: list[str] = []

    def in_order(*values: jax.Array) -> list[jax.Array]:  # JAX would sort the keys
        outputs = function(dict(zip(inputs, values, strict=True)))
        output_names.extend(outputs)
        return list(outputs.values())

    require(inputs, "A function without inputs cannot be exported: it has no batch size.")
    graph = Graph(inputs)
    jaxpr = jax.make_jaxpr(in_order)(*(np.zeros(x.shape, x.dtype) for x in graph.inputs))
    outputs = dict(zip(output_names, _walk(graph, jaxpr, graph.inputs, None), strict=True))
    for name, value in outputs.items():
        require(name not in inputs, f"{name!r} names both an input and an output. Rename one.")
        if isinstance(value, _Untranslated):
            raise InputError(value.message)

    model = onnx.helper.make_model(
        graph.finish(outputs),
        producer_name="surefoot",
        ir_version=IR_VERSION,
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
    )
    onnx.helper.set_model_props(model, {key: _json(value) for key, value in metadata.items()})
    return model


def _json(value: Any) -> str:
    return json.dumps(value, allow_nan=False, default=lambda array: array.tolist())


def _walk(
    graph: Graph, function: Any, arguments: Sequence[Any], library_call: core.JaxprEqn | None
) -> list[Any]:
    """Translate an open or closed jaxpr.

    `library_call` is the user's call to the JAX function that the jaxpr is part of, if it is.
    """
    jaxpr = getattr(function, "jaxpr", function)
    values: dict[core.Var, Any] = {}

    def read(atom: Any) -> Any:
        return (
            _as_expected_type(atom.val, atom.aval)
            if isinstance(atom, core.Literal)
            else values[atom]
        )

    def write(variables: Sequence[core.Var], results: Sequence[Any]) -> None:
        for variable, result in zip(variables, results, strict=True):
            values[variable] = _as_expected_type(result, variable.aval)

    write(jaxpr.constvars, getattr(function, "consts", ()))
    write(jaxpr.invars, arguments)
    for equation in jaxpr.eqns:
        if not equation.outvars:  # a print or the like
            continue
        operands = [read(atom) for atom in equation.invars]
        try:
            results = _translate(graph, equation, operands, library_call)
        except UnsupportedError as error:
            results = [_refuse(equation, library_call, str(error))] * len(equation.outvars)
        write(equation.outvars, results if isinstance(results, list | tuple) else [results])
    return [read(atom) for atom in jaxpr.outvars]


def _as_expected_type(value: Any, aval: Any) -> Any:
    """The value with the type that JAX expects. An empty array is a constant."""
    if isinstance(value, _Untranslated) or not isinstance(aval.dtype, np.dtype):  # random keys
        return value
    if 0 in aval.shape:
        return np.empty(aval.shape, aval.dtype)
    return value if isinstance(value, Tensor) else np.asarray(value).astype(aval.dtype, copy=False)


def _translate(
    graph: Graph, equation: core.JaxprEqn, operands: list[Any], library_call: core.JaxprEqn | None
) -> Any:
    name, params = equation.primitive.name, equation.params
    if name in _CALLS:
        function = params[_CALLS[name]]
        if library_call is None and _is_part_of_jax(function):
            library_call = equation
        return _walk(graph, function, operands, library_call)
    if name == "cond":
        which, *arguments = operands
        branches = [_walk(graph, branch, arguments, library_call) for branch in params["branches"]]
        if isinstance(which, np.ndarray):
            return branches[which]
        return [
            _first_untranslated([which, *cases]) or _RULES["select_n"](graph, {}, which, *cases)
            for cases in zip(*branches, strict=True)
        ]

    if untranslated := _first_untranslated(operands):
        return [untranslated] * len(equation.outvars)
    if not any(isinstance(x, Tensor) for x in operands):
        return _fold(graph, equation, operands)
    if name not in _RULES:
        raise UnsupportedError(_ADVICE.get(name, _GENERAL_ADVICE))
    for variable in equation.outvars:
        if (dtype := str(getattr(variable.aval, "dtype", None))) not in _DTYPES:
            raise UnsupportedError(f"It makes {dtype} values. Use float32, int32 or bool.")
    return _RULES[name](graph, params, *operands)


def _fold(graph: Graph, equation: core.JaxprEqn, constants: list[Any]) -> Any:
    """Constant-fold an equation whose operands are all known."""
    name, params = equation.primitive.name, equation.params
    if all(isinstance(x, np.ndarray) for x in constants):
        if name in primitives.FOLDS:
            with np.errstate(all="ignore"):
                return primitives.FOLDS[name](params, *constants)
        if name in indexing.RULES:
            return indexing.RULES[name](graph, params, *constants)
    primitive: Any = equation.primitive
    return primitive.bind(*constants, **primitive.get_bind_params(params))


def _first_untranslated(values: Sequence[Any]) -> _Untranslated | None:
    return next((value for value in values if isinstance(value, _Untranslated)), None)


def _is_part_of_jax(function: Any) -> bool:
    filename = getattr(function, "jaxpr", function).debug_info.func_filename
    return Path(filename or "").is_relative_to(Path(jax.__file__).parent)


def _refuse(
    equation: core.JaxprEqn, library_call: core.JaxprEqn | None, advice: str
) -> _Untranslated:
    operation = repr(equation.primitive.name)
    caller = library_call.params.get("name") if library_call else None
    if caller and caller != equation.primitive.name:
        operation += f" (part of {caller.lstrip('_')!r})"
    # JAX traces its own functions once, so their equations remember only their first caller.
    place = source_info_util.summarize((library_call or equation).source_info)
    where = f" at {place}" if place else ""
    return _Untranslated(f"The operation {operation}{where} cannot be exported to ONNX. {advice}")
