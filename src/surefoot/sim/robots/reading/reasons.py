"""Explains to the user what was inferred from a robot's file, and why."""

from collections.abc import Iterator

import mujoco
import numpy as np

from surefoot.sim.robots.reading.doubts import doubts
from surefoot.sim.robots.reading.inference import Findings
from surefoot.sim.robots.reading.urdf import listed

_BUILDS = {2: "a biped", 4: "a quadruped", 6: "a hexapod"}


def reasons(findings: Findings) -> Iterator[tuple[str, str, str]]:
    """What was looked for, what was found, and why."""
    robot, skeleton, foot = findings.robot, findings.skeleton, findings.feet[0]
    base, legs = skeleton.model.body(skeleton.base).name, len(robot.feet)
    yield (
        "Base",
        base,
        f"the root of all {len(robot.kp)} joints, with {skeleton.mass:.3g} kg in all",
    )
    heading = findings.sheet.forward, findings.sheet.up
    why = "as is usual; if not, set forward and up in the sheet"
    if findings.is_heading_given:
        why = "by the sheet"
    elif heading != ("x", "z"):
        why = "GUESSED from its legs; the export has x forward and z up"
    yield "Heading", "its {} axis points forward, and {} up".format(*heading), why
    for guess in skeleton.extras.guesses:
        yield "The file", "is incomplete", guess
    for what, found, fix in doubts(skeleton, findings.leg_length):
        yield what, "DOUBTFUL", f"{found}; {fix}"
    yield "Build", _BUILDS[legs], f"{legs} of its {findings.limbs} limbs reach the ground"

    spheres = "a sphere at each tip"
    if foot.level is not None:
        length, width = 100 * np.ptp(foot.centres @ _frame(foot.level).T, axis=0)[:2]
        spheres = f"{len(foot.centres)} spheres under a sole of {length:.0f} by {width:.0f} cm"
    elif foot.wheel is not None:
        spheres = f"a sphere for each wheel, of radius {100 * foot.radius:.1f} cm"
    elif foot.is_guess:
        spheres += ", GUESSED since no shape in the file shows a foot"
    yield (
        "Feet",
        ", ".join(findings.sheet.feet or ()),
        f"the legs end there, and meet the ground with {spheres}",
    )
    yield "Mirror", "left to right" if robot.mirror else "none", findings.why_mirror

    bend = "the keyframe" if len(skeleton.keyframe) else "their joints' ranges"
    why = f"bent to suit {bend}, with the feet around the centre of mass"
    why += "; straighter than usual, to spare its motors" * (findings.mends.crouch < 1)
    yield "Stance", f"on legs of {findings.leg_length:.2f} m", why
    if robot.held:
        why = "joints outside the legs keep their pose, and the policy does not see them"
        yield "Held", listed([skeleton.names[joint] for joint in robot.held]), why

    if robot.passive_pose:
        why = "they have no motors, and follow other joints, springs or closed chains"
        yield "Passive", listed([name for name, _ in robot.passive_pose]), why
    fixed = skeleton.model.body_jntnum[skeleton.bodies].sum() - 1 - len(robot.kp)
    if fixed := fixed - len(robot.passive_pose):
        yield "Fixed", f"{fixed} joints", "they are outside the legs, and no hinges with motors"

    for what, key, unit, guessed in (
        ("Torque limits", "torque_limit", "N m", robot.guessed_limits),
        ("Rotor inertias", "armature", "kg m²", robot.guessed_rotors),
    ):
        names = listed([skeleton.names[joint] for joint in guessed])
        why = f"GUESSED for {names}, as the file has none that is credible; training varies them"
        span = _span(findings.sheet.values(key).tolist())
        yield what, f"{span} {unit}", why if guessed else "the file's, or the sheet's"
    why = "by weight times leg length; softer at ankles and arms, and for weak motors"
    why += "; stiffer than usual, so that it stands" * (findings.mends.stiffness > 1)
    yield "Gains", f"kp {_span(robot.kp)}, kd {_span(robot.kd)}", why

    gait = f"{robot.gait_frequency:.2g} strides a second, {100 * robot.swing_height:.0f} cm high"
    why = "by the time that such legs take to swing; neighbouring feet take turns"
    yield "Gait", gait, why + "; slowed to what its motors can do" * (findings.mends.pace < 1)
    commands = "{:.2g} m/s forward, {:.2g} m/s sideways, {:.2g} rad/s".format(*robot.command_limits)
    yield "Commands", commands, "a brisk walk for such legs, which also sets the pushes' strength"
    for what, outcome in findings.checks.items():
        yield what, outcome.found, outcome.remark


def _frame(quat: np.ndarray) -> np.ndarray:
    frame = np.zeros(9)
    mujoco.mju_quat2Mat(frame, quat)
    return frame.reshape(3, 3)


def _span(values: tuple[float, ...] | list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{end:.3g}" for end in (min(values), max(values))))
