"""One world that a person steers and pushes."""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.envs.adapters.brax.env import BraxEnv
from surefoot.envs.env import EnvState
from surefoot.envs.task_env import TaskEnv
from surefoot.rl.policies import Policy

POSE = ("qpos", "mocap_pos", "mocap_quat")
# Each moves one axis of the command by a quarter of its limit.
STEERING = {
    "forward": (1, 0, 0),
    "back": (-1, 0, 0),
    "left": (0, 1, 0),
    "right": (0, -1, 0),
    "turn left": (0, 0, 1),
    "turn right": (0, 0, -1),
}
_NOTCHES = 4
_PUSH_SPEED = 1.0


class Session:
    def __init__(self, env: TaskEnv | BraxEnv, policy: Policy, seed: int) -> None:
        self.env, self.policy, self.falls = env, policy, 0
        self._steering = env.task.declare_steering() if isinstance(env, TaskEnv) else None
        self._limits = self._steering.limits if self._steering else None
        self._notches, self._rng = np.zeros(3, int), np.random.default_rng(seed)
        self._reset, self._step = jax.jit(env.reset), jax.jit(self._advance)
        self._carry: Any
        self._restart()

    @property
    def orders(self) -> tuple[str, ...]:
        """What `obey` takes."""
        steering = () if self._limits is None else (*STEERING, "stop")
        return *steering, *["push"] * isinstance(self.env, TaskEnv), "restart"

    @property
    def command(self) -> np.ndarray | None:
        return None if self._limits is None else self._notches / _NOTCHES * self._limits

    def obey(self, order: str) -> None:
        if order in STEERING:
            self._notches = np.clip(self._notches + STEERING[order], -_NOTCHES, _NOTCHES)
        elif order == "stop":
            self._notches[:] = 0
        elif order == "push":
            heading = self._rng.uniform(0, 2 * math.pi)
            self._push = _PUSH_SPEED * np.array([math.cos(heading), math.sin(heading)])
        else:
            self._restart()

    def step(self) -> dict[str, np.ndarray]:
        """Returns the fields of `POSE` that the world has, and any "markers" and "ghost"."""
        self._carry, shown = self._step(self.policy, self._carry, self.command, self._push)
        self._push, shown = np.zeros(2), jax.device_get(shown)
        self.falls += int(shown.pop("failed"))
        return shown

    def _restart(self) -> None:
        state, observation = self._reset(jax.random.key(self._rng.integers(2**31)))
        self._carry = state, observation, self.policy.blank_memory(observation)
        self._push = np.zeros(2)

    def _advance(
        self, policy: Policy, carry: Any, command: jax.Array | None, push: jax.Array
    ) -> tuple[Any, dict[str, jax.Array]]:
        (state, observation, memory), env = carry, self.env
        action, memory = policy.act(observation, memory)
        if isinstance(env, TaskEnv):
            state, transition = env.step(self._handled(state, command, push), action)
            world = jax.tree.map(lambda leaf: leaf[0], state.episodes.world)
            shown = {name: world.data[name] for name in POSE if name in world.data}
            shown["markers"] = env.task.draw_markers(world)
            if (ghost := env.task.draw_ghost(world)) is not None:
                shown["ghost"] = ghost
        else:
            state, transition, pose = env.step_and_pose(state, action)
            state, transition = env.with_restarts(state, transition)
            shown = {name: pose[name][0] for name in POSE if name in pose}
        memory = jnp.where(transition.done[:, None], 0, memory)
        failed = transition.failed[0]
        return (state, transition.observation, memory), shown | {"failed": failed}

    def _handled(self, state: EnvState, command: jax.Array | None, push: jax.Array) -> EnvState:
        """A push moves the first free body along the ground, or else turns the first joint."""
        assert isinstance(self.env, TaskEnv)
        task, world = self.env.task, state.episodes.world
        free = task.model.jnt_dofadr[task.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        pushed = free[0] + np.arange(2) if free.size else np.arange(1)
        qvel = world.qvel.at[:, pushed].add(push if free.size else jnp.sign(push[0]) * _PUSH_SPEED)
        world = dataclasses.replace(world, data=world.data | {"qvel": qvel})
        if self._steering and command is not None:
            world = jax.vmap(self._steering.apply, (0, None))(world, command)
        return eqx.tree_at(lambda state: state.episodes.world, state, world)
