"""From a model of an arm, which may stand in a scene, to an `Arm`."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from surefoot.core.errors import require
from surefoot.sim.robots import parts
from surefoot.sim.robots.arms.arm import GRASP_SITE, WRIST_CAMERA, Arm
from surefoot.sim.robots.arms.gripper import Grip, ancestors, gripper_joints, measure_grip
from surefoot.sim.robots.arms.isolation import isolate
from surefoot.sim.robots.arms.servos import guessed, servos_of
from surefoot.sim.robots.arms.workspace import find_workspace
from surefoot.sim.robots.reading.source import compile_model
from surefoot.sim.robots.reading.urdf import listed
from surefoot.sim.robots.scenery import add_camera

_FEWEST_JOINTS = 4
# The hand meets the floor, whose type is 1, and things of type 2.
_HAND_AFFINITY = 3


def infer_arm(spec: mujoco.MjSpec, gripper: Sequence[str] = (), guesses: Sequence[str] = ()) -> Arm:
    """`gripper` names its joints, where they cannot be told from the model. This uses up `spec`."""
    model = isolate(spec)
    servos = servos_of(model)
    require(
        servos, "None of its joints has a motor. Give them actuators, or give a file with none."
    )
    fingers = gripper_joints(model, list(servos), gripper)
    joints = [joint for joint in servos if joint not in fingers]
    _require_a_chain(model, joints, fingers)
    for joint in fingers:
        require(
            model.jnt_limited[joint],
            f"The gripper's joint {model.joint(joint).name!r} has no range. Give it one.",
        )

    unknown = [joint for joint, servo in servos.items() if not servo.kp]
    servos |= {j: guessed(model, j, servos[j], grips=j in fingers) for j in unknown}
    for joint, servo in servos.items():
        servo.leave_on(spec.joint(model.joint(joint).name), model)
    for actuator in spec.actuators:
        spec.delete(actuator)
    hand = int(model.jnt_bodyid[joints[-1]])
    _choose_geoms(spec, model, hand)
    grip = measure_grip(compile_model(spec), joints[-1], fingers)
    _mark_the_hand(spec, spec.body(model.body(hand).name), grip)
    workspace = find_workspace(compile_model(spec), joints, grip.box[2] / 2, grip.bulge)

    def names(chosen: Sequence[int]) -> tuple[str, ...]:
        return tuple(model.joint(joint).name for joint in chosen)

    def rounded(values: Sequence[float] | np.ndarray) -> tuple[Any, ...]:
        return tuple(np.round(np.asarray(values, float), 5).tolist())

    if unknown:
        guesses = [*guesses, f"{listed(list(names(unknown)))} had no servo's gains"]
    positions = np.split(grip.open_qpos, model.jnt_qposadr[1:])
    passive = [joint for joint in range(model.njnt) if joint not in servos]
    return Arm(
        build=spec.copy,
        joints=names(joints),
        gripper=names(fingers),
        kp=rounded([servos[joint].kp for joint in joints + fingers]),
        kd=rounded([servos[joint].kd for joint in joints + fingers]),
        home=rounded(workspace.home),
        opened=rounded(grip.opened),
        closed=rounded(grip.closed),
        gap=round(float(grip.gap), 5),
        length=round(float(workspace.length), 5),
        passive_pose=tuple((model.joint(j).name, rounded(positions[j])) for j in passive),
        fingertip=round(grip.fingertip, 5),
        box=rounded(grip.box),
        area=rounded(workspace.area),
        heights=rounded(workspace.heights),
        guesses=tuple(guesses),
    )


def _require_a_chain(model: mujoco.MjModel, joints: list[int], fingers: list[int]) -> None:
    require(
        len(joints) >= _FEWEST_JOINTS,
        f"Besides its gripper it has {len(joints)} joints with a motor, and an arm needs "
        f"{_FEWEST_JOINTS} to pick. Give a file with one whole arm.",
    )
    line = ancestors(model, model.jnt_bodyid[joints[-1]])
    chain = np.flatnonzero(np.isin(model.jnt_bodyid, line)).tolist()
    astray = set(chain) ^ set(joints)
    astray |= {j for j in fingers if line[0] not in ancestors(model, model.jnt_bodyid[j])[1:]}
    require(
        not astray,
        "An arm is one chain of joints with motors, and a gripper at its end. These do not fit "
        f"that: {listed([model.joint(joint).name for joint in sorted(astray)])}. Give a file with "
        "one arm, or name the gripper's joints with --task.gripper.",
    )


def _choose_geoms(spec: mujoco.MjSpec, model: mujoco.MjModel, hand: int) -> None:
    """Only the hand collides, and every link can be seen. No mass depends on a geom any more."""
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    spec.compiler.settotalmass = -1
    for body in spec.bodies[1:]:
        own, geoms = model.body(body.name), body.geoms
        body.explicitinertial, body.fullinertia = True, [np.nan] * 6
        body.mass, body.inertia = own.mass[0], own.inertia
        body.ipos, body.iquat = own.ipos, own.iquat
        touching = [bool(geom.contype or geom.conaffinity) for geom in geoms]
        in_hand, is_shown = hand in ancestors(model, own.id), any(geom.group < 3 for geom in geoms)
        for geom, touches in zip(geoms, touching, strict=True):
            geom.contype, geom.conaffinity = 0, _HAND_AFFINITY * (in_hand and touches)
            geom.mass, geom.density, geom.priority = np.nan, 0, min(geom.priority, 1)
            geom.group = geom.group if is_shown else parts.VISUAL_GROUP


def _mark_the_hand(spec: mujoco.MjSpec, hand: mujoco.MjsBody, grip: Grip) -> None:
    """A file's own camera of that name is kept."""
    if spec.site(GRASP_SITE):
        spec.site(GRASP_SITE).name = f"{GRASP_SITE}_of_the_file"
    aside, side = np.cross(grip.across, grip.along), grip.box[0]
    axes = [*aside, *grip.across]
    hand.add_site(name=GRASP_SITE, pos=grip.centre, xyaxes=axes, group=parts.MARKER_GROUP)
    if not spec.camera(WRIST_CAMERA):
        eye = grip.centre + side * (1.6 * aside - 2 * grip.along)
        focus = grip.centre + 5 * side * grip.along
        add_camera(hand, WRIST_CAMERA, eye, focus, up=aside, fovy=75)
