"""Can the robot stand, carry its weight on fewer feet, and swing its legs at the gait's rate?"""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from surefoot.sim.robots.legged import LeggedRobot
from surefoot.sim.robots.reading.feet import Foot
from surefoot.sim.robots.reading.reduction import TIMESTEP
from surefoot.sim.robots.reading.sheet import Sheet
from surefoot.sim.robots.reading.skeleton import Skeleton
from surefoot.sim.robots.reading.stance import foot_position, standing_torques, touching_gap

_SECONDS, _MOST_SAG, _MOST_BEND = 2.0, 0.25, 0.4
# The gait is tried at this share of the fastest forward command.
_BRISK = 0.7


class Outcome(NamedTuple):
    passed: bool
    found: str
    remark: str
    """If it failed, this names the sheet's line to change."""


class Load(NamedTuple):
    """The largest share of its limit that any joint needs."""

    share: float
    joint: str


def stand(robot: LeggedRobot) -> Outcome:
    """Simulate it with its servos holding the default pose."""
    model, data = _on_a_floor(robot)
    start = data.qpos[2]
    while data.time < _SECONDS:
        mujoco.mj_step(model, data)
        if data.warning.number.any():
            advice = "lower the joints' kp, or raise their armature"
            return Outcome(False, "BLOWS UP", advice)
        if data.xmat[1, 8] < 0.8 or data.qpos[2] < robot.lowest_height * start:
            if len(robot.feet) == 2:
                why = "as bipeds do until they learn to balance"
                return Outcome(True, f"topples after {data.time:.1f} s", why)
            advice = "raise the joints' kp, or correct their pose"
            return Outcome(False, f"FALLS after {data.time:.1f} s", advice)
    shares = np.abs(data.actuator_force) / model.actuator_forcerange[:, 1]
    busiest, sag = model.actuator(shares.argmax()).name, start - data.qpos[2]
    if sag > _MOST_SAG * start:
        return Outcome(False, f"SAGS by {100 * sag:.1f} cm", f"raise joints.{busiest}.kp")
    why = f"{busiest} works hardest, at {shares.max():.0%} of its limit"
    return Outcome(True, f"stands, {100 * sag:.1f} cm lower", why)


def stiffness(skeleton: Skeleton, feet: Sequence[Foot], sheet: Sheet) -> Outcome:
    """A biped topples whatever its gains are, so this asks how far its weight bends its legs."""
    joints = np.concatenate([foot.leg.joints for foot in feet])
    bends = (standing_torques(skeleton, feet, sheet.values("pose")) / sheet.values("kp"))[joints]
    name = skeleton.names[joints[bends.argmax()]]
    found = f"{name} gives way by {bends.max():.2f} rad"
    if bends.max() > _MOST_BEND:
        return Outcome(False, f"TOO SOFT: {found}", f"raise joints.{name}.kp")
    return Outcome(True, found, "the most that its weight bends any joint")


def room_between(skeleton: Skeleton, feet: Sequence[Foot], sheet: Sheet) -> Outcome:
    """Of a biped's feet, which do not collide in training."""
    data = skeleton.pose(sheet.values("pose"))
    room = np.ptp([foot_position(foot, data)[1] for foot in feet]) - touching_gap(skeleton, feet)
    if room < 0:
        return Outcome(
            False, f"its feet OVERLAP by {-100 * room:.1f} cm", "give the hips a wider pose"
        )
    return Outcome(True, f"{100 * room:.1f} cm between its feet", "as it stands")


def carrying_load(skeleton: Skeleton, feet: Sequence[Foot], sheet: Sheet) -> Load:
    """With its weight on the feet that stay down together. `sheet` is filled in."""
    pose, phases = sheet.values("pose"), np.array(sheet.foot_phases)
    torques = np.zeros(len(pose))
    for phase in np.unique(phases):
        down = [foot for foot, own in zip(feet, phases, strict=True) if own != phase] or feet
        torques = np.maximum(torques, standing_torques(skeleton, down, pose))
    return _largest(skeleton, torques / sheet.values("torque_limit"))


def swinging_loads(skeleton: Skeleton, feet: Sequence[Foot], sheet: Sheet) -> tuple[Load, Load]:
    """The torque and the speed that it takes to lift each foot and bring it forward.

    The foot follows half a cosine forward and half a sine up, with the leg linearized at its pose.
    """
    gait, pose = sheet.gait(), sheet.values("pose")
    frequency, share = gait["gait_frequency"], gait["swing_share"]
    stroke = _BRISK * gait["command_limits"][0] * (1 - share) / frequency
    rate, turn = np.pi * frequency / share, np.linspace(0, np.pi, 21)[:, None]
    inertia = skeleton.inertia(pose, sheet.values("armature"))
    speeds, accelerations = np.zeros((2, len(turn), len(pose)))
    for foot in (foot for foot in feet if foot.wheel is None):
        jacobian = skeleton.jacobian(foot.leg.end, foot_position(foot, skeleton.pose(pose)))
        rows = [0, 1, 2] if foot.level is None else [0, 1, 2, 3, 4, 5]
        inverse = np.linalg.pinv(jacobian[np.ix_(rows, foot.leg.joints)], 0.02)
        forward, up = stroke / 2 * inverse[:, 0], gait["swing_height"] * inverse[:, 2]
        speeds[:, foot.leg.joints] = rate * (forward * np.sin(turn) + up * np.cos(turn))
        accelerations[:, foot.leg.joints] = rate**2 * (forward * np.cos(turn) - up * np.sin(turn))
    for foot in (foot for foot in feet if foot.wheel is not None):
        speeds[:, foot.wheel] = gait["command_limits"][0] / foot.radius
    torques = np.abs(accelerations @ inertia).max(0) + standing_torques(skeleton, [], pose)
    in_use = np.abs(accelerations).any(0)
    return (
        _largest(skeleton, in_use * torques / sheet.values("torque_limit")),
        _largest(skeleton, np.abs(speeds).max(0) / sheet.values("speed_limit")),
    )


def judged(load: Load, limit: str, advice: str) -> Outcome:
    if not load.share:
        why = "the file gives no speed limits" if limit == "speed_limit" else "it rolls on wheels"
        return Outcome(True, "not tried", why)
    found = f"{load.share:.0%} of {load.joint}'s {limit}"
    if load.share <= 1:
        return Outcome(True, found, "the most that any joint needs")
    return Outcome(False, f"NEEDS {found}", f"{advice}, or correct joints.{load.joint}.{limit}")


def _largest(skeleton: Skeleton, shares: np.ndarray) -> Load:
    return Load(float(shares.max()), skeleton.names[shares.argmax()])


def _on_a_floor(robot: LeggedRobot) -> tuple[mujoco.MjModel, mujoco.MjData]:
    spec = robot.build()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    spec.option.timestep = TIMESTEP
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    for index, name in enumerate(robot.motor_names()):
        motor = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        motor.set_to_position(kp=robot.kp[index] * (index not in robot.wheels), kv=robot.kd[index])
        motor.forcerange = spec.joint(name).actfrcrange
    model = spec.compile()
    data = mujoco.MjData(model)
    data.ctrl = robot.default_pose
    robot.set_default_pose(data)
    mujoco.mj_kinematics(model, data)
    is_foot = (model.geom_conaffinity > 0) & (model.geom_bodyid > 0)
    data.qpos[2] = (model.geom_size[:, 0] - data.geom_xpos[:, 2])[is_foot].max()
    return model, data
