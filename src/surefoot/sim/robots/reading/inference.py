"""Infers what the walking task needs from a robot's model: legs, default pose, gains and gait."""

import contextlib
import dataclasses

import numpy as np

from surefoot.core.errors import InputError, require
from surefoot.sim.robots.legged import LeggedRobot
from surefoot.sim.robots.reading import physical_check
from surefoot.sim.robots.reading.doubts import doubts
from surefoot.sim.robots.reading.feet import Foot, find_foot
from surefoot.sim.robots.reading.heading import faces_backward, file_to_base, find_heading
from surefoot.sim.robots.reading.limbs import find_legs, find_limbs, find_mirror, named_legs
from surefoot.sim.robots.reading.motors import BANDWIDTH, MotorSettings, choose_motors
from surefoot.sim.robots.reading.physical_check import Outcome, carrying_load, swinging_loads
from surefoot.sim.robots.reading.reduction import IMU, foot_name, joint_name, passive_joints, reduce
from surefoot.sim.robots.reading.sheet import Sheet
from surefoot.sim.robots.reading.skeleton import Skeleton
from surefoot.sim.robots.reading.source import Source
from surefoot.sim.robots.reading.stance import (
    GRAVITY,
    find_stance,
    foot_position,
    least_gap,
    standing_torques,
)
from surefoot.sim.robots.reading.urdf import listed

_MOST_MENDS = 4
# In m/s. A large robot could go faster, but a wider range of commands is followed less closely.
_FASTEST = 1.2
Mirror = tuple[tuple[int, int], ...] | None


@dataclasses.dataclass(frozen=True)
class Anatomy:
    skeleton: Skeleton
    feet: list[Foot]
    limbs: int
    mirror: Mirror
    why_mirror: str


@dataclasses.dataclass(frozen=True)
class Mends:
    """Factors on Surefoot's usual choices, for a robot that fails the physical check with them."""

    crouch: float = 1.0
    stiffness: float = 1.0
    pace: float = 1.0
    """Of the strides' rate, and of their length and height alike."""


@dataclasses.dataclass(frozen=True)
class Findings(Anatomy):
    robot: LeggedRobot
    sheet: Sheet
    """The robot sheet, with every value filled in."""
    leg_length: float
    mends: Mends
    checks: dict[str, Outcome]
    is_heading_given: bool = False


def infer(source: Source, sheet: Sheet) -> Findings:
    """Infer every value that the sheet does not give, and mend those that fail the check."""
    unturned = Skeleton(source)
    forward, up = find_heading(unturned)
    passive = {source.model.joint(joint).name for joint in unturned.passive}
    rows = {name: row for name, row in sheet.joints.items() if name not in passive}
    forward, up = sheet.forward or forward, sheet.up or up
    anatomy, mends = _anatomy(Skeleton(source, file_to_base(forward, up)), sheet), Mends()
    if not sheet.forward and (forward, up) == ("x", "z"):
        forward, anatomy = _best_facing(source, anatomy, sheet)
    guesses = list(source.extras.guesses)
    if (forward, up) != ("x", "z") and not (sheet.forward and sheet.up):
        guesses.append(f"its legs suggest that its {forward} axis points forward, and {up} up")
    is_heading_given = bool(sheet.forward and sheet.up)
    sheet = dataclasses.replace(sheet, forward=forward, up=up, joints=rows)
    findings = _tried(anatomy, sheet, mends)
    for _ in range(_MOST_MENDS):
        if (mends := _mended(findings)) == findings.mends:
            break
        again = _tried(anatomy, sheet, mends)
        if again.sheet == findings.sheet:  # the values are the user's, or at their limits
            break
        findings = again
    _require_strength(findings)
    failed = [
        f"{what}: {each.found}. In the robot's sheet, {each.remark}."
        for what, each in findings.checks.items()
        if not each.passed
    ]
    if names := [unturned.names[joint] for joint in findings.robot.guessed_limits]:
        guesses.append(f"{listed(names)} had no credible torque limit")
    if any(foot.is_guess for foot in findings.feet):
        guesses.append("no shape shows where its feet are")
    guesses += (
        f"{found}: {why}" for _, found, why in doubts(findings.skeleton, findings.leg_length)
    )
    robot = dataclasses.replace(
        findings.robot,
        file_to_base=tuple(map(tuple, file_to_base(forward, up).tolist())),
        failed_checks=tuple(failed),
        guesses=tuple(guesses),
    )
    return dataclasses.replace(findings, robot=robot, is_heading_given=is_heading_given)


def _best_facing(source: Source, anatomy: Anatomy, sheet: Sheet) -> tuple[str, Anatomy]:
    """For a robot whose knees' axes are no reason to doubt that x is forward."""
    skeleton, feet = anatomy.skeleton, anatomy.feet
    if faces_backward(skeleton, feet):
        return "-x", _anatomy(Skeleton(source, file_to_base("-x", "z")), sheet)
    # Seen from its side, a hexapod's middle legs lie where a neck and a tail would.
    if len(feet) == 4 and len(skeleton.names) >= 6 * len(feet[0].leg.joints):
        with contextlib.suppress(InputError):
            turned = _anatomy(Skeleton(source, file_to_base("y", "z")), sheet)
            if len(turned.feet) == 6:
                return "y", turned
    return "x", anatomy


