"""Surefoot's tasks as Gymnasium environments. Importing this registers surefoot/NAME-v0."""

import functools
from collections.abc import Mapping
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from surefoot.app.api.in_process import list_tasks, load
from surefoot.core.errors import InputError, require
from surefoot.envs.env import Observation, Transition
from surefoot.envs.task_env import TaskEnv
from surefoot.sim.engines import EngineName
from surefoot.training.lookup import TaskLike

__all__ = ["Env", "VectorEnv"]

Info = dict[str, Any]


class _Worlds:
    """A `TaskEnv` that holds its own state, and answers in NumPy."""

    def __init__(
        self, task: TaskLike, count: int, physics: EngineName, options: Mapping[str, Any] | None
    ) -> None:
        env = load(task, worlds=count, physics=physics, options=options)
        require(
            isinstance(env, TaskEnv),
            f"{task} is another library's environment. Use that library's own.",
        )
        assert isinstance(env, TaskEnv)
        self.control_dt = env.task.control_dt
        self._reset, self._restart = jax.jit(env.reset), jax.jit(env.restart)
        self._step = jax.jit(functools.partial(env.step, restart=False))
        self._state: Any = None
        self._shape = count, env.spec.action_size
        self.action_space = spaces.Box(-1, 1, self._shape[1:], np.float32)
        sizes = env.spec.observation_sizes
        parts = {"actor": spaces.Box(-np.inf, np.inf, (sizes["actor"],), np.float32)}
        self.observation_space: spaces.Space[Any] = parts["actor"]
        if env.spec.image:
            pixels = {"pixels": spaces.Box(0, 255, env.spec.image, np.uint8)}
            self.observation_space = spaces.Dict({**(parts if sizes["actor"] else {}), **pixels})

    def reset(self, generator: np.random.Generator) -> None:
        self._state, self._groups = self._reset(jax.random.key(generator.integers(2**32)))

    def restart(self, wanted: np.ndarray) -> None:
        self._require_started()
        if wanted.any():
            self._state, self._groups = self._restart(self._state, self._groups, wanted)

    def step(self, action: Any) -> Transition:
        self._require_started()
        self._state, transition = self._step(self._state, np.asarray(action, np.float32))
        self._groups = transition.observation
        return jax.tree.map(np.array, transition)

    def look(self) -> tuple[Any, Info]:
        """The actor's observation, and the other groups."""
        groups: Observation = jax.tree.map(np.array, self._groups)
        if isinstance(self.observation_space, spaces.Dict):
            seen = {name: groups[name] for name in self.observation_space}
            return seen, {"critic": groups["critic"]}
        return groups.pop("actor"), groups

    def _require_started(self) -> None:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset first.")


