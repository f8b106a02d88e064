"""How small departures from a clip change a robot's balance, and how its joints can answer."""

from typing import NamedTuple

import mujoco
import numpy as np

from surefoot.sim.clips.clip import Puppet
from surefoot.sim.clips.footing import for_each_sphere, point_jacobians

# A sole's turn of 1 rad counts as this many m. The inverse is damped, for straight knees.
_SOLE_COUNTS, _DAMPING = 0.2, 0.05


class Balance(NamedTuple):
    """A matrix for each of a clip's frames. Vectors are in the frame of the base's heading.

    The first three have a column for each of the model's speeds: the base's six, then the joints.
    """

    centre_of_mass: np.ndarray
    """Its level place, from the feet that stand."""
    feet: np.ndarray
    """Each further foot's place, from the first foot."""
    soles: np.ndarray
    """Each foot's roll and pitch."""
    pushing: np.ndarray
    """The torques with which the standing feet give a level force and moment: fx fy mx my."""
    stepping: np.ndarray
    """The angles that move the lifted feet by a level distance."""


def balance(qpos: np.ndarray, stance: np.ndarray, puppet: Puppet) -> Balance:
    """Each has a row for each frame. `stance` is as from `how_planted`."""
    rows = [_in_pose(*frame, puppet) for frame in zip(qpos, stance, strict=True)]
    return Balance(*(np.array(field, np.float32) for field in zip(*rows, strict=True)))


def _in_pose(qpos: np.ndarray, stance: np.ndarray, puppet: Puppet) -> Balance:
    model, data, spheres = puppet.model, puppet.data, np.concatenate(puppet.spheres)
    data.qpos = qpos
    contacts = point_jacobians(puppet, spheres)
    centre, (feet, soles) = np.zeros((3, model.nv)), np.zeros((2, len(stance), 3, model.nv))
    mujoco.mj_jacSubtreeCom(model, data, centre, 1)
    for name, foot, sole in zip(puppet.robot.feet, feet, soles, strict=True):
        mujoco.mj_jacSite(model, data, foot, sole, model.site(name).id)
    yaw = np.arctan2(data.xmat[1, 3], data.xmat[1, 0])
    back = np.array([[np.cos(yaw), np.sin(yaw), 0], [-np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
    centre, feet, soles, contacts = (back @ each for each in (centre, feet, soles, contacts))

    # The least forces at the standing feet's spheres that add up to a wrench about the centre.
    shares = for_each_sphere(stance[None], puppet)[0, :, None, None]
    arms = (data.geom_xpos[spheres] - data.subtree_com[1]) @ back.T
    wrenches = np.hstack(
        shares * [np.vstack([np.eye(3), np.cross(arm, np.eye(3)).T]) for arm in arms]
    )
    forces = wrenches.T @ np.linalg.inv(wrenches @ wrenches.T + 1e-4 * np.eye(6))

    stepping = np.zeros((model.nv, 2))
    for foot, sole, share, own in zip(feet, soles, stance, puppet.spheres, strict=True):
        leg = np.vstack([foot, _SOLE_COUNTS * (len(own) > 1) * sole])[:, 6:]
        inverse = leg.T @ np.linalg.inv(leg @ leg.T + _DAMPING**2 * np.eye(6))
        stepping[6:] += (1 - share) * inverse[:, :2]
    return Balance(
        centre_of_mass=(centre - np.average(feet, axis=0, weights=stance + 1e-3))[:2],
        feet=(feet[1:] - feet[0]).reshape(-1, model.nv),
        soles=soles[:, :2].reshape(-1, model.nv),
        pushing=-np.vstack(shares * contacts).T @ forces[:, [0, 1, 3, 4]],
        stepping=stepping,
    )