def _anatomy(skeleton: Skeleton, sheet: Sheet) -> Anatomy:
    limbs = find_limbs(skeleton)
    legs = named_legs(skeleton, limbs, sheet.feet) if sheet.feet else find_legs(skeleton, limbs)
    for leg in legs:
        skeleton.require_simple(skeleton.chain_through(skeleton.links[leg.joints[0]]))
    feet = [find_foot(skeleton, leg, may_be_flat=len(legs) == 2) for leg in legs]
    mirror, why_mirror = find_mirror(skeleton, limbs, legs)
    if sheet.mirror is False:
        mirror, why_mirror = None, "the sheet says so"
    require(mirror or not sheet.mirror, f"The sheet asks for a mirror, but {why_mirror}.")
    return Anatomy(skeleton, feet, len(limbs), mirror, why_mirror)


def _mended(findings: Findings) -> Mends:
    mends, checks = findings.mends, findings.checks
    torque, speed = swinging_loads(findings.skeleton, findings.feet, findings.sheet)
    # A joint's speed goes with the square of the pace, and its torque with the cube.
    excess = max(speed.share ** (1 / 2), torque.share ** (1 / 3))
    is_firm = checks["Under its gains"].passed and checks["Stiffness"].passed
    return Mends(
        crouch=mends.crouch * (1 if checks["Carrying"].passed else 0.6),
        stiffness=mends.stiffness * (1 if is_firm else 1.5),
        pace=mends.pace * (1 if excess <= 1 else 0.97 / excess),
    )


def _tried(anatomy: Anatomy, sheet: Sheet, mends: Mends) -> Findings:
    """The values scale with the robot's weight, its leg length and its legs' pendulum time.

    The factors come from the Go1's tuned values, and from common values for humanoids.
    """
    skeleton, feet = anatomy.skeleton, anatomy.feet
    given = sheet.column("pose", skeleton.names, np.full(len(skeleton.names), np.nan))
    pose, length = find_stance(skeleton, feet, given, mends.crouch)
    require(
        length > 0.02,
        "Its legs do not reach below its hips. Give the base's axis that points up as `up` in a "
        "robot sheet.",
    )
    pose = sheet.column("pose", skeleton.names, _symmetric(anatomy, pose))
    is_biped, swing_time = len(feet) == 2, np.sqrt(length / GRAVITY)
    usual_frequency = mends.pace * (0.42 if is_biped else 0.49) / swing_time
    motors = choose_motors(
        skeleton,
        sheet,
        feet,
        pose,
        length=length,
        frequency=sheet.gait_frequency or usual_frequency,
        stiffness=mends.stiffness,
    )
    _validate_joints(skeleton, motors.columns, anatomy.mirror)

    frequency = min(usual_frequency, _fastest_gait(anatomy, motors))
    stride = mends.pace * (0.4 / 0.42 if is_biped else 0.6 / 0.49) * length
    speed = min(stride * (sheet.gait_frequency or frequency), _FASTEST)
    has_wheels = all(foot.wheel is not None for foot in feet)
    positions = np.array([foot_position(foot, skeleton.pose(pose)) for foot in feet])
    defaults = Sheet(
        feet=tuple(skeleton.model.body(foot.leg.end).name for foot in feet),
        mirror=anatomy.mirror is not None,
        foot_phases=_gait_phases(positions),
        gait_frequency=frequency,
        swing_share=0.4 if is_biped else 0.5,
        swing_height=mends.pace * (0.1 if is_biped else 0.125) * length,
        foot_gap=least_gap(skeleton, feet, pose, length) if is_biped else 0.0,
        command_limits=(
            speed,
            0.0 if has_wheels else speed / 2,
            mends.pace * (1.0 if is_biped else 1.2),
        ),
        action_scale=0.8,
        push_scale=(0.15 / 0.4 if is_biped else 0.5 / 0.6) * speed,
        # A biped that is not held to its gait learns to hop or shuffle, and then cannot sidestep.
        gait_scale=4.0 if is_biped else 1.0,
        effort_scale=0.5 if is_biped else 1.0,
        # A biped learns its balance sooner if an episode ends as soon as that is lost.
        lowest_height=0.8 if is_biped else 0.55,
        least_upright=0.9 if is_biped else 0.6,
    )
    filled = sheet.filled_from(defaults, skeleton.names, motors.columns)
    robot = _robot(anatomy, filled, motors)
    torque, speed_load = swinging_loads(skeleton, feet, filled)
    slower = "lower gait_frequency, swing_height or command_limits"
    checks = {
        "Under its gains": physical_check.stand(robot),
        "Stiffness": physical_check.stiffness(skeleton, feet, filled),
        "Carrying": physical_check.judged(
            carrying_load(skeleton, feet, filled), "torque_limit", "give the legs a straighter pose"
        ),
        "Swinging": physical_check.judged(torque, "torque_limit", slower),
        "Joint speeds": physical_check.judged(speed_load, "speed_limit", slower),
    }
    if is_biped:
        checks["Room"] = physical_check.room_between(skeleton, feet, filled)
    return Findings(
        **vars(anatomy), robot=robot, sheet=filled, leg_length=length, mends=mends, checks=checks
    )