class Env(gymnasium.Env[Any, np.ndarray]):
    """One world of a Surefoot task, as a Gymnasium environment.

    The observation is the actor's array, or a dict with "pixels" if the task has cameras.

    Args:
        task: A Surefoot task, in any form that `surefoot.load` takes.
        physics: The physics engine, as for `surefoot.load`.
        options: Options by their dotted names, as in `{"task.push_speed": 1.0}`.
    """

    def __init__(
        self,
        task: TaskLike,
        *,
        physics: EngineName = "auto",
        options: Mapping[str, Any] | None = None,
        render_mode: str | None = None,
    ) -> None:
        """`render_mode` has no effect. It is accepted because libraries pass one unasked."""
        self._worlds = _Worlds(task, 1, physics, options)
        self.dt = self._worlds.control_dt
        self.action_space = self._worlds.action_space
        self.observation_space = self._worlds.observation_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode, and return the observation and an info with the other groups."""
        super().reset(seed=seed)
        self._worlds.reset(self.np_random)
        return _row(self._worlds.look(), 0)

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, Info]:
        """Take one control step. An episode whose physics diverged counts as truncated.

        The info has `reward_terms`, `diverged`, and other observation groups such as `critic`.
        """
        transition = self._worlds.step(np.reshape(action, (1, -1)))
        seen, reward, terminated, truncated, info = _row(_answer(self._worlds, transition), 0)
        return seen, float(reward), bool(terminated), bool(truncated), info

    def render(self) -> None:
        """Raise `InputError`, because this environment does not render. Use `surefoot.play`."""
        raise InputError("This environment does not render. `surefoot play` shows a run.")


class VectorEnv(gymnasium.vector.VectorEnv[Any, np.ndarray, np.ndarray]):
    """Many worlds of a Surefoot task, stepped as one batch, as a Gymnasium vector environment.

    Args:
        task: A Surefoot task, in any form that `surefoot.load` takes.
        num_envs: The number of parallel worlds.
        autoreset_mode: Any of Gymnasium's auto-reset modes.
        physics: The physics engine, as for `surefoot.load`.
        options: Options by their dotted names, as in `{"task.push_speed": 1.0}`.
        max_episode_steps: The value of `task.episode_length`, unless `options` sets that option.
        render_mode: This argument has no effect.
    """

    def __init__(
        self,
        task: TaskLike,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        physics: EngineName = "auto",
        options: Mapping[str, Any] | None = None,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        if max_episode_steps:
            options = {"task.episode_length": max_episode_steps, **(options or {})}
        self._mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self._mode}
        self.num_envs, self._worlds = num_envs, _Worlds(task, num_envs, physics, options)
        self.single_action_space = self._worlds.action_space
        self.single_observation_space = self._worlds.observation_space
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self._ended = np.zeros(num_envs, bool)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Reset every world, or only the worlds that `options["reset_mask"]` selects.

        All worlds share one seed, so `seed` cannot be combined with a mask.
        """
        super().reset(seed=seed)
        wanted = np.ones(self.num_envs, bool)
        if options and "reset_mask" in options:
            require(seed is None, "The worlds share one seed, so reset_mask cannot go with one.")
            wanted = np.asarray(options["reset_mask"], bool).reshape(self.num_envs)
            self._worlds.restart(wanted)
        else:
            self._worlds.reset(self.np_random)
        self._ended &= ~wanted
        seen, info = self._worlds.look()
        return seen, _masked(info, wanted)

    def step(self, actions: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        """Take one control step in every world. A world that diverged counts as truncated."""
        if self._mode is AutoresetMode.DISABLED and self._ended.any():
            raise gymnasium.error.ResetNeeded("Reset the worlds that ended, with a reset_mask.")
        transition, everyone = self._worlds.step(actions), np.ones(self.num_envs, bool)
        # In NEXT_STEP, a world that ended spends this step on its reset.
        self._worlds.restart(self._ended)
        transition = jax.tree.map(lambda rows: _zeroed(rows, self._ended), transition)
        seen, reward, terminated, truncated, info = _answer(self._worlds, transition)
        info, self._ended = _masked(info, everyone), terminated | truncated
        if self._mode is AutoresetMode.SAME_STEP and self._ended.any():
            ended, final = self._ended, np.full(self.num_envs, None)
            for world in np.flatnonzero(ended).tolist():
                final[world] = _row(seen, world)
            last = _masked(_answer(self._worlds, transition)[4], ended)
            self._worlds.restart(ended)
            seen, groups = self._worlds.look()
            info |= groups | {"final_obs": final, "_final_obs": ended}
            info |= {"final_info": last, "_final_info": ended}
            self._ended = ~everyone
        return seen, reward, terminated, truncated, info


def _answer(worlds: _Worlds, transition: Transition) -> tuple[Any, ...]:
    """A world that blew up is truncated, since the task did not fail."""
    seen, info = worlds.look()
    info |= {"reward_terms": transition.reward_terms, "diverged": transition.diverged}
    truncated = transition.truncated | transition.diverged
    return seen, transition.reward, transition.terminated, truncated, info


def _row(tree: Any, world: int) -> Any:
    return jax.tree.map(lambda rows: rows[world], tree)


def _zeroed(rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    rows[wanted] = 0
    return rows


def _masked(info: Info, present: np.ndarray) -> Info:
    """Gymnasium pairs each key of a batch's info with one that says which worlds have it."""
    inner = {k: _masked(v, present) if isinstance(v, dict) else v for k, v in info.items()}
    return inner | {f"_{key}": present.copy() for key in info}


for _name in list_tasks():
    gymnasium.register(
        f"surefoot/{_name}-v0",
        entry_point=f"{__name__}:Env",
        vector_entry_point=f"{__name__}:VectorEnv",
        kwargs={"task": _name},
    )
