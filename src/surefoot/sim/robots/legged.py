"""What the walking task needs to know of a robot."""

import dataclasses
from collections.abc import Callable

import mujoco
import numpy as np


@dataclasses.dataclass(frozen=True, kw_only=True)
class LeggedRobot:
    """The description of a legged robot: its model, feet, gains, default pose and gait.

    `read_robot` infers a description from a model. Per-joint values and joint indices follow the
    order of `motor_names`.
    """

    model: Callable[[], mujoco.MjSpec] | str
    """MJCF text, or a function that builds the robot alone.

    The model has one free joint, and then hinges with ranges and torque limits.
    """
    feet: tuple[str, ...]
    """The name of each foot's site.

    A foot's spheres are level with the site, and are named FOOT or FOOT/N after the site.
    """
    imu: str
    """The site of the inertial sensor."""
    default_pose: tuple[float, ...]
    """The joints' positions when the robot stands."""
    kp: tuple[float, ...]
    """The stiffness of each motor, in N m/rad."""
    kd: tuple[float, ...]
    """The damping of each motor, in N m s/rad."""
    action_scale: float
    """The furthest that a target may lie from the default pose, in rad."""
    pose_weights: tuple[float, ...]
    """How much each joint should stay near the default pose."""
    mirror: tuple[tuple[int, int], ...] | None
    """Each joint's twin on the other side, and the sign between their angles."""
    foot_phases: tuple[float, ...]
    """Where each foot is in the gait cycle, from 0 to 1. Twins are half a cycle apart."""
    gait_frequency: float
    """The number of strides a second."""
    swing_height: float
    """How high a foot is lifted, in m."""
    command_limits: tuple[float, float, float]
    """The highest commands: forward and sideways in m/s, and yaw in rad/s."""
    held: tuple[int, ...] = ()
    """Joints that keep their default pose, and that the policy does not see."""
    swing_share: float = 0.5
    """The share of the gait cycle that a foot spends in the air."""
    foot_gap: float = 0.0
    """How far apart a biped's feet must stay sideways, in m, since they need not collide."""
    push_scale: float = 1.0
    """Scales the task's pushes."""
    gait_scale: float = 1.0
    """Scales the reward for lifting each foot in its turn."""
    effort_scale: float = 1.0
    """Scales the penalties for power and for changing targets."""
    lowest_height: float = 0.55
    """The robot has fallen when its base is below this share of its standing height."""
    least_upright: float = 0.6
    """The robot has also fallen when the cosine of its base's tilt is below this value."""
    wheels: tuple[int, ...] = ()
    """Joints that take a speed in place of a position."""
    wheel_speed: float = 0.0
    """The fastest that a wheel may be told to turn, in rad/s."""
    passive_pose: tuple[tuple[str, tuple[float, ...]], ...] = ()
    """The name of each joint that has no motor, and its position in the default pose."""
    guessed_limits: tuple[int, ...] = ()
    """Joints whose torque limit is a guess, which training therefore randomizes."""
    guessed_rotors: tuple[int, ...] = ()
    """Joints whose armature is a guess, which training therefore randomizes."""
    file_to_base: tuple[tuple[float, ...], ...] = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
    """The rotation from the base's frame in the robot's own file to x forward and z up."""
    failed_checks: tuple[str, ...] = ()
    """What the physical check found wrong, for a run to warn of."""
    guesses: tuple[str, ...] = ()
    """What the robot's file left open, for a run to warn of."""

    def motor_names(self) -> tuple[str, ...]:
        """Return the names of the joints that have motors, in the model's order."""
        passive = dict(self.passive_pose)
        return tuple(joint.name for joint in self.build().joints[1:] if joint.name not in passive)

    def set_default_pose(self, data: mujoco.MjData) -> None:
        """Set every joint of the robot but the free joint to its default position, in `data`."""
        motors = zip(self.motor_names(), self.default_pose, strict=True)
        for name, position in (*motors, *self.passive_pose):
            data.joint(name).qpos = position

    def build(self) -> mujoco.MjSpec:
        """Return an `MjSpec` of the robot alone."""
        return (
            mujoco.MjSpec.from_string(self.model) if isinstance(self.model, str) else self.model()
        )


def foot_of(geom: str) -> str:
    """A foot's geoms are named FOOT or FOOT/N."""
    return geom.partition("/")[0]


def mirror_matrix(mirror: tuple[tuple[int, int], ...]) -> np.ndarray:
    """Return the matrix that takes a row of joint values to those of the robot's mirror image.

    Args:
        mirror: For each joint, the index of its twin on the other side, and the sign between their
            angles. A joint on the centre line is its own twin.
    """
    twins, signs = np.array(mirror).T
    return (np.eye(len(twins))[:, twins] * signs).astype(np.float32)
