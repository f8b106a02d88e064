"""Finds a standing pose: knees bent, soles level, and the feet around the centre of mass."""

from collections.abc import Sequence

import mujoco
import numpy as np

from surefoot.sim.robots.reading.feet import Foot
from surefoot.sim.robots.reading.shapes import spheres_of
from surefoot.sim.robots.reading.skeleton import Skeleton

GRAVITY = 9.81
# The hips' height, as a share of what the legs can reach.
_BIPED_HEIGHT, _CROUCH_HEIGHT = 0.95, 0.72
# With more than two feet, each stands this far outside its hip, as a fraction of the leg's length.
_SPLAY = 0.06
# The room between a biped's feet as it walks and as it stands, as fractions of the leg's length.
_WALKING_ROOM, _STANDING_ROOM = 0.12, 0.2


def find_stance(
    skeleton: Skeleton, feet: Sequence[Foot], given: np.ndarray, crouch: float = 1.0
) -> tuple[np.ndarray, float]:
    """Return the standing pose and the leg length.

    `given` has the angles that the user chose, and NaN for the others. `crouch` scales how far the
    hips sink.
    """
    is_biped = len(feet) == 2
    rest = skeleton.clip_to_limits(skeleton.keyframe if len(skeleton.keyframe) else skeleton.zero)
    data = skeleton.pose(skeleton.zero)
    hip_joints = [_pitch_joints(skeleton, foot)[0] for foot in feet]
    hips = data.xanchor[skeleton.ids[hip_joints]]
    targets = np.array([foot_position(foot, data) for foot in feet])
    chain = np.vstack([data.xanchor[skeleton.ids[feet[0].leg.joints]], targets[0]])
    far = 2 * np.linalg.norm(np.diff(chain, axis=0), axis=1).sum()  # even if it is folded now

    targets[:, 0], targets[:, 2] = hips[:, 0], hips[:, 2] - far
    straight = skeleton.pose(_solve_legs(skeleton, feet, targets, rest, np.nan * given))
    reach = min(
        hip[2] - foot_position(foot, straight)[2] for hip, foot in zip(hips, feet, strict=True)
    )
    sunk = crouch * (1 - (_BIPED_HEIGHT if is_biped else _CROUCH_HEIGHT))
    targets[:, 2] = hips[:, 2].mean() - reach * (1 - sunk)
    splay = _SPLAY * reach
    if is_biped:
        wanted = touching_gap(skeleton, feet) + _STANDING_ROOM * reach
        splay = max(0, wanted - np.ptp(targets[:, 1])) / 2
    targets[:, 1] += splay * np.sign(targets[:, 1] - targets[:, 1].mean())
    pose = rest
    for _ in range(3):  # moving the feet moves the centre of mass
        targets[:, 0] += skeleton.pose(pose).subtree_com[skeleton.base, 0] - targets[:, 0].mean()
        pose = _solve_legs(skeleton, feet, targets, rest, given)
    return pose, float(reach + feet[0].radius)


def least_gap(skeleton: Skeleton, feet: Sequence[Foot], pose: np.ndarray, length: float) -> float:
    """How far apart the middles of a biped's feet must stay, for its real feet not to meet."""
    data = skeleton.pose(pose)
    width = np.ptp([foot_position(foot, data)[1] for foot in feet])
    return float(np.clip(touching_gap(skeleton, feet) + _WALKING_ROOM * length, 0.7 * width, width))


def standing_torques(skeleton: Skeleton, feet: Sequence[Foot], pose: np.ndarray) -> np.ndarray:
    """The joint torques needed to stand, with the weight shared equally among these feet."""
    data, torques = skeleton.pose(pose), np.zeros(len(pose))
    for body in skeleton.bodies:
        torques += skeleton.model.body_mass[body] * skeleton.jacobian(body, data.xipos[body])[2]
    for foot in feet:
        lift = skeleton.jacobian(foot.leg.end, foot_position(foot, data))[2]
        torques -= skeleton.mass / len(feet) * lift
    return GRAVITY * np.abs(torques)


