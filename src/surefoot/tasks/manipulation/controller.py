"""The part of the picking task that also runs on the arm: what it sees, and how its hand moves."""

import abc
import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from surefoot import mdp
from surefoot.mdp import Terms, World

_DOWN = np.array([0, 0, -1], np.float32)
# The hand's speed follows the action with this lag, which bounds its acceleration, in s.
_SMOOTHING_SECONDS = 0.05
_SPIN_SPEED, _CLOSING_SECONDS = 1.2, 0.4
# The hand rights itself at this rate, in 1/s. Where it cannot both point down and keep its place,
# an error of 1 rad counts as one of this share of the arm's reach.
_RIGHTING_RATE, _TILT_WEIGHT = 3.0, 0.05
# Damps the joints near a singular pose, in the same unit, and draws them home at this rate.
_DAMPING, _HOMING_RATE = 0.015, 0.5
_LIMIT_MARGIN, _FLOOR_MARGIN = 0.02, 0.004  # a share of the range, and m


@dataclasses.dataclass(frozen=True, kw_only=True)
class PickController(mdp.RobotTask):
    """Encoders, the box and the goal in; joint targets, by differential inverse kinematics, out.

    An action is the hand's velocity in its own frame, its spin, and the gripper's closing speed.
    """

    control_dt: float = 0.04
    """Seconds between actions; a multiple of the time step."""
    hand_speed: float | None = None
    """The hand's highest speed along each axis, in m/s. None suits the arm's size."""
    joint_speed: float = 1.4
    """No joint is sent faster, in rad/s."""
    max_latency: float = 0.03
    """Each episode's motors obey up to this late, in s."""

    def __post_init__(self) -> None:
        super().__post_init__()
        mdp.require_positive(self, "task.", "hand_speed", "joint_speed")
        mdp.require_within(self, "task.", 0, 0.5, "max_latency")

    @property
    @abc.abstractmethod
    def arm(self) -> mdp.Arm: ...

    @functools.cached_property
    def chain(self) -> mdp.Chain:
        return mdp.Chain(self.model, self.arm.joints, "grasp")

    @functools.cached_property
    def actions(self) -> mdp.Actions:
        speed = self.hand_speed or 0.6 * self.reach
        scale = np.array([speed, speed, speed, _SPIN_SPEED, 1 / _CLOSING_SECONDS], np.float32)
        return mdp.Actions(("x", "y", "z", "spin", "close"), 0 * scale, scale, "m/s, rad/s, 1/s")

    @property
    def reach(self) -> float:
        """The arm's size: how far its own area extends from the base."""
        return max(map(abs, self.arm.area))

    def declare_actions(self) -> mdp.JointActions:
        return mdp.arm_actions(self.arm)

    def declare_sensors(self) -> dict[str, mdp.Sensor]:
        """With cameras, the actor is told nothing of the box."""
        joints = self.robot_joints
        sensors = {
            "joint_pos": mdp.Sensor(len(joints.joint_names), joints.joint_pos, noise=0.0025),
            "goal_pos": mdp.Sensor(3, lambda world: world.memory["goal"]),
        }
        box = {
            "object_pos": mdp.Sensor(3, box_position, noise=0.004, bias=0.002),
            "object_quat": mdp.Sensor(4, box_orientation, noise=0.015),
        }
        return sensors if self.pixels.cameras else sensors | box

    def actor_terms(self, sensors: Terms, memory: Terms) -> Terms:
        """Directions are in the hand's frame, so a grasp is the same wherever the box lies."""
        joints, gripper = jnp.split(sensors["joint_pos"], [len(self.arm.joints)])
        hand = self.chain(joints)
        terms: Terms = {
            "joint_pos": joints,
            "height": hand.position[2:],
            "down": -hand.frame[2],
            "lag": (self.chain(self._planned(memory)).position - hand.position) @ hand.frame,
            "closure": jnp.stack([self.closure(gripper), memory["closure"]]),
            "velocity": memory["action"],
            "to_goal": self._offset(sensors["goal_pos"] - hand.position, hand),
        }
        known = ("joint_pos", "goal_pos", "object_pos", "object_quat")
        added = {name: sensors[name] for name in sensors if name not in known}
        return terms | (self.box_terms(sensors, hand) if "object_pos" in sensors else {}) | added

    def box_terms(self, sensors: Terms, hand: mdp.ChainPose) -> Terms:
        axes = jax.vmap(mdp.to_world, (None, 0))(sensors["object_quat"], jnp.eye(3))
        return {
            "to_box": self._offset(sensors["object_pos"] - hand.position, hand),
            "box_to_goal": self._offset(sensors["goal_pos"] - sensors["object_pos"], hand),
            "box_height": sensors["object_pos"][2:],
            "box_turn": quarter_turn(axes @ hand.frame),
            "box_upright": axes[2, 2:] ** 2,
        }

    def initial_controller_memory(self) -> Terms:
        """`pose` is where the joints are to be, less the home pose."""
        own = {"pose": jnp.zeros(len(self.arm.joints)), "closure": jnp.zeros(())}
        return super().initial_controller_memory() | own

    def next_controller_memory(self, memory: Terms, action: jax.Array) -> Terms:
        follows = 1 - math.exp(-self.control_dt / _SMOOTHING_SECONDS)
        action = memory["action"] + follows * (action - memory["action"])
        speeds = self.actions.scale * action
        pose = self._planned(memory)
        pose += self.control_dt * self._joint_speeds(pose, speeds[:3], speeds[3])
        return memory | {
            "action": action,
            "pose": jnp.clip(pose, *self._limits) - self._home,
            "closure": jnp.clip(memory["closure"] + self.control_dt * speeds[4], 0, 1),
        }

    def controller_commands(self, memory: Terms) -> jax.Array:
        """The targets lie beyond the pose by as much as the servos give under the arm's weight."""
        pose, (opened, closed) = self._planned(memory), self._gripper_ends
        sag = self.chain(pose).gravity_torques / np.array(self.arm.kp[: len(pose)], np.float32)
        targets = jnp.concatenate([pose + sag, opened + memory["closure"] * (closed - opened)])
        return jnp.clip(targets, *self.robot_joints.joint_limits.T.astype(np.float32))

    def controller_metadata(self) -> dict[str, Any]:
        return super().controller_metadata() | {"latency_range": [0.0, self.max_latency]}

    def closure(self, gripper: jax.Array) -> jax.Array:
        """From the positions of the gripper's joints: 0 when it is open, and 1 when it is shut."""
        opened, closed = self._gripper_ends
        return ((gripper - opened) / (closed - opened)).mean()

    def _offset(self, offset: jax.Array, hand: mdp.ChainPose) -> jax.Array:
        """With a copy that levels off, since the last millimetres are faint in the offset."""
        local = offset @ hand.frame
        return jnp.concatenate([local, local / (jnp.abs(local) + 0.5 * self.arm.box[0])])

    def _joint_speeds(self, pose: jax.Array, velocity: jax.Array, spin: jax.Array) -> jax.Array:
        """By damped least squares. The fingers stay above the floor, and the hand within reach."""
        hand = self.chain(pose)
        along, velocity = hand.frame[:, 2], hand.frame @ velocity
        room = hand.position[2] - self.arm.fingertip - _FLOOR_MARGIN
        velocity = velocity.at[2].set(jnp.maximum(velocity[2], -0.5 * room / self.control_dt))
        turning = spin * along + _RIGHTING_RATE * jnp.cross(along, _DOWN)
        weights = np.repeat([1, _TILT_WEIGHT * self.reach], 3).astype(np.float32)
        jacobian, damping = hand.jacobian * weights, (_DAMPING * self.reach) ** 2
        wanted = jacobian @ (weights * jnp.concatenate([velocity, turning]))
        # The last joint is left alone, or it would turn the hand back from the box.
        wanted += damping * _HOMING_RATE * (self._home - pose).at[-1].set(0)

        def solve(dampings: jax.Array | float) -> jax.Array:
            matrix = jacobian @ jacobian.T + dampings * np.eye(len(pose), dtype=np.float32)
            return mdp.solve_positive_definite(matrix, wanted)

        # The other joints take over from one that would pass its limit.
        ahead, (low, high) = pose + self.control_dt * solve(damping), self._limits
        speeds = solve(jnp.where((ahead < low) | (ahead > high), 1e4 * damping, damping))
        return speeds / jnp.maximum(1, jnp.abs(speeds).max() / self.joint_speed)

    def _planned(self, memory: Terms) -> jax.Array:
        return self._home + memory["pose"]

    @property
    def _home(self) -> np.ndarray:
        return np.array(self.arm.home, np.float32)

    @property
    def _gripper_ends(self) -> np.ndarray:
        return np.array([self.arm.opened, self.arm.closed], np.float32)

    @property
    def _limits(self) -> np.ndarray:
        low, high = self.robot_joints.joint_limits[: len(self.arm.joints)].T
        margin = _LIMIT_MARGIN * np.minimum(high - low, 1)
        return np.array([low + margin, high - margin], np.float32)


def box_position(world: World) -> jax.Array:
    return world.joint("box").qpos[:3]


def box_orientation(world: World) -> jax.Array:
    return world.joint("box").qpos[3:]


def quarter_turn(axes: jax.Array) -> jax.Array:
    """The cosine and sine of four times a box's turn about z, from its axes as rows.

    They are the same for each face that the box may lie on, and for each pair that may be gripped.
    """
    x, y = axes[:, 0], axes[:, 1]
    cosine, sine = x**2 - y**2, 2 * x * y
    return jnp.stack([(cosine**2 - sine**2).sum() / 2, (cosine * sine).sum()])
