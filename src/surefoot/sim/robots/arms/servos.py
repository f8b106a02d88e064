"""Reads the gains of an arm's servos, and guesses those that its file does not give."""

from typing import NamedTuple

import mujoco
import numpy as np

from surefoot.core.errors import require

_Trn, _Joint = mujoco.mjtTrn, mujoco.mjtJoint
# A guessed servo is critically damped, and swings at this many rad/s.
_FREQUENCY = 40.0
# A guessed gripper squeezes with its full effort at this share of its travel from the target.
_SQUEEZE_TRAVEL = 0.5
_USUAL_EFFORT = {int(_Joint.mjJNT_SLIDE): 20.0, int(_Joint.mjJNT_HINGE): 1.5}  # in N and in N m


class Servo(NamedTuple):
    """Zero stands for what the file does not say."""

    kp: float = 0.0
    kd: float = 0.0
    effort: float = 0.0


def servos_of(model: mujoco.MjModel) -> dict[int, Servo]:
    """By joint. In a file with no actuators, each joint that follows no other has a motor."""
    followers = model.eq_obj1id[model.eq_type == mujoco.mjtEq.mjEQ_JOINT]
    is_scalar = np.isin(model.jnt_type, list(_USUAL_EFFORT))
    servos = {
        joint: Servo(effort=model.jnt_actfrcrange[joint, 1])
        for joint in np.flatnonzero(is_scalar).tolist()
        if not model.nu and joint not in followers
    }
    for actuator in range(len(model.actuator_trntype)):
        joint, gear = _driven_joint(model, actuator)
        _, kp, kd = 0.0 - model.actuator_biasprm[actuator, :3] * gear**2
        limits = [
            abs(gear) * model.actuator_forcerange[actuator, 1],
            model.jnt_actfrcrange[joint, 1],
        ]
        if model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_NONE:
            kp = kd = 0.0
            force = model.actuator_gainprm[actuator, 0] * model.actuator_ctrlrange[actuator, 1]
            limits.append(abs(gear) * force)
        if is_scalar[joint] and not servos.get(joint, Servo()).kp:
            servos[joint] = Servo(kp, kd, min(filter(None, limits), default=0.0))
    return dict(sorted(servos.items()))


def guessed(model: mujoco.MjModel, joint: int, servo: Servo, *, grips: bool) -> Servo:
    """The servo with gains that suit what it moves."""
    if not grips:
        inertia = model.dof_M0[model.jnt_dofadr[joint]]
        return servo._replace(kp=inertia * _FREQUENCY**2, kd=2 * inertia * _FREQUENCY)
    usual = _USUAL_EFFORT[model.jnt_type[joint]]
    effort = min(servo.effort or usual, usual)
    kp = effort / (_SQUEEZE_TRAVEL * np.ptp(model.jnt_range[joint]))
    return servo._replace(kp=kp, kd=2 * kp / _FREQUENCY)


def _driven_joint(model: mujoco.MjModel, actuator: int) -> tuple[int, float]:
    """With the gear. A tendon's joints move as one, so its first stands for them all."""
    target, gear = int(model.actuator_trnid[actuator, 0]), model.actuator_gear[actuator, 0]
    kind = _Trn(model.actuator_trntype[actuator])
    if kind in (_Trn.mjTRN_JOINT, _Trn.mjTRN_JOINTINPARENT):
        return target, gear
    is_tendon = kind == _Trn.mjTRN_TENDON
    require(
        is_tendon and model.wrap_type[model.tendon_adr[target]] == mujoco.mjtWrap.mjWRAP_JOINT,
        f"The actuator {model.actuator(actuator).name or actuator!r} drives neither a joint nor "
        "a fixed tendon. Give a file whose motors are on its joints.",
    )
    wraps = slice(model.tendon_adr[target], model.tendon_adr[target] + model.tendon_num[target])
    return int(model.wrap_objid[wraps][0]), gear * np.abs(model.wrap_prm[wraps]).sum()
