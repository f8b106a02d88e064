"""A Playground or Brax environment as an `Env`."""

import dataclasses
import functools
import math
import zlib
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from surefoot.core.errors import require
from surefoot.envs.adapters.brax.native import SimpleBodies, without_simple_bodies
from surefoot.envs.adapters.brax.task import BraxTask
from surefoot.envs.adapters.brax.world import BraxWorld, Outcome
from surefoot.envs.env import (
    Env,
    EnvSpec,
    EnvState,
    Observation,
    Step,
    Transition,
    with_overflow,
    zero_if,
)
from surefoot.envs.restarts import restarted, staggered, with_spares
from surefoot.mdp.actions import Actions
from surefoot.sim.engines import EngineName, start_warp
from surefoot.sim.engines.engine import BLEW_UP, EngineOptions, Fields, out_of_bounds
from surefoot.sim.engines.portable import with_safe_solvers

_USUAL_EPISODE_LENGTH = 1000
# Worlds share Warp's room for contacts, and a few may all need more than the average at once.
_FEWEST_WORLDS_TO_SIZE_FOR = 64
_TERM_PREFIXES = ("reward/", "reward_")


class Episodes(eqx.Module):
    foreign: Fields
    """The environment's own state, whose names and shapes may change with its library."""
    layout: jax.Array
    """A checksum of those."""
    step: jax.Array
    limit: jax.Array


class BraxEnv(Env):
    def __init__(
        self,
        task: BraxTask,
        worlds: int,
        physics: EngineName,
        options: EngineOptions,
        *,
        time_limit: int | None = None,
    ) -> None:
        require(worlds > 0, f"worlds must be above 0, not {worlds}.")
        self.task, self.worlds = task, worlds
        sized_for = max(worlds, _FEWEST_WORLDS_TO_SIZE_FOR) if physics == "warp" else 0
        env, config, self._world, self.buffer_sizes = _opened(task, physics, options, sized_for)
        self._repeat = task.action_repeat or config.get("action_repeat", 1)
        length = task.episode_length or config.get("episode_length", _USUAL_EPISODE_LENGTH)
        length = min(math.ceil(length / self._repeat), time_limit or length)
        self._begin = with_safe_solvers(jax.vmap(self._world.reset), portable=options.portable)
        self._advance = with_safe_solvers(jax.vmap(self._repeated), portable=options.portable)

        _, first = jax.eval_shape(self._world.reset, jax.random.key(0))
        sizes = {group: seen.size for group, seen in first.observation.items()}
        faults = tuple(f"{type(task).__name__}'s {part}" for part in ("observation", "reward"))
        count, kept = env.action_size, self._world.kept
        self.spec = EnvSpec(sizes, count, length, faults=faults)
        self.bytes_per_world = 8 * sum(leaf.size for leaf in kept.values())
        self._layout = np.uint32(
            zlib.crc32(repr([(n, v.shape, v.dtype.name) for n, v in kept.items()]).encode())
        )

        self.model, self._is_light = self._world.model, physics == "native"
        self.cameras = (
            [self.model.camera(i).name for i in range(self.model.ncam)] if self.model else []
        )
        self._can_be_filmed = bool(self.cameras)
        self.control_dt = round(float(env.dt) * self._repeat, 7) if hasattr(env, "dt") else None
        names = tuple(f"action[{index}]" for index in range(count))
        self.actions = Actions(names, np.zeros(count), np.ones(count), "the environment's action")

    @property
    def term_sizes(self) -> dict[str, dict[str, int]]:
        sizes, actor = self.spec.observation_sizes, self.task.actor_key or "state"
        critic = self.task.critic_key or "critic"
        return {"actor": {actor: sizes["actor"]}, "critic": {critic: sizes["critic"]}}

    def reset(self, key: jax.Array, *, stagger: bool = False) -> tuple[EnvState, Observation]:
        key, start_key, limit_key = jax.random.split(key, 3)
        episodes, observation = self._start(start_key, jnp.ones(self.worlds, bool))
        if stagger:
            limit = staggered(limit_key, self.worlds, self.spec.episode_length)
            episodes = dataclasses.replace(episodes, limit=limit)
        return EnvState(episodes, key), observation

    def step(
        self, state: EnvState, action: jax.Array, *, restart: bool = True
    ) -> tuple[EnvState, Transition]:
        state, transition, _ = self.step_and_pose(state, action)
        return self.with_restarts(state, transition) if restart else (state, transition)

    def with_restarts(self, state: EnvState, transition: Transition) -> tuple[EnvState, Transition]:
        key, start_key = jax.random.split(state.key)
        current = state.episodes, transition.observation
        episodes, observation = restarted(current, transition.done, start_key, self._successors)
        return EnvState(episodes, key), dataclasses.replace(transition, observation=observation)

    def step_and_pose(
        self, state: EnvState, action: jax.Array
    ) -> tuple[EnvState, Transition, Fields]:
        """A step with no restart, and where it left the bodies."""
        foreign, outcome = self._advance(state.episodes.foreign, self._bounded(action))
        episodes = dataclasses.replace(
            state.episodes, foreign=foreign, step=state.episodes.step + 1
        )
        trouble, timed_out = self._trouble(outcome), episodes.step >= episodes.limit
        transition = jax.vmap(_transition)(outcome, trouble, timed_out)
        return EnvState(episodes, state.key), transition, outcome.physics

    def restore(
        self, state: EnvState, observation: Observation
    ) -> tuple[EnvState, Observation, str] | None:
        if np.asarray(state.episodes.layout)[0] == self._layout:
            return None
        state, observation = jax.jit(functools.partial(self.reset, stagger=True))(state.key)
        name = type(self.task).__name__
        return state, observation, f"{name} keeps another state with this engine or version."

    def _begin_rollout(self, state: EnvState, steps: int) -> tuple[EnvState, Step]:
        if self._world.native:  # where a spare episode costs as much as a used one
            return state, self.step
        return with_spares(self, state, steps, self._successors)

    def _successors(self, key: jax.Array, places: jax.Array) -> tuple[Any, Observation]:
        return self._start(key, places < self.worlds)

    def _native_seconds(self) -> float:
        return self._world.native.engine.seconds if self._world.native else 0.0

    def _trouble(self, outcome: Outcome) -> jax.Array:
        """As `Engine.step` reports it."""
        has_physics = outcome.physics.keys() >= {"qpos", "qvel"}
        blew_up = out_of_bounds(outcome.physics) if has_physics else jnp.zeros(self.worlds, bool)
        if outcome.usage is None:
            return blew_up
        from surefoot.sim.engines.warp import Buffers

        sizes = (self.buffer_sizes.get(name, math.inf) for name in ("naconmax", "njmax"))
        return outcome.usage.trouble(blew_up, Buffers(*sizes))

    def _start(self, key: jax.Array, wanted: jax.Array) -> tuple[Episodes, Observation]:
        foreign, outcome = self._begin(jax.random.split(key, len(wanted)))
        counters = self._layout, np.int32(0), np.int32(self.spec.episode_length)
        episodes = Episodes(foreign, *(jnp.full(len(wanted), value) for value in counters))
        return episodes, jax.tree.map(
            lambda seen: zero_if(~jnp.isfinite(seen), seen), outcome.observation
        )

    def _repeated(self, kept: Fields, action: jax.Array) -> tuple[Fields, Outcome]:
        if self._repeat == 1:
            return self._world.step(kept, action)
        kept, outcomes = jax.lax.scan(
            lambda kept, _: self._world.step(kept, action), kept, length=self._repeat
        )
        last = jax.tree.map(lambda rows: rows[-1], outcomes)
        usage = outcomes.usage and outcomes.usage.most()
        reward, done = outcomes.reward.sum(), outcomes.done.any()
        return kept, last._replace(reward=reward, done=done, usage=usage)


