"""Where a clip's feet stand: setting them flat on the floor, and the loads that they carry."""

import mujoco
import numpy as np
import scipy  # which loads its slow parts only when they are used

from surefoot.sim.clips.clip import BASE_COLUMNS, Clip, Puppet

# A foot is planted below the first of each pair, and not at all above the second. They are its
# lowest point's height, its highest's above that, and its speed in a second, in standing heights.
_LOW, _LEVEL, _STILL = (0.035, 0.06), (0.055, 0.08), (0.4, 0.9)
_SMOOTHING = 0.04  # in s
# What it costs to move the base by 1 m, to turn it by 1 rad, and to turn a joint by 1 rad.
_STIFFNESS = (0.15, 0.15, 0.01)
# The steps are damped, since a straight knee would otherwise be flung about.
_ITERATIONS, _DAMPING = 8, 0.002
_FRICTION_CONE = np.array([[0.5, 0, 1], [-0.5, 0, 1], [0, 0.5, 1], [0, -0.5, 1]])


def planted(clip: Clip, puppet: Puppet) -> Clip:
    """With each foot that stands set flat on the floor, by the least change of the pose."""
    model, data = puppet.model, puppet.data
    stiffness = np.diag(np.repeat(_STIFFNESS, (3, 3, model.nv - 6)) ** 2)
    changes, spheres = np.zeros((len(clip.qpos), model.nv)), np.concatenate(puppet.spheres)
    shares = for_each_sphere(how_planted(clip, puppet), puppet)
    for change, qpos, share in zip(changes, clip.qpos, shares, strict=True):
        for iteration in range(_ITERATIONS):
            data.qpos = qpos
            mujoco.mj_integratePos(model, data.qpos, change, 1)
            jacobians, places = point_jacobians(puppet, spheres), data.geom_xpos[spheres]
            if not iteration:
                goals = places.copy()
                goals[:, 2] += share * (model.geom_size[spheres, 0] - goals[:, 2])
            rows = jacobians.reshape(-1, model.nv)
            pull = rows.T @ (goals - places).ravel() - stiffness @ change
            change += np.linalg.solve(rows.T @ rows + stiffness + _DAMPING * np.eye(model.nv), pull)
    poses = clip.qpos.copy()
    for pose, change in zip(poses, _smoothed(changes, clip.fps), strict=True):
        mujoco.mj_integratePos(model, pose, change, 1)
    poses[:, BASE_COLUMNS:] = np.clip(poses[:, BASE_COLUMNS:], *puppet.limits.T)
    most = np.abs(poses - clip.qpos)[:, BASE_COLUMNS:].max()
    note = f"Standing feet were set flat, which turned joints by up to {most:.2f} rad."
    return clip.changed(poses, note * bool(most > 0.05))


def needed_torques(clip: Clip, qvel: np.ndarray, stance: np.ndarray, puppet: Puppet) -> np.ndarray:
    """The clip's inverse dynamics, with the floor pushing on the planted feet."""
    model, data, torques = puppet.model, puppet.data, np.zeros_like(qvel)
    spheres = np.concatenate(puppet.spheres)
    shares = for_each_sphere(stance, puppet)
    qacc = _smoothed(np.gradient(qvel, axis=0) * clip.fps, clip.fps)
    for row in zip(torques, clip.qpos, qvel, qacc, shares, strict=True):
        torque, data.qpos, data.qvel, data.qacc, share = row
        jacobians = point_jacobians(puppet, spheres) * share[:, None, None]
        pushes = np.concatenate(_FRICTION_CONE @ jacobians).T
        mujoco.mj_comVel(model, data)
        mujoco.mj_rne(model, data, 1, torque)
        # The floor pushes so that the base needs no help, as far as it can, and as evenly.
        evenly = 0.04 * np.eye(pushes.shape[1])
        wanted = np.r_[torque[:6], np.zeros(len(evenly))]
        torque -= pushes @ scipy.optimize.nnls(np.vstack([pushes[:6], evenly]), wanted)[0]
    return _smoothed(torques, clip.fps)


def how_planted(clip: Clip, puppet: Puppet) -> np.ndarray:
    """From 0 to 1, for each frame and each foot."""
    postures, height = puppet.postures(clip.qpos), puppet.standing[2]
    speeds = np.linalg.norm(np.gradient(postures.feet, axis=0), axis=2) * clip.fps
    signs = (postures.soles, _LOW), (postures.heels, _LEVEL), (speeds, _STILL)
    shares = [np.interp(values / height, bounds, (1, 0)) for values, bounds in signs]
    return _smoothed(np.prod(shares, axis=0), clip.fps)


def for_each_sphere(by_foot: np.ndarray, puppet: Puppet) -> np.ndarray:
    return np.repeat(by_foot, list(map(len, puppet.spheres)), axis=1)


def point_jacobians(puppet: Puppet, geoms: np.ndarray) -> np.ndarray:
    """Of their places, in the pose that the puppet has."""
    model, data = puppet.model, puppet.data
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    jacobians = np.zeros((len(geoms), 3, model.nv))
    for jacobian, geom in zip(jacobians, geoms, strict=True):
        mujoco.mj_jacGeom(model, data, jacobian, None, geom)
    return jacobians


def _smoothed(rows: np.ndarray, fps: float) -> np.ndarray:
    return scipy.ndimage.gaussian_filter1d(rows, _SMOOTHING * fps, axis=0, mode="nearest")
