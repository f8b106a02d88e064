"""Calls a task's methods for one world, and holds what they return to the contract.

Shapes and types are checked while JAX traces, so they cost nothing afterwards. A NaN can only be
seen as the program runs, so each call also notes its values under the method's and term's names.
"""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from mujoco.batch import MODEL_FIELDS

from surefoot.core.errors import InputError, require, unknown_name
from surefoot.core.user_code import where_it_failed
from surefoot.envs.env import NetworkInputs, Observation
from surefoot.envs.observations import Observer
from surefoot.mdp.curriculum import Curriculum, WorldCurriculum
from surefoot.mdp.math import flatten_terms
from surefoot.mdp.task import Task, Terms
from surefoot.mdp.world import World
from surefoot.sim.engines.engine import model_field

# Values by the words that name their source, in the order in which they were computed.
TracedValues = dict[str, jax.Array]


@contextlib.contextmanager
def reporting_errors(task: object, method: str, world: World | None = None) -> Iterator[None]:
    """Turn whatever goes wrong in a task's method into one message that says where."""
    where = f"{type(task).__name__}.{method}"
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    except Exception as error:
        if isinstance(error, jax.errors.JaxRuntimeError | MemoryError):
            raise  # the machine's doing, which the guard may be able to mend
        hint = ""
        if isinstance(error, KeyError) and world is not None and world.memory:
            hint = f". The world's memory has {', '.join(_leaves(world.memory))}."
            hint += f" Its curricula are {', '.join(world.curriculum)}." * bool(world.curriculum)
        raise InputError(f"{where} raised {where_it_failed(error, type(task))}{hint}") from error


