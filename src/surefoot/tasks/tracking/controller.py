"""The part of the tracking task that also runs on the robot: the clip, sensors and actions."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from surefoot import mdp
from surefoot.mdp import Terms, World
from surefoot.tasks.tracking.reflexes import Reflexes

# An action of 1 moves a target from the clip's by these shares of the robot's action scale:
# for the joints that swing a leg forward, for its others, and for the rest.
_SWING_REACH, _SIDE_REACH, _OTHER_REACH = 0.625, 0.44, 0.15
# The actor is shown the clip at these times ahead, and clocks with these periods, in s.
_LOOK_AHEAD = (0.0, 0.3)
_CLOCK_PERIODS = np.array([1.0, 2.0, 4.0, 8.0, 16.0])
# To be ready for a walker's payloads, it would have to give up the clip's poses.
_RANDOMIZATION = mdp.Randomization(payload=(-0.03, 0.08))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrackController(mdp.RobotTask):
    """Joint encoders and an IMU in; the clip's angles, with the policy's corrections, out."""

    timestep: float = 0.01
    """Of the physics, in s."""
    max_latency: float = 0.02
    """Each episode's motors obey up to this late, in s."""
    motors: mdp.Motors = dataclasses.field(default_factory=mdp.Motors)
    randomization: mdp.Randomization = _RANDOMIZATION

    @property
    @abc.abstractmethod
    def robot(self) -> mdp.LeggedRobot: ...

    @property
    @abc.abstractmethod
    def clip(self) -> mdp.Clip: ...

    @functools.cached_property
    def body(self) -> mdp.Body:
        return mdp.Body(self.robot, self.joint_actions, self.model)

    @functools.cached_property
    def reference(self) -> mdp.Reference:
        return mdp.Reference(self.clip, self.robot, self.control_dt, lag=self.timestep)

    def declare_actions(self) -> mdp.JointActions:
        actions = mdp.legged_actions(self.motors.with_gains(self._tuned_robot))
        swings = np.array(self.robot.pose_weights) < 1
        legs = np.where(swings, _SWING_REACH, _SIDE_REACH)
        scale = actions.each("scale") * np.where(self._is_in_a_leg, legs, _OTHER_REACH)
        return dataclasses.replace(actions, scale=scale, held=(), mirror=None)

    def declare_sensors(self) -> dict[str, mdp.Sensor]:
        onboard = mdp.onboard_sensors(self.body, self.motors, self.randomization)
        return onboard | {"heading": mdp.Sensor(1, self._heading, noise=0.02)}

    def actor_terms(self, sensors: Terms, memory: Terms) -> Terms:
        """What the actor sees. `memory` has the last action, and the clip's `step`."""
        step, terms = memory["step"], self._sensed_errors(sensors, memory["step"])
        added = {name: sensors[name] for name in sensors if name not in terms}
        terms |= self._reflexes.terms(terms, step)
        # The other joints follow the clip by themselves, and more inputs would slow the learning.
        legs = np.flatnonzero(self._is_in_a_leg)
        terms |= {"joint_vel": terms["joint_vel"][legs], "last_action": memory["action"][legs]}
        return terms | {"clip": self.reference.row(self._cues, step)} | added

    def initial_controller_memory(self) -> Terms:
        memory = super().initial_controller_memory()
        return memory | {"step": jnp.zeros(()), "reflex": jnp.zeros_like(memory["action"])}

    def next_controller_memory(self, memory: Terms, action: jax.Array) -> Terms:
        step = jnp.minimum(memory["step"] + 1, self.reference.steps + 1)
        return super().next_controller_memory(memory, action) | {"step": step}

    def controller_commands(self, memory: Terms) -> jax.Array:
        targets = self.reference.row(self._targets, memory["step"])
        targets += self.actions.scale * memory["action"] + memory["reflex"]
        return jnp.clip(targets, *self.body.joint_limits.T.astype(np.float32))

    def declare_controller(self, act: Callable[[Terms], jax.Array]) -> mdp.Controller:
        controller = super().declare_controller(act)
        with jax.ensure_compile_time_eval():
            unravel = ravel_pytree(self.initial_controller_memory())[1]

        def control(inputs: Terms) -> Terms:
            memory = self._with_reflex(inputs, unravel(inputs["memory"]))
            return controller.function(inputs | {"memory": ravel_pytree(memory)[0]})

        return controller._replace(function=control)

    def controller_metadata(self) -> dict[str, Any]:
        return super().controller_metadata() | {
            "clip_seconds": self.clip.seconds,
            "clip_tilt": float(
                np.arccos(np.clip(-self.reference.frames.gravity[:, 2], -1, 1)).max()
            ),
            "start_pose": self.reference.frames.qpos[0, self.body.qpos_index].tolist(),
            "latency_range": [0.0, self.max_latency],
            "imu_to_base": self.body.imu_to_base.tolist(),
            "file_to_base": self.robot.file_to_base,
        }

    def _sensed_errors(self, sensors: Terms, step: jax.Array) -> Terms:
        body, frames = self.body, self.reference.frames
        row = functools.partial(self.reference.row, step=step)
        heading = jnp.stack([jnp.cos(sensors["heading"][0]), jnp.sin(sensors["heading"][0])])
        wanted = row(frames.heading)
        return {
            "gyro": sensors["gyro"] - row(frames.qvel[:, 3:6]),
            "gravity": sensors["gravity"] - row(frames.gravity),
            "heading": wanted[0] * heading[1] - wanted[1] * heading[0],
            "joint_pos": sensors["joint_pos"] - row(frames.qpos[:, body.qpos_index]),
            "joint_vel": sensors["joint_vel"] - row(frames.qvel[:, body.qvel_index]),
        }

    def _with_reflex(self, sensors: Terms, memory: Terms) -> Terms:
        errors = self._sensed_errors(sensors, memory["step"])
        return memory | {"reflex": self._reflexes(errors, memory["step"])}

    @functools.cached_property
    def _reflexes(self) -> Reflexes:
        return Reflexes(self.reference, self.body)

    def _heading(self, world: World) -> jax.Array:
        """The clip starts along x, so this is the yaw since its start."""
        return jnp.arctan2(*mdp.heading_of(self.body.orientation(world))[::-1])

    @property
    def _tuned_robot(self) -> mdp.LeggedRobot:
        return self.robot

    @property
    def _is_in_a_leg(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.robot.kp)), self.robot.held)

    @functools.cached_property
    def _targets(self) -> np.ndarray:
        """Those with which the motors alone would follow the clip, if balance were no concern."""
        body, frames = self.body, self.reference.frames
        torques = body.kd * frames.qvel[:, body.qvel_index]
        torques += frames.torques[:, body.qvel_index]
        return (frames.qpos[:, body.qpos_index] + torques / body.kp).astype(np.float32)

    @functools.cached_property
    def _cues(self) -> np.ndarray:
        frames, steps = self.reference.frames, np.arange(self.reference.steps + 2)
        parts = frames.velocity, frames.qvel[:, 3:6], frames.gravity, frames.feet, frames.stance
        motion = np.hstack([part.reshape(len(steps), -1) for part in parts])
        ahead = [
            motion.take(steps + round(seconds / self.control_dt), axis=0, mode="clip")
            for seconds in _LOOK_AHEAD
        ]
        angles = 2 * np.pi * self.control_dt * steps[:, None] / _CLOCK_PERIODS
        cues = (
            frames.qpos[:, self.body.qpos_index][:, self._is_in_a_leg],
            *ahead,
            np.sin(angles),
            np.cos(angles),
        )
        return np.hstack(cues, dtype=np.float32)
