"""Motion clips for the tests, and the files in which people keep such clips."""

import functools

import mujoco
import numpy as np

from surefoot import mdp
from surefoot.sim.clips.clip import Puppet

FPS = 30
# As Isaac Lab lists the G1's joints, by their places in MuJoCo's order.
ISAAC_ORDER = [0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 22, 4, 10, 16, 23, 5, 11, 17, 24]
ISAAC_ORDER += [18, 25, 19, 26, 20, 27, 21, 28]


@functools.cache
def g1():
    return Puppet(mdp.embedded_robot(mdp.g1.build)[0])


def swaying(puppet=None, seconds=2.0, yaw=0.7):
    """Every joint sways, and the first foot stays where it is."""
    puppet = puppet or g1()
    times = np.arange(round(seconds * FPS) + 1)[:, None] / FPS
    qpos = np.tile(puppet.standing, (len(times), 1))
    qpos[:, 7:] += 0.1 * np.sin(3 * times + np.arange(len(puppet.joint_names))) * np.sin(times)
    for row, time in zip(qpos, times[:, 0], strict=True):
        mujoco.mju_euler2Quat(row[3:7], [yaw + 0.2 * np.sin(2 * time), 0.1 * time, 0], "zyx")
    postures = puppet.postures(qpos)
    qpos[:, :2] -= postures.feet[:, 0, :2]
    qpos[:, 2] -= postures.soles.min(1)
    return qpos


def as_rows(qpos):
    """As in a CSV file, with the quaternion's w last."""
    return np.hstack([qpos[:, :3], qpos[:, [4, 5, 6, 3]], qpos[:, 7:]])


def write_csv(file, rows, **how):
    np.savetxt(file, rows, **{"delimiter": ",", "fmt": "%.6f"} | how)
    return str(file)


def as_arrays(qpos, order=slice(None)):
    """As in mjlab's npz files."""
    postures = g1().postures(qpos)
    bodies = np.r_[0, np.arange(1, 30)[order]]
    return {
        "fps": np.array([FPS]),
        "joint_pos": qpos[:, 7:][:, order],
        "joint_vel": FPS * np.gradient(qpos[:, 7:], axis=0)[:, order],
        "body_pos_w": postures.links[:, bodies],
        "body_quat_w": postures.quats[:, bodies],
    }
