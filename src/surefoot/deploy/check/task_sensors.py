"""Reads the sensors that a task has added, for robots that `check` simulates elsewhere."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from surefoot.core.errors import unknown_name
from surefoot.envs.checked_task import reporting_errors
from surefoot.envs.task_env import TaskEnv
from surefoot.mdp.body import Body
from surefoot.mdp.math import uniforms
from surefoot.mdp.robot_task import RobotTask
from surefoot.mdp.task import Terms
from surefoot.mdp.world import World


class RobotStates(NamedTuple):
    """A row for each robot."""

    pose: np.ndarray
    twist: np.ndarray
    joint_pos: np.ndarray
    joint_vel: np.ndarray
    commands: np.ndarray


class TaskSensors:
    """Poses the task's own robot as the checked one stands, and reads the declarations there.

    All else in the task's world stays as an episode starts. The two models' contacts differ, so a
    sensor of force is only roughly right.
    """

    def __init__(self, task: RobotTask, body: Body, names: list[str], robots: int) -> None:
        for name in set(names) - task.declared_sensors.keys():
            raise unknown_name("sensor of the policy,", name, task.declared_sensors)
        self._task, self._body, self._names = task, body, names
        self._env = TaskEnv(task, robots)
        self._worlds = jax.jit(self._env.reset)(jax.random.key(0))[0].episodes.world
        self._read = jax.jit(self._read_all)

    def __call__(
        self, states: RobotStates, step: int, command: np.ndarray
    ) -> dict[str, np.ndarray]:
        return jax.device_get(self._read(states, np.int32(step), command))

    def _read_all(self, states: RobotStates, step: jax.Array, command: jax.Array) -> Terms:
        worlds = jax.vmap(self._posed, (0, 0, None, 0))(self._worlds, states, step, command)
        wanted = jnp.ones(len(command), bool)
        data = self._env.engine.forward(worlds.data, worlds.parameters, wanted)
        keys = jax.random.split(jax.random.fold_in(jax.random.key(0), step), len(command))
        return jax.vmap(self._readings)(dataclasses.replace(worlds, data=data), keys)

    def _posed(
        self, world: World, state: RobotStates, step: jax.Array, command: jax.Array
    ) -> World:
        body = self._body
        world = body.placed(world, pose=state.pose, twist=state.twist, joint_pos=state.joint_pos)
        world = world.replace(qvel=world.qvel.at[body.qvel_index].set(state.joint_vel))
        world = dataclasses.replace(body.with_commands(world, state.commands), step=step)
        steering = self._task.declare_steering()
        return steering.apply(world, command) if steering else world

    def _readings(self, world: World, key: jax.Array) -> Terms:
        with reporting_errors(self._task, "declare_sensors", world):
            noise = uniforms(key, **self._task.noise_bounds(*self._names))
            return self._task.noisy_readings(world, noise)
