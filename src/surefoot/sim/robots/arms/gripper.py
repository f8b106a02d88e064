"""Finds an arm's gripper, how it opens, and where it holds a box."""

import copy
import re
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from surefoot.core.errors import InputError, require
from surefoot.sim.robots.reading.shapes import outline

_FINGER_NAMES = re.compile("grip|finger|jaw|claw|knuckle|driver|pinch", re.IGNORECASE)
_WIDEST_BOX = 0.04
_BOX_HEIGHT = 1.5  # in its widths
# The gap in which the box is approached, and that about which it is centred, in its widths.
_OPEN_GAP, _HOLDING_GAP = 2.0, 1.3
_SIX_WAYS = np.vstack([np.eye(3), -np.eye(3)])
_OPENINGS = np.linspace(0, 1, 17)
# A fingertip is the last share of a finger's length.
_TIP_SHARE = 0.1
# Fingers within this cosine of the last joint's axis are taken to point along it.
_ALONG_THE_WRIST = 0.85


class Grip(NamedTuple):
    """Places and directions are in the hand's frame."""

    opened: np.ndarray
    closed: np.ndarray
    gap: float
    open_qpos: np.ndarray
    centre: np.ndarray
    along: np.ndarray
    across: np.ndarray
    bulge: float
    """From 0 to 1: how much the hand sticks out on the side of `across` times `along`."""
    fingertip: float
    box: tuple[float, float, float]


class _Jaw(NamedTuple):
    geoms: list[int]
    is_tip: np.ndarray
    """For each point of their outlines."""

    def tip(self, model: mujoco.MjModel, data: mujoco.MjData, hand: int) -> np.ndarray:
        points = _points(model, data, hand, self.geoms)[self.is_tip]
        return (points.min(0) + points.max(0)) / 2


def ancestors(model: mujoco.MjModel, body: int) -> list[int]:
    """The body itself, and so on down to the base."""
    return [body, *ancestors(model, model.body_parentid[body])] if body else []


def gripper_joints(model: mujoco.MjModel, motors: list[int], named: Sequence[str]) -> list[int]:
    """Those that are named, or else those beyond the fork, or a last one that is like a finger."""
    names = {model.joint(joint).name: joint for joint in motors}
    for name in set(named) - names.keys():
        raise InputError(
            f"task.gripper names {name!r}, which is not among the joints with a motor of their "
            f"own: {', '.join(names)}. Name only such joints."
        )
    if named:
        return sorted({names[name] for name in named})
    lines = [ancestors(model, body) for body in model.jnt_bodyid]
    leaves = [line for line in lines if not any(line[0] in other[1:] for other in lines)]
    forked = [j for j in motors if not all(model.jnt_bodyid[j] in leaf for leaf in leaves)]
    last = model.joint(motors[-1])
    slides = last.type[0] == mujoco.mjtJoint.mjJNT_SLIDE
    is_finger = slides or _FINGER_NAMES.search(last.name + model.body(last.bodyid[0]).name)
    require(
        forked or is_finger,
        f"This arm has no gripper: its last joint, {last.name!r}, seems to turn the wrist. Give a "
        "file with a gripper, or name the joints that close it with --task.gripper.",
    )
    return forked or [last.id]


def measure_grip(model: mujoco.MjModel, wrist: int, gripper: list[int]) -> Grip:
    """`wrist` is the arm's last joint. The fingers are moved by simulation, as linkages need."""
    hand = int(model.jnt_bodyid[wrist])
    jaws = _jaws(model, wrist)
    ends = model.jnt_range[gripper].T.copy()

    def tips(positions: np.ndarray) -> np.ndarray:
        data = _settled(model, gripper, positions)
        return np.array([jaw.tip(model, data, hand) for jaw in jaws])

    def width(positions: np.ndarray) -> float:
        return float(np.linalg.norm(np.subtract(*tips(positions))))

    for index in range(len(gripper)):  # so that the first row closes, whatever each joint's sign
        trials = np.tile(ends.mean(0), (2, 1))
        trials[:, index] = ends[:, index]
        ends[:, index] = ends[np.argsort([width(trial) for trial in trials]), index]
    poses = ends[0] + _OPENINGS[:, None] * (ends[1] - ends[0])
    gaps = np.array([width(pose) for pose in poses])
    poses, gaps = poses[gaps.argmin() :], np.maximum.accumulate(gaps[gaps.argmin() :]) - gaps.min()
    side = min(_WIDEST_BOX, 0.55 * gaps[-1])
    require(
        side > 0.005,
        f"Moving {model.joint(gripper[0]).name!r} parts the fingers by {1000 * gaps[-1]:.0f} mm, "
        "so it is no gripper's joint. Give a file with a gripper, or correct --task.gripper.",
    )
    opened, holding = (
        np.array([np.interp(gap * side, gaps, positions) for positions in poses.T])
        for gap in (_OPEN_GAP, _HOLDING_GAP)
    )
    held, data = tips(holding), _settled(model, gripper, opened)
    along = _direction(model, wrist, tips(poses[0]).mean(0))
    across = _unit(np.cross(along, np.cross(held[0] - held[1], along)))
    centre = held.mean(0) - 0.15 * side * along
    solid = np.flatnonzero(model.geom_conaffinity).tolist()
    sides = (_points(model, data, hand, solid) - centre) @ np.cross(across, along)
    bulge = round((sides.max() + sides.min()) / np.ptp(sides), 1)
    across *= -1 if bulge < 0 else 1
    shut = _settled(model, gripper, poses[0])
    beyond = ((_points(model, shut, hand, jaws[0].geoms + jaws[1].geoms) - centre) @ along).max()
    box = (side, side, _BOX_HEIGHT * side)
    return Grip(
        opened,
        poses[0],
        min(_OPEN_GAP * side, gaps[-1]),
        data.qpos,
        centre,
        along,
        across,
        abs(bulge),
        float(beyond),
        box,
    )