class CheckedTask:
    def __init__(self, task: Task, inputs: NetworkInputs) -> None:
        self.task = task
        with reporting_errors(task, "declare_symmetry"):
            self.observer = Observer(inputs, task.declare_symmetry())
        with reporting_errors(task, "declare_curricula"):
            self.curricula = task.declare_curricula()
            require(
                isinstance(self.curricula, Mapping)
                and all(
                    isinstance(c, Curriculum | WorldCurriculum) for c in self.curricula.values()
                ),
                'it must return a dict such as {"level": Curriculum(...)}.',
            )
            for name, start in self.curriculum_state("start").items():
                like = self.curriculum_state("final")[name]
                require(
                    _types(start) == _types(like), f"{name!r} must start and end alike in shape."
                )
        self.faults: list[str] = []

    def first_fault(self, traced: TracedValues) -> jax.Array:
        """The place in `faults`, from 1, of the first value that is not finite; 0 if all are."""
        if not traced:
            return jnp.int32(0)
        self.faults += [source for source in traced if source not in self.faults]
        places = [self.faults.index(source) + 1 for source in traced]
        place_of_value = np.repeat(places, [value.size for value in traced.values()])
        finite = jnp.isfinite(flatten_terms(traced))
        # The appended False is found only when everything before it is finite.
        return jnp.asarray(np.append(place_of_value, 0))[jnp.argmin(jnp.append(finite, False))]

    def randomize(self, key: jax.Array, traced: TracedValues) -> Terms:
        with reporting_errors(self.task, "randomize"):
            parameters = _terms(self.task.randomize(key))
            for name, value in parameters.items():
                if name not in MODEL_FIELDS:
                    raise unknown_name("MjModel field", name, sorted(MODEL_FIELDS))
                shape = model_field(self.task.model, name).shape
                require(
                    value.shape == shape, f"{name!r} must have shape {shape}, not {value.shape}."
                )
        self._note(traced, "randomize", "field", parameters)
        return parameters

    def reset(self, world: World, key: jax.Array, traced: TracedValues) -> World:
        return self._change("reset", traced, world, key)

    def act(self, world: World, action: jax.Array, key: jax.Array, traced: TracedValues) -> World:
        return self._change("act", traced, world, action, key)

    def update(self, world: World, key: jax.Array, traced: TracedValues) -> World:
        return self._change("update", traced, world, key)

    def observe(self, world: World, key: jax.Array, traced: TracedValues) -> Observation:
        with reporting_errors(self.task, "observe", world):
            groups = self.task.observe(world, key)
            require(
                isinstance(groups, Mapping)
                and all(isinstance(g, Mapping) for g in groups.values()),
                'it must return groups of named terms, as in {"actor": {"angle": ...}}.',
            )
            groups = {group: _terms(terms) for group, terms in groups.items()}
            for group, terms in groups.items():
                require(terms, f"the {group!r} group has no terms.")
                self._note(traced, "observe", f"{group} term", terms)
            return self.observer(groups)

    def reward(self, world: World, action: jax.Array, traced: TracedValues) -> Terms:
        with reporting_errors(self.task, "reward", world):
            terms = _terms(self.task.reward(world, action))
            require(terms, "it must return at least one term.")
            terms = {name: _scalar(name, value) for name, value in terms.items()}
        self._note(traced, "reward", "term", terms)
        return terms

    def endings(self, world: World) -> Terms:
        """Whether each cause ends the episode. "failed" is any failure that has no other name."""
        with reporting_errors(self.task, "check_endings", world):
            causes = _named(self.task.check_endings(world))
            causes = {name: _boolean(value, f"{name!r} must be") for name, value in causes.items()}
            require("timeout" not in causes, "time-outs need no code. Name the cause otherwise.")
        if type(self.task).failed is Task.failed:
            return causes
        with reporting_errors(self.task, "failed", world):
            failed = _boolean(self.task.failed(world), "it must return")
        failures = {name: ends for name, ends in causes.items() if name != "success"}
        if _depth_of(self.task, "failed") < _depth_of(self.task, "check_endings"):
            # A subclass that replaces `failed` has the last word on its parent's causes.
            failures = {name: ends & failed for name, ends in failures.items()}
        has_a_name = functools.reduce(jnp.logical_or, failures.values(), jnp.bool(False))
        return (
            causes | failures | {"failed": failures.get("failed", False) | (failed & ~has_a_name)}
        )

    def curriculum_state(self, which: Literal["start", "final"]) -> dict[str, Any]:
        return {name: _floats(getattr(each, which)) for name, each in self.curricula.items()}

    def shared(self, state: dict[str, Any]) -> dict[str, Any]:
        """Of the curricula's states, those that all worlds share."""
        return {n: each for n, each in state.items() if isinstance(self.curricula[n], Curriculum)}

    def each_worlds(self, state: dict[str, Any]) -> dict[str, Any]:
        return {name: each for name, each in state.items() if name not in self.shared(state)}

    def next_curriculum_state(self, state: dict[str, Any], given: Any) -> dict[str, Any]:
        """Shared states are given a step's statistics, and a world's own are given that world."""
        with reporting_errors(self.task, "declare_curricula"):
            new = {name: _floats(self.curricula[name].update(state[name], given)) for name in state}
            for name in new:
                was, now = _types(state[name]), _types(new[name])
                require(was == now, f"the update of {name!r} turns {was} into {now}.")
        # A NaN here would spoil every later episode.
        return jax.tree.map(lambda new, old: jnp.where(jnp.isfinite(new), new, old), new, state)

    def measure(self, world: World, traced: TracedValues) -> dict[str, tuple[jax.Array, jax.Array]]:
        measures = {}
        with reporting_errors(self.task, "measure", world):
            for name, measure in _named(self.task.measure(world)).items():
                value, weight = measure if isinstance(measure, tuple) else (measure, 1.0)
                measures[name] = _scalar(name, value), _scalar(name, weight)
        self._note(traced, "measure", "term", {name: v * w for name, (v, w) in measures.items()})
        return measures

    def _change(
        self, method: str, traced: TracedValues, before: World, *arguments: jax.Array
    ) -> World:
        with reporting_errors(self.task, method, before):
            after = getattr(self.task, method)(before, *arguments)
            require(
                isinstance(after, World), f"it must return a World, not {type(after).__name__}."
            )
            rows = (self.task.substeps,) if method == "act" else ()
            require(
                after.ctrl.shape[:-1] in ((), rows),
                f"ctrl must have shape {(*rows, self.task.model.nu)}, not {after.ctrl.shape}.",
            )
            old, new = _leaves(before.memory), _leaves(after.memory)
            for name in [] if method == "reset" else sorted(old.keys() | new.keys()):
                require(name in old, f"memory {name!r} is new. Give it a first value in reset.")
                was, now = _type_of(old[name]), _type_of(new[name]) if name in new else "nothing"
                require(was == now, f"memory {name!r} was {was} after reset, and is now {now}.")
        changed = {name: v for name, v in after.data.items() if v is not before.data[name]}
        self._note(traced, method, "field", changed)
        self._note(traced, method, "memory", {n: v for n, v in new.items() if v is not old.get(n)})
        return after

    def _note(self, traced: TracedValues, method: str, kind: str, values: Terms) -> None:
        for name, value in values.items():
            if jnp.issubdtype(value.dtype, jnp.floating):
                traced[f"{type(self.task).__name__}.{method}, {kind} {name!r}"] = value


def _named(values: Any) -> Mapping[str, Any]:
    require(
        isinstance(values, Mapping) and all(isinstance(name, str) for name in values),
        f"it must return a dict of named terms, not {type(values).__name__}.",
    )
    return values


def _terms(values: Any) -> Terms:
    return {name: _array(name, value) for name, value in _named(values).items()}


def _array(name: str, value: Any) -> jax.Array:
    try:
        return jnp.asarray(value).astype(jnp.float32)
    except (TypeError, ValueError):
        raise InputError(f"term {name!r} must be an array, not {type(value).__name__}.") from None


def _scalar(name: str, value: Any) -> jax.Array:
    array = _array(name, value)
    require(array.size == 1, f"term {name!r} must be one number, not of shape {array.shape}.")
    return array.reshape(())


def _boolean(value: Any, subject: str) -> jax.Array:
    array = jnp.asarray(value)
    require(
        array.size == 1 and array.dtype == bool, f"{subject} one boolean, not {_type_of(array)}."
    )
    return array.reshape(())


def _depth_of(task: Task, method: str) -> int:
    """How many classes up from the task's own the method is defined."""
    return next(depth for depth, cls in enumerate(type(task).__mro__) if method in vars(cls))


def _floats(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float32), tree)


def _types(tree: Any) -> Any:
    return jax.tree.map(_type_of, tree)


def _leaves(memory: dict[str, Any]) -> Terms:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): jnp.asarray(leaf)
        for path, leaf in jax.tree.leaves_with_path(memory)
    }


def _type_of(array: jax.Array) -> str:
    return f"{array.dtype}{list(array.shape)}"
