"""What a policy's actions stand for, and the motors that carry them out."""

import dataclasses
from typing import Literal, NamedTuple, get_args

import mujoco
import numpy as np
from jax.typing import ArrayLike

from surefoot.core.errors import require, unknown_name

ActionMode = Literal["position", "velocity", "torque"]

# For each mode: the exported policy's output, and its unit on a hinge.
OUTPUT_NAMES = {"position": "joint_target", "velocity": "joint_velocity", "torque": "joint_torque"}
_UNITS = {"position": "rad", "velocity": "rad/s", "torque": "N m"}

PerJoint = ArrayLike | tuple[float, ...]


class Actions(NamedTuple):
    """The commands that a policy's actions stand for.

    An action in [-1, 1] stands for the command `offset + scale * action`.
    """

    names: tuple[str, ...]
    """The name of each action."""
    offset: np.ndarray
    """The command for an action of 0."""
    scale: np.ndarray
    """The change in the command for an action of 1."""
    unit: str
    """The unit of the commands, such as "rad"."""


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class JointActions:
    """The motors on a robot's joints, and how the policy's actions command them.

    A motor applies `kp (position - q) + kd (velocity - dq) + torque`. The policy sets the target
    that `mode` names, and the other two targets are zero. `scale`, `default_pose`, `kp` and `kd`
    each take one number for all joints, or one for each joint.

    Args:
        joints: The names of hinge or slide joints.
        mode: What an action commands: "position", "velocity" or "torque".
        scale: The change in the command for an action of 1.
        default_pose: The joint positions at the start. In position mode, an action of 0 commands
            these positions.
        kp: The stiffness, which only position mode uses.
        kd: The damping.
        held: The joints that keep their default pose, and that have no action.
        wheels: In position mode, the joints that take a speed instead. Their kp is not used.
        mirror: For a symmetric robot, the matrix that takes a row of joint values to those of the
            robot's mirror image. `mirror_matrix` makes one.
    """

    joints: tuple[str, ...]
    mode: ActionMode = "position"
    scale: PerJoint = 1.0
    default_pose: PerJoint = 0.0
    kp: PerJoint = 0.0
    kd: PerJoint = 0.0
    held: tuple[str, ...] = ()
    wheels: tuple[str, ...] = ()
    mirror: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.mode not in OUTPUT_NAMES:
            raise unknown_name("action mode", self.mode, get_args(ActionMode))
        count = len(self.joints)
        require(
            not isinstance(self.joints, str) and 0 < count == len(set(self.joints)),
            f"joints must be a tuple that names each joint once, not {self.joints!r}.",
        )
        for name in ("scale", "default_pose", "kp", "kd"):
            shape = np.shape(getattr(self, name))
            require(shape in ((), (count,)), f"{name} must be 1 or {count} numbers, not {shape}.")
        for name in set(self.held) - set(self.joints):
            raise unknown_name("held joint", name, self.joints)
        for name in set(self.wheels) - (set(self.joints) - set(self.held)):
            raise unknown_name("wheel", name, set(self.joints) - set(self.held))
        require(self.is_position or not self.held, "Only position mode can hold joints.")
        require(self.is_position or not self.wheels, "Only position mode can have wheels.")
        if needed := {"position": "kp", "velocity": "kd"}.get(self.mode):
            require(self.each(needed).min() > 0, f"In {self.mode} mode, {needed} must be above 0.")
        shape = (count, count) if self.mirror is None else np.shape(self.mirror)
        require(shape == (count, count), f"mirror must have shape {(count, count)}, not {shape}.")

    @property
    def is_position(self) -> bool:
        """Whether `mode` is "position"."""
        return self.mode == "position"

    @property
    def modes(self) -> np.ndarray:
        """The mode of each joint, which is "velocity" for a wheel."""
        return np.where(np.isin(self.joints, self.wheels), "velocity", self.mode)

    @property
    def driven(self) -> np.ndarray:
        """The indices of the joints that have an action."""
        return np.flatnonzero([name not in self.held for name in self.joints])

    @property
    def rest(self) -> np.ndarray:
        """Each motor's command for an action of zero."""
        return (self.each("default_pose") * (self.modes == "position")).astype(np.float32)

    def each(self, name: str) -> np.ndarray:
        """Return "scale", "default_pose", "kp" or "kd" as an array with a value for each joint."""
        return np.broadcast_to(np.asarray(getattr(self, name), float), len(self.joints))

    def as_actions(self) -> Actions:
        """Return the names, offsets and scales of the driven joints' actions."""
        names = tuple(self.joints[joint] for joint in self.driven)
        scale = self.each("scale")[self.driven].astype(np.float32)
        return Actions(names, self.rest[self.driven], scale, _UNITS[self.mode])

    def add_motors(self, spec: mujoco.MjSpec) -> None:
        """Give each joint an actuator with the joint's name, in place of any existing actuator.

        The torque limit is the joint's `actuatorfrcrange`, or else that of the replaced actuator.
        """
        joints = {joint.name: joint for joint in spec.joints}
        settings = zip(self.joints, self.modes, self.each("kp"), self.each("kd"), strict=True)
        for name, mode, kp, kd in settings:
            if name not in joints:
                raise unknown_name("joint", name, filter(None, joints))
            limit = np.array(joints[name].actfrcrange)
            for old in [old for old in spec.actuators if _drives(old, name)]:
                limit = limit if limit.any() else _torque_range(old)
                spec.delete(old)
            # On the actuator, the limit shows in `actuator_force` and the integrator knows of it.
            add_motor(spec, name, mode, kp, kd).forcerange = limit


def add_motor(
    spec: mujoco.MjSpec, joint: str, mode: str, kp: float, kd: float
) -> mujoco.MjsActuator:
    motor = spec.add_actuator(name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    motor.set_to_position(kp=kp if mode == "position" else 0, kv=kd)
    motor.gainprm[0] = {"position": kp, "velocity": kd, "torque": 1}[mode]
    # The file's default class may have set these for its own actuators.
    motor.gear[0], motor.ctrlrange, motor.ctrllimited = 1, (0, 0), False
    return motor


def _drives(actuator: mujoco.MjsActuator, joint: str) -> bool:
    return actuator.trntype == mujoco.mjtTrn.mjTRN_JOINT and actuator.target == joint


def _torque_range(actuator: mujoco.MjsActuator) -> np.ndarray:
    forces = np.array(actuator.forcerange)
    if not forces.any() and actuator.biastype == mujoco.mjtBias.mjBIAS_NONE:
        forces = actuator.gainprm[0] * np.array(actuator.ctrlrange)
    return np.sort(actuator.gear[0] * forces)