def _jaws(model: mujoco.MjModel, wrist: int) -> list[_Jaw]:
    """Two opposed fingers. A single finger is opposed by the hand."""
    hand, data = int(model.jnt_bodyid[wrist]), mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    geoms: dict[int, list[int]] = {}
    for geom in np.flatnonzero(model.geom_conaffinity).tolist():
        line = [b for b in ancestors(model, model.geom_bodyid[geom]) if model.body_jntnum[b]]
        geoms.setdefault(line[max(line.index(hand) - 1, 0)], []).append(geom)
    palm, jaws = geoms.pop(hand, []), []
    for finger, own in geoms.items():
        root = (data.xanchor[model.body_jntadr[finger]] - data.xpos[hand]) @ _frame(data, hand)
        lengths = np.linalg.norm(_points(model, data, hand, own) - root, axis=1)
        jaws.append(_Jaw(own, lengths > (1 - _TIP_SHARE) * lengths.max()))
    if len(jaws) == 1 and palm:
        along = _direction(model, wrist, _points(model, data, hand, jaws[0].geoms).mean(0))
        lengths = (_points(model, data, hand, palm) - model.jnt_pos[wrist]) @ along
        jaws.append(_Jaw(palm, lengths > (1 - _TIP_SHARE) * lengths.max()))
    require(len(jaws) > 1, "Its gripper has no two jaws to touch a box with. Give them geoms.")
    # A linkage has short links beside the fingers.
    return sorted(jaws, key=lambda jaw: -np.linalg.norm(jaw.tip(model, data, hand)))[:2]


def _direction(model: mujoco.MjModel, wrist: int, place: np.ndarray) -> np.ndarray:
    """From the wrist to a place on the fingers."""
    direction = _unit(place - model.jnt_pos[wrist])
    cosine = direction @ model.jnt_axis[wrist]
    return np.sign(cosine) * model.jnt_axis[wrist] if abs(cosine) > _ALONG_THE_WRIST else direction


def _settled(model: mujoco.MjModel, gripper: list[int], positions: np.ndarray) -> mujoco.MjData:
    """With the gripper's joints held at these positions, and the joints tied to them at rest."""
    model, data = copy.copy(model), mujoco.MjData(model)
    model.opt.gravity, model.opt.timestep = 0, 0.002
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    model.dof_armature[model.jnt_dofadr[gripper]] = 1e3
    places = model.jnt_qposadr[gripper]
    for share in np.minimum(np.linspace(0, 2, 200 if model.neq else 2), 1):
        data.qpos[places] = model.qpos0[places] + share * (positions - model.qpos0[places])
        data.qvel *= 0.8
        mujoco.mj_step(model, data)
    data.qpos[places] = positions
    mujoco.mj_kinematics(model, data)
    return data


def _points(model: mujoco.MjModel, data: mujoco.MjData, hand: int, geoms: list[int]) -> np.ndarray:
    """The geoms' outlines, in the hand's frame."""
    points = []
    for geom in geoms:
        centres, radius = outline(model, geom)
        if radius:
            centres = np.concatenate(centres[:, None] + radius * _SIX_WAYS)
        points.append(data.geom_xpos[geom] + centres @ data.geom_xmat[geom].reshape(3, 3).T)
    return (np.vstack(points) - data.xpos[hand]) @ _frame(data, hand)


def _frame(data: mujoco.MjData, body: int) -> np.ndarray:
    return data.xmat[body].reshape(3, 3)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
