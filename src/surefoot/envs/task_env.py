"""A task and an engine, made into an `Env`."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from surefoot.core.errors import require
from surefoot.envs.checked_task import CheckedTask, TracedValues, reporting_errors
from surefoot.envs.env import (
    Env,
    EnvSpec,
    EnvState,
    NetworkInputs,
    Observation,
    Step,
    Transition,
    with_overflow,
    zero_if,
)
from surefoot.envs.restarts import restarted, staggered, with_spares
from surefoot.envs.task_warnings import ineffective_randomization, misspelt_methods
from surefoot.jax_utils import shards
from surefoot.mdp.curriculum import StepStatistics
from surefoot.mdp.task import Act, Controller, Task
from surefoot.mdp.world import World
from surefoot.sim.engines import EngineName, make_engine
from surefoot.sim.engines.engine import BLEW_UP, EngineOptions, in_full_precision, require_fields

# The states of curricula, by name.
Curricula = dict[str, Any]


class Episode(eqx.Module):
    world: World
    limit: jax.Array
    """The step at which it times out."""
    fault: jax.Array
    """A NaN from the reset, to be reported by the first step."""
    cameras: Any = None
    """What cameras keep between steps, if there are any."""


class TaskEnv(Env):
    _extra_fields: tuple[str, ...] = ()

    def __init__(
        self,
        task: Task,
        worlds: int,
        physics: EngineName = "native",
        options: EngineOptions | None = None,
        *,
        time_limit: int | None = None,
        inputs: NetworkInputs | None = None,
    ) -> None:
        require(worlds > 0, f"worlds must be above 0, not {worlds}.")
        self.task, self.worlds = task, worlds
        self._time_limit = min(task.episode_length, time_limit or task.episode_length)
        with reporting_errors(task, "build"):
            require(task.model.nu > 0, "the model has no actuators, so there is nothing to learn.")
        with reporting_errors(task, "fields"):
            fields = tuple(dict.fromkeys((*_all_fields(task), *self._extra_fields)))
            require_fields(task.model, fields)
        self.engine = make_engine(physics, task.model, fields, options)
        self._is_light = self.engine.name == "native" and not task.pixels.cameras
        self._substeps = task.substeps
        self._checked = CheckedTask(task, inputs or NetworkInputs())
        self.spec, self.bytes_per_world = self._trace_once()
        self.actions, self.control_dt = task.actions, task.control_dt

    @property
    def term_sizes(self) -> dict[str, dict[str, int]]:
        return self._checked.observer.term_sizes

    @in_full_precision
    def reset(self, key: jax.Array, *, stagger: bool = False) -> tuple[EnvState, Observation]:
        key, start_key, limit_key = jax.random.split(key, 3)
        first = self._checked.curriculum_state("start") if stagger else {}
        curriculum = self._checked.shared(first) if first else None
        own = jax.vmap(lambda: self._checked.each_worlds(first), axis_size=self.worlds)()
        episodes, observation = self._start(start_key, jnp.ones(self.worlds, bool), curriculum, own)
        if stagger:
            limit = staggered(limit_key, self.worlds, self._time_limit)
            episodes = dataclasses.replace(episodes, limit=limit)
        return EnvState(episodes, key, curriculum), observation

    @in_full_precision
    def step(
        self, state: EnvState, action: jax.Array, *, restart: bool = True
    ) -> tuple[EnvState, Transition]:
        action = self._bounded(action)
        keys = jax.random.split(state.key, 2 + 3 * self.worlds)
        world_keys = keys[2:].reshape(self.worlds, 3, *keys.shape[1:])
        episodes, transition = self._advance(state.episodes, action, world_keys)
        curriculum = state.curriculum
        if curriculum is not None:
            curriculum = self._next_curriculum(curriculum, episodes, transition)
            states = curriculum | self._checked.each_worlds(episodes.world.curriculum)
            level = states.get("level")
            transition = dataclasses.replace(transition, curriculum=states, level=level)
        state, observation = EnvState(episodes, keys[0], curriculum), transition.observation
        if restart:
            state, observation = self._restart(state, observation, transition.done, keys[1])
        return state, dataclasses.replace(transition, observation=observation)

    @in_full_precision
    def restart(
        self, state: EnvState, observation: Observation, wanted: jax.Array
    ) -> tuple[EnvState, Observation]:
        """Give the wanted worlds new episodes."""
        key, start_key = jax.random.split(state.key)
        return self._restart(dataclasses.replace(state, key=key), observation, wanted, start_key)

    @in_full_precision
    def _begin_rollout(self, state: EnvState, steps: int) -> tuple[EnvState, Step]:
        if self.engine.name == "native":  # which spends nothing on worlds that are not wanted
            return state, self.step
        return with_spares(self, state, steps, functools.partial(self._successors, state))

    def _native_seconds(self) -> float:
        return self.engine.seconds

    def _controller(self, act: Act) -> Controller | None:
        with reporting_errors(self.task, "declare_controller"):
            own = self.task.declare_controller(act)
        return None if own is None or self._terms_unknown_to(own) else own

    def _terms_unknown_to(self, controller: Controller) -> list[str]:
        """The actor's terms that the controller does not compute in the same place and size."""
        terms = self._checked.observer.term_sizes["actor"]
        if controller.actor_terms is None or [*terms.items()] == [*controller.actor_terms.items()]:
            return []
        return [n for n in terms if controller.actor_terms.get(n) != terms[n]] or list(terms)

    def _mirrored(self, actor: jax.Array) -> jax.Array | None:
        symmetry = self._checked.observer.symmetry
        return symmetry.observation(actor) if symmetry and symmetry.observation else None

    def _cure_for_divergence(self) -> str:
        if not self.engine.ran_out_of_memory:
            return super()._cure_for_divergence()
        size = self.task.model.narena // 2**20
        return (
            f"MuJoCo's arena of {size} MB was too small for the contacts. Give the model "
            f'<size memory="{4 * size}M"/>.'
        )

    def _units(self) -> dict[str, str]:
        return self.task.units

    def _warnings(self) -> Iterator[str]:
        yield from self.task.find_warnings()
        yield from self._checked.observer.warnings
        yield from misspelt_methods(self.task)
        yield from ineffective_randomization(self.task)
        own = self.task.declare_controller(lambda groups: groups["actor"])
        if own and (unknown := self._terms_unknown_to(own)):
            yield (
                f"The export will take the actor's terms as `obs`, not the sensors, since "
                f"`observe` adds or changes {', '.join(unknown)}. To export the whole controller, "
                "use `declare_sensors` and `actor_terms`."
            )

    def _next_curriculum(
        self, state: Curricula, episodes: Episode, transition: Transition
    ) -> Curricula:
        lasted = transition.truncated & (episodes.world.step >= self._time_limit)
        if "success" in transition.endings:
            lasted |= transition.endings["success"]
        shares = lasted, transition.failed, transition.endings, transition.reward_terms
        measures = {
            name: (value * weight).sum() / jnp.maximum(weight.sum(), 1e-9)
            for name, (value, weight) in transition.measures.items()
        }
        lasted, failed, endings, terms = jax.tree.map(jnp.mean, shares)
        step = StepStatistics(
            self.worlds * shards.count(), lasted, failed, endings, terms, measures
        )
        return self._checked.next_curriculum_state(state, step)

    def _advance(
        self, episodes: Episode, action: jax.Array, keys: jax.Array
    ) -> tuple[Episode, Transition]:
        episodes, controls = jax.vmap(self._act)(episodes, action, keys[:, 0])
        world = episodes.world
        data, trouble = self.engine.step(world.data, world.parameters, controls)
        episodes = eqx.tree_at(lambda episode: episode.world.data, episodes, data)
        return jax.vmap(self._conclude)(episodes, action, trouble, keys[:, 1:])

    def _restart(
        self, state: EnvState, observation: Observation, wanted: jax.Array, key: jax.Array
    ) -> tuple[EnvState, Observation]:
        start = functools.partial(self._successors, state)
        episodes, observation = restarted((state.episodes, observation), wanted, key, start)
        return dataclasses.replace(state, episodes=episodes), observation

    def _successors(
        self, state: EnvState, key: jax.Array, places: jax.Array
    ) -> tuple[Episode, Observation]:
        """The next episodes of the worlds in these places."""
        own, worlds = {}, state.episodes.world
        if state.curriculum is not None and self._checked.each_worlds(worlds.curriculum):
            ended = jax.tree.map(lambda rows: rows.at[places].get(mode="clip"), worlds)
            states = self._checked.each_worlds(ended.curriculum)
            own = jax.vmap(self._checked.next_curriculum_state)(states, ended)
        return self._start(key, places < self.worlds, state.curriculum, own)

    def _start(
        self, key: jax.Array, wanted: jax.Array, shared: Curricula | None, own: Curricula
    ) -> tuple[Episode, Observation]:
        keys = jax.random.split(key, (len(wanted), 3))
        episodes = jax.vmap(lambda keys, own: self._draw(keys, (shared or {}) | own))(
            keys[:, :2], own
        )
        if self.engine.derived_fields:
            data = self.engine.forward(episodes.world.data, episodes.world.parameters, wanted)
            episodes = eqx.tree_at(lambda episode: episode.world.data, episodes, data)
        return jax.vmap(self._first_look)(episodes, keys[:, 2])

    # The rest is written for one world.

    def _draw(self, keys: jax.Array, curriculum: Curricula) -> Episode:
        traced: TracedValues = {}
        parameters = self._checked.randomize(keys[0], traced)
        data = jax.tree.map(jnp.asarray, self.engine.initial_data)
        state = curriculum or self._checked.curriculum_state("final")
        world = World(self.task.model, data, parameters, {}, jnp.int32(0), state, bool(curriculum))
        world = self._checked.reset(world, keys[1], traced)
        return Episode(world, jnp.int32(self._time_limit), self._checked.first_fault(traced))

    def _first_look(self, episode: Episode, key: jax.Array) -> tuple[Episode, Observation]:
        traced: TracedValues = {}
        observation = self._checked.observe(episode.world, key, traced)
        episode = self._with_fault(episode, episode.world, traced)
        return episode, zero_if(episode.fault > 0, observation)

    def _act(
        self, episode: Episode, action: jax.Array, key: jax.Array
    ) -> tuple[Episode, jax.Array]:
        traced: TracedValues = {}
        world = self._checked.act(episode.world, action, key, traced)
        controls = jnp.broadcast_to(world.ctrl, (self._substeps, self.task.model.nu))
        return self._with_fault(episode, world.replace(ctrl=controls[-1]), traced), controls

    def _conclude(
        self, episode: Episode, action: jax.Array, trouble: jax.Array, keys: jax.Array
    ) -> tuple[Episode, Transition]:
        traced: TracedValues = {}
        world = dataclasses.replace(episode.world, step=episode.world.step + 1)
        terms = self._checked.reward(world, action, traced)
        endings = self._checked.endings(world)
        measures = self._checked.measure(world, traced)
        world = self._checked.update(world, keys[0], traced)
        observation = self._checked.observe(world, keys[1], traced)

        # A NaN that came out of the physics is not the task's doing.
        fault = jnp.where(trouble, episode.fault, self._with_fault(episode, world, traced).fault)
        fault = with_overflow(fault, trouble - BLEW_UP)
        diverged = (trouble > 0) | (fault > 0)
        observation, terms, measures = zero_if(diverged, (observation, terms, measures))
        endings = {cause: ends & ~diverged for cause, ends in endings.items()}
        terminated = functools.reduce(jnp.logical_or, endings.values(), jnp.bool(False))
        truncated = (world.step >= episode.limit) & ~terminated & ~diverged
        return dataclasses.replace(episode, world=world), Transition(
            observation=observation,
            final_observation=observation,
            reward=functools.reduce(jnp.add, terms.values()),
            terminated=terminated,
            truncated=truncated,
            diverged=diverged,
            fault=fault,
            reward_terms=terms,
            measures=measures,
            endings=endings | {"timeout": truncated},
        )

    def _with_fault(self, episode: Episode, world: World, traced: TracedValues) -> Episode:
        fault = jnp.where(episode.fault > 0, episode.fault, self._checked.first_fault(traced))
        return dataclasses.replace(episode, world=world, fault=fault)

    def _trace_once(self) -> tuple[EnvSpec, int]:
        """Trace every method of the task once, without physics: this is where it is checked."""
        with reporting_errors(self.task, "actions"):
            action = np.zeros(len(self.task.actions.names), np.float32)

        def one_step() -> tuple[Episode, Transition]:
            keys = jax.random.split(jax.random.key(0))
            episode, _ = self._first_look(
                self._draw(keys, self._checked.curriculum_state("start")), keys[0]
            )
            episode, _ = self._act(episode, jnp.asarray(action), keys[0])
            return self._conclude(episode, jnp.asarray(action), jnp.int32(0), keys)

        episode, transition = jax.eval_shape(one_step)
        with reporting_errors(self.task, "randomize"):
            self.engine.require_variable(episode.world.parameters)
        sizes = {group: array.size for group, array in transition.observation.items()}
        symmetry, faults = self._checked.observer.symmetry, tuple(self._checked.faults)
        mirror = None if symmetry is None else np.asarray(symmetry.action, np.float32)
        with reporting_errors(self.task, "declare_symmetry"):
            shape = (action.size, action.size)
            require(mirror is None or mirror.shape == shape, f"the matrix must have shape {shape}.")
        spec = EnvSpec(sizes, action.size, self._time_limit, mirror, faults)
        # Four bytes a number in the old state and the new, and eight in the engine.
        return spec, 16 * sum(leaf.size for leaf in jax.tree.leaves(episode))


def _all_fields(task: Task) -> Iterator[str]:
    """Those of the task and of its parents, whose methods it may still use."""
    for fields in (task.fields, *(vars(cls).get("fields", ()) for cls in type(task).__mro__)):
        require(not isinstance(fields, str), f"it must be a tuple: ({fields!r},).")
        yield from fields if isinstance(fields, tuple | list | set) else ()
