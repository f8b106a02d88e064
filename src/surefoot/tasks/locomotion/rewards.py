"""What makes a walk good."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from surefoot.mdp import Body, LeggedRobot, Terms, closeness, squared_norm
from surefoot.tasks.locomotion.motion import Motion, Relief

# Below this share of its highest speed, a biped can stop without another step.
_CAN_STOP = 0.3


@dataclasses.dataclass(frozen=True, kw_only=True)
class RewardWeights:
    """Each term's weight. Penalties are negative."""

    speed: float = 4.0
    """Moving at the commanded velocity."""
    turn: float = 2.0
    """Turning at the commanded rate."""
    gait: float = 2.5
    """Lifting each foot in its turn, and none while told to stand."""
    tilt: float = -5.0
    """Leaning."""
    height: float = -1.0
    """Crouching or stretching, as a share of the standing height."""
    bounce: float = -0.5
    """Vertical speed."""
    wobble: float = -0.03
    """Roll and pitch rates."""
    pose: float = -0.3
    """Joints away from the default pose."""
    slip: float = -0.05
    """Feet moving while they touch the ground."""
    power: float = -0.6
    """Mechanical power, in W for each N of the robot's weight."""
    action_rate: float = -0.25
    """Changes of the joint targets."""
    crossing: float = -4.0
    """A biped's feet coming too near each other."""


def reward_terms(
    robot: LeggedRobot,
    body: Body,
    motion: Motion,
    *,
    command: jax.Array,
    phase: jax.Array,
    target_change: jax.Array,
    relief: Relief | None = None,
    recovery_steps: bool = False,
) -> Terms:
    """The terms of `RewardWeights`, unweighted."""
    speed_error = motion.velocity[:2] - command[:2]
    turn_error = motion.gyro[2] - command[2]
    along = (phase + np.array(robot.foot_phases)) % 1 / robot.swing_share
    # Wheels roll forward and skid round, so they step only to go sideways.
    steps = is_moving(command[1:2] if robot.wheels else command)
    if recovery_steps and len(robot.feet) == 2:
        steps |= squared_norm(motion.velocity[:2]) > (_CAN_STOP * robot.command_limits[0]) ** 2
    swing = jnp.where(steps & (along < 1), jnp.sin(np.pi * along), 0)
    lift = motion.sole_heights / robot.swing_height
    # A loaded foot sinks a little, so merely taking the weight off it already pays.
    gait_error = jnp.where(swing > 0, jnp.abs(lift - swing), jnp.maximum(lift, 0))
    lean = motion.gravity[:2]
    if relief is not None:
        lean += relief.slope / jnp.sqrt(1 + squared_norm(relief.slope))
        gait_error = _error_over_steps(lift, swing, relief, robot.swing_height)
    touching = (motion.sole_heights < 0.002) & (not robot.wheels)
    gap = robot.foot_gap
    crossing = {"crossing": jnp.maximum(0, 1 - motion.stance_width / gap)} if gap else {}
    return crossing | {
        "speed": _tracking(speed_error),
        "turn": _tracking(turn_error),
        "gait": robot.gait_scale * (1 - 2 * gait_error.mean()),
        "tilt": squared_norm(lean),
        "height": 10 * jnp.square(motion.height / body.standing_height - 1),
        "bounce": jnp.square(motion.velocity[2]),
        "wobble": squared_norm(motion.gyro[:2]),
        "pose": jnp.sum(np.array(robot.pose_weights) * (motion.joint_pos - body.default_pose) ** 2),
        "slip": jnp.sum(touching[:, None] * jnp.square(motion.foot_velocities[:, :2])),
        "power": robot.effort_scale * motion.power / body.weight,
        "action_rate": robot.effort_scale * squared_norm(target_change),
    }


def _error_over_steps(
    lift: jax.Array, swing: jax.Array, relief: Relief, height: float
) -> jax.Array:
    """A swinging foot must clear the ground just ahead, and may clear any within a stride."""
    least, most = swing * (1 + relief.step_ahead / height), swing + relief.step_nearby / height
    error = jnp.where(swing > 0, jnp.maximum(least - lift, lift - most), lift)
    # The ground jumps at an edge, and no foot can follow that at once.
    return jnp.clip(error, 0, 1.5)


def _tracking(error: jax.Array) -> jax.Array:
    """The slope shows the way from any distance, and the bell asks for precision."""
    return 0.7 * (1 - jnp.sqrt(squared_norm(error))) + 0.3 * closeness(error, 0.25)


def is_moving(command: jax.Array) -> jax.Array:
    """Whether a command asks for steps. A joystick at rest is never quite at zero."""
    return squared_norm(command) > 0.05**2