def foot_position(foot: Foot, data: mujoco.MjData) -> np.ndarray:
    return data.xpos[foot.leg.end] + data.xmat[foot.leg.end].reshape(3, 3) @ foot.middle


def touching_gap(skeleton: Skeleton, feet: Sequence[Foot]) -> float:
    """The sideways distance between the middles of two feet whose inner edges touch."""
    shapes = [spheres_of(skeleton, foot.leg.end) for foot in feet]
    data = skeleton.pose(skeleton.zero)
    middles = np.array([foot_position(foot, data)[1] for foot in feet])
    inward = np.sign(middles.mean() - middles)
    return sum(
        float((sign * (shape.placed(data)[:, 1] - middle) + shape.radii).max())
        for shape, middle, sign in zip(shapes, middles, inward, strict=True)
    )


def _pitch_joints(skeleton: Skeleton, foot: Foot) -> np.ndarray:
    """The leg's joints that swing it back and forth; all of them if none does."""
    axes = skeleton.pose(skeleton.zero).xaxis[skeleton.ids[foot.leg.joints]]
    pitching = foot.leg.joints[np.abs(axes[:, 1]) > 0.7]
    return pitching if len(pitching) else foot.leg.joints


def _solve_legs(
    skeleton: Skeleton,
    feet: Sequence[Foot],
    targets: np.ndarray,
    rest: np.ndarray,
    given: np.ndarray,
) -> np.ndarray:
    """Solve inverse kinematics for every leg.

    If its range allows, a knee bends as in the keyframe, or else as is usual for that many legs.
    """
    pose = rest.copy()
    for foot, target in zip(feet, targets, strict=True):
        joints = _pitch_joints(skeleton, foot)[:3]
        turn = np.sign(skeleton.pose(skeleton.zero).xaxis[skeleton.ids[joints], 1])
        bend = np.zeros(len(pose))
        bend[joints] = (-0.3 if len(feet) == 2 else 0.7) * turn * (1, -2, 1)[: len(joints)]
        starts = [rest] * bool(len(skeleton.keyframe)) + [
            skeleton.zero + bend,
            skeleton.zero - bend,
        ]
        tries = [
            _solve_ik(skeleton, foot, target, skeleton.clip_to_limits(each), given)
            for each in starts
        ]
        least = min(residual for _, residual in tries)
        best = next(angles for angles, residual in tries if residual <= least + 0.005)
        pose[foot.leg.joints] = best[foot.leg.joints]
    return pose


def _solve_ik(
    skeleton: Skeleton, foot: Foot, target: np.ndarray, angles: np.ndarray, given: np.ndarray
) -> tuple[np.ndarray, float]:
    """Solve one leg by damped least squares. Return the angles and the residual."""
    joints, rows = foot.leg.joints, 3 if foot.level is None else 6
    is_free = np.isnan(given)
    for _ in range(60):
        angles = np.where(is_free, angles, given)
        data = skeleton.pose(angles)
        place, turn = foot_position(foot, data), np.zeros(3)
        if foot.level is not None:
            mujoco.mju_subQuat(turn, foot.level, data.xquat[foot.leg.end])
        error = np.r_[target - place, data.xmat[foot.leg.end].reshape(3, 3) @ turn][:rows]
        jacobian = skeleton.jacobian(foot.leg.end, place)[:rows, joints]
        # Damp more when the target is out of reach, or the straight leg would oscillate.
        damping = (1e-3 * np.square(jacobian[:3]).sum() + error @ error) * np.eye(len(joints))
        jacobian *= is_free[joints]
        angles[joints] += np.linalg.solve(jacobian.T @ jacobian + damping, jacobian.T @ error)
        angles = skeleton.clip_to_limits(angles)
    return angles, float(np.linalg.norm(error))