@functools.lru_cache(maxsize=4)
def _opened(
    task: BraxTask, physics: EngineName, options: EngineOptions, worlds: int
) -> tuple[Any, Any, BraxWorld, dict[str, float]]:
    """Shared, since tracing MJX takes seconds. Only Warp's buffers depend on the `worlds`."""
    from surefoot.sim.engines.mjx import keep_to_this_host

    keep_to_this_host()
    if physics == "warp":
        start_warp()
    try:
        return _open(task, physics, options, worlds)
    except SimpleBodies:
        with without_simple_bodies():
            return _open(task, physics, options, worlds)


def _open(
    task: BraxTask, physics: EngineName, options: EngineOptions, worlds: int
) -> tuple[Any, Any, BraxWorld, dict[str, float]]:
    with jax.ensure_compile_time_eval():
        env, config = task.open("warp" if physics == "warp" else "jax")
    # Only now, since some set their own sizes. They read them at every reset.
    sizes = task.buffer_sizes(config, worlds, options.contact_room) if physics == "warp" else {}
    for name, size in sizes.items():
        config[name] = math.ceil(size)
    world = BraxWorld(task, env, options.graph_mode, native=physics == "native")
    return env, config or {}, world, sizes


def _transition(outcome: Outcome, trouble: jax.Array, timed_out: jax.Array) -> Transition:
    blew_up = trouble > 0
    seen = jnp.concatenate(list(outcome.observation.values()))
    fault = jnp.select(
        [blew_up, ~jnp.isfinite(seen).all(), ~jnp.isfinite(outcome.reward)], [0, 1, 2]
    )
    fault = with_overflow(fault, trouble - BLEW_UP)
    diverged = blew_up | (fault > 0)
    metrics = jax.tree.map(jnp.nan_to_num, outcome.metrics)
    observation, reward, metrics = zero_if(diverged, (outcome.observation, outcome.reward, metrics))
    is_term = {name: name.startswith(_TERM_PREFIXES) for name in metrics}
    return Transition(
        observation=observation,
        final_observation=observation,
        reward=reward,
        terminated=outcome.done & ~diverged,
        truncated=timed_out & ~outcome.done & ~diverged,
        diverged=diverged,
        fault=fault,
        reward_terms={n[len("reward/") :]: v for n, v in metrics.items() if is_term[n]},
        measures={n: (v, jnp.float32(1)) for n, v in metrics.items() if not is_term[n]},
    )
