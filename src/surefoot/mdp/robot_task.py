"""The base of tasks whose policy is to run on a real robot."""

import abc
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.flatten_util import ravel_pytree

from surefoot.core.errors import require
from surefoot.core.options import require_within
from surefoot.mdp.actions import OUTPUT_NAMES, Actions, JointActions
from surefoot.mdp.body import Joints
from surefoot.mdp.math import flatten_terms, uniforms
from surefoot.mdp.sensors import Readings, Sensor
from surefoot.mdp.task import Act, Controller, Symmetry, Task, Terms
from surefoot.mdp.world import World

_RESERVED_INPUTS = ("memory", "image", "next_memory", *OUTPUT_NAMES.values())


@dataclasses.dataclass(frozen=True, kw_only=True)
class RobotTask(Task):
    """The base class of tasks whose policy is to run on a real robot.

    A controller turns the declared sensors and its own memory into motor commands. Training and the
    exported policy run the same controller code, so the ONNX file is the whole controller. A
    subclass defines `build_scene`, `declare_actions`, `declare_sensors` and `reward`.
    """

    sensor_noise: float = 1.0
    """Scales the noise on every sensor."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, "task.", 0, math.inf, "sensor_noise")

    @abc.abstractmethod
    def build_scene(self) -> mujoco.MjSpec:
        """Return the robot and its surroundings. `build` adds the motors to this scene."""

    @abc.abstractmethod
    def declare_actions(self) -> JointActions:
        """Return the motors. This method cannot use `self.model`, which depends on the motors."""

    @abc.abstractmethod
    def declare_sensors(self) -> dict[str, Sensor]:
        """Return all that the actor may know. Each name is an input of the exported policy."""

    def actor_terms(self, sensors: Terms, memory: Terms) -> Terms:
        """Compute the actor's observation terms from the readings and the controller's memory.

        By default, the actor sees every reading and the last action.
        """
        return {**sensors, "last_action": memory["action"]}

    def privileged_terms(self, world: World) -> Terms:
        """Return the critic's extra terms. The critic also gets the actor's, without noise."""
        return {}

    def initial_controller_memory(self) -> Terms:
        """Return the controller's memory at the start of an episode. Every value must be zero."""
        return {"action": jnp.zeros(len(self.actions.names))}

    def next_controller_memory(self, memory: Terms, action: jax.Array) -> Terms:
        """Return the controller's memory after an action. By default, the action is stored."""
        return memory | {"action": action}

    def mirrored_controller_memory(self, memory: Terms) -> Terms:
        """Return the controller's memory with left and right swapped, for a symmetric policy."""
        return memory | {"action": memory["action"] @ self._action_mirror}

    def controller_commands(self, memory: Terms) -> jax.Array:
        """Return the motor commands, given the memory that already holds the new action."""
        return self.motor_commands(memory["action"])

    def controller_metadata(self) -> dict[str, Any]:
        """Return the exported file's metadata on the robot: its joints, gains and limits."""
        joints, mode = self.robot_joints, self.joint_actions.mode
        wheels = self.joint_actions.wheels
        # An older reader would not know to drive them.
        return ({"wheels": wheels, "contract_version": 2} if wheels else {}) | {
            "joint_names": joints.joint_names,
            "kp": joints.kp.tolist(),
            "kd": joints.kd.tolist(),
            "default_pose": self.joint_actions.each("default_pose").tolist(),
            "joint_limits": joints.joint_limits.tolist(),
            "torque_limits": joints.torque_limits.tolist(),
            "action_mode": mode,
        }

    # What follows from the declarations.

    @functools.cached_property
    def joint_actions(self) -> JointActions:
        """The cached result of `declare_actions`."""
        actions = self.declare_actions()
        require(isinstance(actions, JointActions), "declare_actions must return a JointActions.")
        return actions

    @functools.cached_property
    def robot_joints(self) -> Joints:
        """The declared joints in the compiled scene, for reading their state from a world."""
        return Joints(self.joint_actions, self.model)

    @functools.cached_property
    def declared_sensors(self) -> dict[str, Sensor]:
        """The cached result of `declare_sensors`."""
        sensors = self.declare_sensors()
        require(
            isinstance(sensors, dict) and all(isinstance(s, Sensor) for s in sensors.values()),
            'declare_sensors must return a dict such as {"gyro": Sensor(3, ...)}.',
        )
        for name in sensors:
            require(name not in _RESERVED_INPUTS, f"A sensor cannot be named {name!r}.")
        return sensors

    @functools.cached_property
    def actions(self) -> Actions:
        return self.joint_actions.as_actions()

    def build(self) -> mujoco.MjSpec:
        """Return the scene of `build_scene`, with the declared motors added."""
        spec = self.build_scene()
        require(isinstance(spec, mujoco.MjSpec), "build_scene must return an MjSpec.")
        self.joint_actions.add_motors(spec)
        return spec

    def reset(self, world: World, key: jax.Array) -> World:
        """Clear the controller's memory, draw the sensors' biases, and take the default pose.

        An override must begin with `super().reset(world, key)`.
        """
        sensors, joints = self.declared_sensors, self.robot_joints
        reaches = {name: sensor.spread(sensor.bias) for name, sensor in sensors.items()}
        bounds = {name: (-reach, reach) for name, reach in reaches.items() if reach.any()}
        biases = uniforms(key, **bounds) if bounds else {}
        if common := {n: (-each.offset, each.offset) for n, each in sensors.items() if each.offset}:
            offsets = uniforms(jax.random.fold_in(key, 1), **common)
            biases |= {name: biases.get(name, 0) + offsets[name] for name in offsets}
        if biases:
            world = world.remember(bias={name: world.level * biases[name] for name in biases})
        world = world.replace(qpos=world.qpos.at[joints.qpos_index].set(joints.default_pose))
        world = joints.with_commands(world, self.joint_actions.rest)
        return world.remember(controller=self.initial_controller_memory())

    def act(self, world: World, action: jax.Array, key: jax.Array) -> World:
        """Update the controller's memory with the action, and command the motors."""
        memory = self.next_controller_memory(world.memory["controller"], action)
        world = world.remember(controller=memory)
        return self.robot_joints.with_commands(world, self.controller_commands(memory))

    def observe(self, world: World, key: jax.Array) -> dict[str, Terms]:
        """Return the groups "actor" and "critic", and "mirrored" if the task is symmetric.

        A reading that the task left in `world.memory["sensors"]` is used as it is. Every other
        sensor is read anew, with noise.
        """
        require("controller" in world.memory, "reset must begin with super().reset(world, key).")
        sensors, memory = self.declared_sensors, world.memory["controller"]
        readings = {n: v for n, v in world.memory.get("sensors", {}).items() if n in sensors}
        if unread := [name for name in sensors if name not in readings]:
            readings |= self.noisy_readings(world, uniforms(key, **self.noise_bounds(*unread)))
        truth = {name: sensor.true_value(name, world) for name, sensor in sensors.items()}
        critic = self._terms(truth, memory) | self.privileged_terms(world)
        return self._actor_groups(readings, memory) | {"critic": critic}

    def motor_commands(self, action: jax.Array) -> jax.Array:
        """Turn an action into a command for every declared joint, including the held joints.

        Position targets are clipped to the joints' limits.
        """
        commands = self.robot_joints.to_all(self.actions.offset + self.actions.scale * action)
        if self.joint_actions.is_position:
            return jnp.clip(commands, *self.robot_joints.joint_limits.T.astype(np.float32))
        return commands

    def noise_bounds(self, *names: str) -> dict[str, Any]:
        """Return the bounds of the named sensors' noise and drop-outs, for `uniforms`."""
        sensors = self.declared_sensors
        reaches = {n: self.sensor_noise * sensors[n].spread(sensors[n].noise) for n in names}
        drops = {f"{n}/drop": (sensors[n].spread(0), 1) for n in names if sensors[n].drop_rate}
        return {name: (-reach, reach) for name, reach in reaches.items()} | drops

    def noisy_readings(self, world: World, noise: Terms) -> Terms:
        """Return a reading, with noise and bias, of each sensor that has a draw in `noise`.

        Args:
            world: The world to read.
            noise: The draws that `uniforms` made from `noise_bounds`.
        """
        bias, readings = world.memory.get("bias", {}), {}
        for name, sensor in self.declared_sensors.items():
            if name in noise:
                true = sensor.true_value(name, world)
                readings[name] = true + world.level * noise[name] + bias.get(name, 0)
            if f"{name}/drop" in noise:
                is_lost = noise[f"{name}/drop"] < world.level * sensor.drop_rate
                readings[name] = jnp.where(is_lost, sensor.missing, readings[name])
        return readings

    def declare_symmetry(self) -> Symmetry | None:
        if self.joint_actions.mirror is None or self._sensors_without_a_mirror:
            return None
        return Symmetry(self._action_mirror)

    def declare_controller(self, act: Act) -> Controller:
        with jax.ensure_compile_time_eval():
            blank, unravel = ravel_pytree(self.initial_controller_memory())
        require(not np.asarray(blank).any(), "initial_controller_memory must be all zeros.")
        shapes = {name: sensor.dimensions for name, sensor in self.declared_sensors.items()}

        def control(inputs: Terms) -> Terms:
            memory = unravel(inputs["memory"])
            groups = self._actor_groups({name: inputs[name] for name in shapes}, memory)
            action = act({group: flatten_terms(terms) for group, terms in groups.items()})
            memory = self.next_controller_memory(memory, action)
            commands, modes = self.controller_commands(memory), self.joint_actions.modes
            outputs = {OUTPUT_NAMES[self.joint_actions.mode]: commands}
            if self.joint_actions.wheels:
                outputs = {
                    OUTPUT_NAMES[m]: commands * (modes == m) for m in ("position", "velocity")
                }
            return outputs | {"next_memory": ravel_pytree(memory)[0]}

        def term_sizes() -> dict[str, int]:
            sizes: dict[str, int] = {}
            zeros = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
            jax.eval_shape(
                lambda *given: sizes.update(
                    {name: jnp.size(term) for name, term in self._terms(*given).items()}
                ),
                zeros,
                unravel(blank),
            )
            return sizes

        inputs = shapes | {"memory": blank.shape}
        return Controller(control, inputs, self.controller_metadata(), term_sizes())

    def find_warnings(self) -> Iterator[str]:
        if self.joint_actions.mirror is not None and self._sensors_without_a_mirror:
            names = " and ".join(map(repr, self._sensors_without_a_mirror))
            yield (
                f"The policy is not made symmetric, which slows learning, since the sensor {names} "
                "has no `mirror` rule."
            )

    @property
    def _sensors_without_a_mirror(self) -> list[str]:
        return [name for name, sensor in self.declared_sensors.items() if sensor.mirror is None]

    @property
    def _action_mirror(self) -> np.ndarray:
        mirror, driven = self.joint_actions.mirror, self.joint_actions.driven
        return np.asarray(mirror, np.float32)[np.ix_(driven, driven)]

    def _actor_groups(self, readings: Terms, memory: Terms) -> dict[str, Terms]:
        """Mirroring the sensors, and not the terms, spares each term a mirror rule of its own."""
        sensors = self.declared_sensors
        readings = {name: sensors[name].clipped(value) for name, value in readings.items()}
        groups = {"actor": self._terms(readings, memory)}
        if self.declare_symmetry():
            mirrored = {name: sensors[name].mirrored(value) for name, value in readings.items()}
            groups["mirrored"] = self._terms(mirrored, self.mirrored_controller_memory(memory))
        return groups

    def _terms(self, readings: Terms, memory: Terms) -> Terms:
        return self.actor_terms(Readings(readings), dict(sorted(memory.items())))
