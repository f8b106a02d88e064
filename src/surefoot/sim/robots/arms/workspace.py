"""Finds, by inverse kinematics, where an arm can pick from above and where it waits."""

from typing import NamedTuple

import mujoco
import numpy as np

from surefoot.core.errors import require
from surefoot.sim.robots.arms.arm import GRASP_SITE

# In shares of the furthest that the hand reaches while it points down: the area's near and far
# ends, its half width, and the goals' heights.
_NEAR, _FAR, _ASIDE = 0.47, 0.9, 0.28
_HEIGHTS = np.array([0.17, 0.47])
_FACINGS = np.array([(1, 0, 0), (0, 1, 0), (0, -1, 0), (-1, 0, 0)])
_UP = np.array([0, 0, 1])
_STARTS = 8


class Workspace(NamedTuple):
    home: np.ndarray
    area: np.ndarray
    heights: np.ndarray
    length: float


def find_workspace(
    model: mujoco.MjModel, joints: list[int], grasp_height: float, bulge: float
) -> Workspace:
    """On the side of the base to which the arm turns least, and along x if that is as good."""
    from scipy import optimize  # here, or every run would wait for it

    data, site = mujoco.MjData(model), model.site(GRASP_SITE).id
    mujoco.mj_kinematics(model, data)
    path = np.vstack([np.zeros(3), data.xanchor[joints], data.site_xpos[site]])
    length = np.linalg.norm(np.diff(path, axis=0), axis=1).sum()
    low, high = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], (-3, 3)).T
    starts = np.random.default_rng(0).uniform(0.2, 0.8, (_STARTS, len(joints)))
    # The wrist's is off the middle, to decide for a hand that is as well turned either way.
    usual = np.r_[np.full(len(joints) - 1, 0.5), 0.55]

    def reach(place: np.ndarray, pull: np.ndarray, facing: np.ndarray, tilt: float) -> np.ndarray:
        """The best pose, as shares of the joints' ranges. `data` is left in it."""

        def misses(shares: np.ndarray) -> np.ndarray:
            data.qpos[model.jnt_qposadr[joints]] = low + shares * (high - low)
            mujoco.mj_kinematics(model, data)
            aside, across, along = data.site_xmat[site].reshape(3, 3).T
            offset = pull * (data.site_xpos[site] - place) / length
            # Jaws that close sideways stay square to a box when the hand must tilt outwards, and a
            # camera's mount on the outer side cannot hit the arm.
            turn = 0.1 * np.array([across @ facing, bulge * (1 - aside @ facing)])
            return np.r_[offset, tilt * (along + _UP), turn, 0.03 * (shares - usual)]

        fits = [optimize.least_squares(misses, start, bounds=(0.02, 0.98)) for start in starts]
        best = min(fits, key=lambda fit: round(fit.cost, 6)).x
        misses(best)
        return best

    candidates = []
    for facing in _FACINGS:
        pose = reach(2 * length * facing + grasp_height * _UP, 3 - 2.9 * abs(facing), facing, 2)
        points_down = data.site_xmat[site, 8] < -0.95
        if points_down and abs(data.site_xpos[site, 2] - grasp_height) < grasp_height:
            candidates.append((round(abs(pose[0] - 0.5), 1), data.site_xpos[site] @ facing, facing))
    require(
        len(candidates),
        "Its hand cannot point down at the floor on which its base stands. Give a file in which "
        "the arm stands upright, on a fixed base at the floor's height.",
    )
    furthest = max(distance for _, distance, _ in candidates)
    _, distance, facing = min(candidates, key=lambda c: (c[1] < 0.95 * furthest, c[0]))
    ends = distance * (
        np.outer((_NEAR, _FAR), facing) + np.outer((-1, 1), _ASIDE * np.cross(_UP, facing))
    )
    heights = distance * _HEIGHTS + max(0, 2 * grasp_height - distance * _HEIGHTS[0])
    home = reach(ends.mean(0) + heights[1] * _UP, np.full(3, 3), facing, 0.2)
    return Workspace(
        low + home * (high - low), np.sort(ends[:, :2], axis=0).T.ravel(), heights, length
    )