def _symmetric(anatomy: Anatomy, pose: np.ndarray) -> np.ndarray:
    """The mean of the pose and its mirror image, as far as the joints' ranges allow."""
    if not anatomy.mirror:
        return pose
    twins, signs = np.array(anatomy.mirror).T
    mean, (low, high) = (pose + signs * pose[twins]) / 2, anatomy.skeleton.limits.T
    fits = (low <= mean) & (mean <= high)
    return np.where(fits & fits[twins], mean, pose)


def _fastest_gait(anatomy: Anatomy, motors: MotorSettings) -> float:
    """The strides a second that the legs' servos can follow."""
    columns, joints = motors.columns, np.concatenate([foot.leg.joints for foot in anatomy.feet])
    inertia = np.diag(anatomy.skeleton.inertia(columns["pose"], columns["armature"]))
    return float(np.sqrt(columns["kp"] / inertia)[joints].min() / (2 * np.pi * BANDWIDTH))


def _robot(anatomy: Anatomy, sheet: Sheet, motors: MotorSettings) -> LeggedRobot:
    skeleton, feet, columns = anatomy.skeleton, anatomy.feet, motors.columns
    data = skeleton.pose(columns["pose"])
    passive_pose = tuple(
        (joint_name(skeleton.model, joint), tuple(data.joint(joint).qpos.tolist()))
        for joint in passive_joints(skeleton, feet)
    )
    return LeggedRobot(
        model=reduce(skeleton, feet, columns["torque_limit"], columns["armature"]),
        feet=tuple(foot_name(index) for index in range(len(feet))),
        imu=IMU,
        default_pose=tuple(columns["pose"].tolist()),
        kp=tuple(columns["kp"].tolist()),
        kd=tuple(columns["kd"].tolist()),
        pose_weights=tuple(columns["pose_weight"].tolist()),
        held=tuple(np.flatnonzero(columns["held"]).tolist()),
        mirror=anatomy.mirror,
        wheels=tuple(foot.wheel for foot in feet if foot.wheel is not None),
        wheel_speed=max(
            1.5 * sheet.gait()["command_limits"][0] / foot.radius * (foot.wheel is not None)
            for foot in feet
        ),
        passive_pose=passive_pose,
        guessed_limits=tuple(np.flatnonzero(motors.guessed_limits).tolist()),
        guessed_rotors=tuple(np.flatnonzero(motors.guessed_rotors).tolist()),
        **sheet.gait(),
    )


def _gait_phases(positions: np.ndarray) -> tuple[float, ...]:
    """Put each foot half a cycle from the opposite foot, and from the next foot on its side."""
    is_left = positions[:, 1] > positions[:, 1].mean()
    ahead = (is_left[:, None] == is_left) & (positions[:, 0] > positions[:, None, 0])
    return tuple(((is_left + ahead.sum(1)) % 2 / 2).tolist())


def _validate_joints(skeleton: Skeleton, columns: dict[str, np.ndarray], mirror: Mirror) -> None:
    pose, held = columns["pose"], columns["held"]
    require(not held.all(), "Every joint is held, so there is nothing to learn.")
    for joint, (name, (low, high)) in enumerate(zip(skeleton.names, skeleton.limits, strict=True)):
        require(
            low <= pose[joint] <= high,
            f"The pose of {name!r} is {pose[joint]:.3g} rad, outside its range, {low:.3g} to "
            f"{high:.3g}. Correct it.",
        )
        twin, sign = mirror[joint] if mirror else (joint, 1)
        # The policy does not see a held joint, so its pose may be lopsided.
        is_alike = held[joint] or abs(sign * pose[twin] - pose[joint]) < 1e-2
        require(
            held[twin] == held[joint] and is_alike,
            f"The pose of {name!r}, or whether it is held, does not mirror "
            f"{skeleton.names[twin]!r}. Change both, or set mirror = false.",
        )


def _require_strength(findings: Findings) -> None:
    skeleton, sheet = findings.skeleton, findings.sheet
    needed = standing_torques(skeleton, findings.feet, sheet.values("pose"))
    for name, limit, torque in zip(
        skeleton.names, sheet.values("torque_limit"), needed, strict=True
    ):
        require(
            torque < limit,
            f"The motor of {name!r} is too weak to stand: it gives {limit:.3g} N m, and "
            f"needs {torque:.3g}. Check its limit and the links' masses. In a robot sheet, you "
            "can give its real torque_limit, or a straighter pose.",
        )
