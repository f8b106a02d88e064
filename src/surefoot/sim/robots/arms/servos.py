"""Reads an arm's servos from its actuators, and guesses the gains that its file does not give."""

from typing import NamedTuple

import mujoco
import numpy as np

from surefoot.core.errors import require

_Trn, _Joint = mujoco.mjtTrn, mujoco.mjtJoint
# A guessed servo is critically damped with its heaviest load, and swings at this many rad/s.
_FREQUENCY, _POSES = 40.0, 32
# A guessed rotor keeps it from swinging faster than this, which long steps could not follow.
_FASTEST_SWING = 100.0
# A guessed gripper squeezes with its full effort at this share of its travel from the target.
_SQUEEZE_TRAVEL = 0.5
_USUAL_EFFORT = {int(_Joint.mjJNT_SLIDE): 20.0, int(_Joint.mjJNT_HINGE): 1.5}  # in N and in N m
_UNLIMITED = np.array([-np.inf, np.inf])


class Servo(NamedTuple):
    """As the joint feels it, whatever the gear. Its kp is 0 where the file gives none."""

    kp: float = 0.0
    kd: float = 0.0
    forces: np.ndarray = _UNLIMITED
    targets: np.ndarray = _UNLIMITED
    armature: float = 0.0
    damping: float = 0.0

    def leave_on(self, joint: mujoco.MjsJoint, model: mujoco.MjModel) -> None:
        """Give the joint all but the gains, for when the actuators are gone."""
        own, limited = model.joint(joint.name), mujoco.mjtLimited.mjLIMITED_AUTO
        forces = _within(self.forces, _range(model, "jnt_actfrc", own.id))
        joint.actfrcrange, joint.actfrclimited = np.nan_to_num(forces, posinf=0, neginf=0), limited
        if own.limited[0]:  # in the file's own unit, which may be degrees
            unit = np.ptp(joint.range) / np.ptp(own.range)
            joint.range = unit * _within(self.targets, own.range)
        joint.armature += self.armature
        joint.damping[0] += self.damping


def servos_of(model: mujoco.MjModel) -> dict[int, Servo]:
    """By joint. In a file with no actuators, each joint that follows no other has a motor."""
    followers = model.eq_obj1id[model.eq_type == mujoco.mjtEq.mjEQ_JOINT]
    scalar = np.flatnonzero(np.isin(model.jnt_type, list(_USUAL_EFFORT))).tolist()
    servos = {joint: Servo() for joint in scalar if not model.nu and joint not in followers}
    for actuator in range(len(model.actuator_trntype)):
        joint, gear = _driven_joint(model, actuator)
        servo, other = _servo(model, actuator, gear), servos.get(joint, Servo())
        if joint in scalar:  # which may have one actuator for its position and one for its speed
            servos[joint] = (other if other.kp else servo)._replace(kd=servo.kd + other.kd)
    return dict(sorted(servos.items()))


def guessed(model: mujoco.MjModel, joint: int, servo: Servo, *, grips: bool) -> Servo:
    """The servo with gains that suit what it moves."""
    dof = model.jnt_dofadr[joint]
    if grips:
        limits = _within(servo.forces, _range(model, "jnt_actfrc", joint))
        effort = min(np.abs(limits).max(), _USUAL_EFFORT[model.jnt_type[joint]])
        kp = effort / (_SQUEEZE_TRAVEL * np.ptp(model.jnt_range[joint]))
    else:
        kp = _most_inertia(model, dof) * _FREQUENCY**2
    rotor = max(servo.armature, kp / _FASTEST_SWING**2 - model.dof_armature[dof])
    return servo._replace(kp=kp, kd=2 * kp / _FREQUENCY, armature=rotor)


def _servo(model: mujoco.MjModel, actuator: int, gear: float) -> Servo:
    gain, controls = model.actuator_gainprm[actuator, 0], _range(model, "actuator_ctrl", actuator)
    _, kp, kd = 0.0 - model.actuator_biasprm[actuator, :3]
    forces, targets = _range(model, "actuator_force", actuator), _UNLIMITED
    if model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_NONE:
        kp, kd, forces = 0.0, 0.0, _within(forces, np.sort(gain * controls))
    elif kp:
        targets = np.sort((gain * controls + model.actuator_biasprm[actuator, 0]) / (kp * gear))
    passive = model.actuator_armature[actuator], model.actuator_damping[actuator]
    armature, damping = gear**2 * np.array(passive)
    return Servo(kp * gear**2, kd * gear**2, np.sort(gear * forces), targets, armature, damping)


def _driven_joint(model: mujoco.MjModel, actuator: int) -> tuple[int, float]:
    """With the gear. A tendon's joints are tied, so its first stands for them all."""
    target, gear = int(model.actuator_trnid[actuator, 0]), model.actuator_gear[actuator, 0]
    kind, name = _Trn(model.actuator_trntype[actuator]), model.actuator(actuator).name or actuator
    if kind in (_Trn.mjTRN_JOINT, _Trn.mjTRN_JOINTINPARENT):
        return target, gear
    require(
        kind == _Trn.mjTRN_TENDON
        and model.wrap_type[model.tendon_adr[target]] == mujoco.mjtWrap.mjWRAP_JOINT,
        f"The actuator {name!r} drives neither a joint nor a fixed tendon. Give a file whose "
        "motors are on its joints.",
    )
    wraps = slice(model.tendon_adr[target], model.tendon_adr[target] + model.tendon_num[target])
    joints, shares = model.wrap_objid[wraps], model.wrap_prm[wraps]
    tied = np.c_[model.eq_obj1id, model.eq_obj2id][model.eq_type == mujoco.mjtEq.mjEQ_JOINT]
    require(
        np.isin(joints[1:], tied).all(),
        f"The actuator {name!r} pulls on several joints that are free to differ. Tie them with a "
        "joint equality, or give each a servo.",
    )
    return int(joints[0]), gear * np.copysign(np.abs(shares).sum(), shares[0])


def _most_inertia(model: mujoco.MjModel, dof: int) -> float:
    """Over random poses, since an arm that stands upright has almost none about its first axis."""
    data, rng, most = mujoco.MjData(model), np.random.default_rng(0), 0.0
    hinges = np.flatnonzero(model.jnt_type == _Joint.mjJNT_HINGE)
    low, high = np.clip(
        [_range(model, "jnt_", joint) for joint in hinges.tolist()], -np.pi, np.pi
    ).T
    column = np.zeros(model.nv)
    for _ in range(_POSES):
        data.qpos[model.jnt_qposadr[hinges]] = rng.uniform(low, high)
        mujoco.mj_fwdKinematics(model, data)
        mujoco.mj_makeM(model, data)
        mujoco.mj_mulM(model, data, column, np.eye(model.nv)[dof])
        most = max(most, column[dof])
    return most


def _range(model: mujoco.MjModel, prefix: str, index: int) -> np.ndarray:
    is_limited = getattr(model, f"{prefix}limited")[index]
    return getattr(model, f"{prefix}range")[index] if is_limited else _UNLIMITED


def _within(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.clip(first, *second)
