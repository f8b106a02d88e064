"""A motion clip, and the robot's kinematics in each of its frames."""

import dataclasses
import functools
from typing import NamedTuple, Self

import mujoco
import numpy as np

from surefoot.core.errors import require
from surefoot.sim.robots.legged import LeggedRobot, foot_of

BASE_COLUMNS = 7
# In rad/s, as for the G1's knee. MJCF cannot give a joint's own.
TOP_SPEED = 20.0


@dataclasses.dataclass(frozen=True, eq=False)
class Clip:
    """A motion clip: a legged robot's poses at a fixed frame rate. `read_clip` loads one."""

    qpos: np.ndarray
    """A row for each frame: the base's position, its quaternion as w x y z, and the joints."""
    fps: float
    """The number of frames a second."""
    notes: tuple[str, ...] = ()
    """Sentences on how the file was understood, and what was mended."""

    @property
    def seconds(self) -> float:
        """The time from the first frame to the last."""
        return (len(self.qpos) - 1) / self.fps

    def at(self, seconds: np.ndarray) -> np.ndarray:
        """Interpolate the poses at these times. Outside the clip, the nearest end pose is held."""
        frames = np.clip(seconds * self.fps, 0, len(self.qpos) - 1)
        first = np.minimum(frames.astype(int), len(self.qpos) - 2)
        before, after = self.qpos[first], self.qpos[first + 1]
        # A quaternion and its negative are one rotation, and files change between the two.
        after[:, 3:7] *= np.where((before * after)[:, 3:7].sum(1, keepdims=True) < 0, -1, 1)
        poses = before + (frames - first)[:, None] * (after - before)
        poses[:, 3:7] /= np.linalg.norm(poses[:, 3:7], axis=1, keepdims=True)
        return poses

    def changed(self, qpos: np.ndarray, note: str = "") -> Self:
        """Return a copy with other poses, and with `note` added to the notes."""
        return dataclasses.replace(self, qpos=qpos, notes=(*self.notes, *filter(None, [note])))


class Postures(NamedTuple):
    """Places in the world, with a row for each frame."""

    links: np.ndarray
    feet: np.ndarray
    soles: np.ndarray
    """The height of each foot's lowest point."""
    base_frames: np.ndarray
    quats: np.ndarray
    """The links' orientations."""
    heels: np.ndarray
    """How far each sole's highest point is above its lowest."""


class Puppet:
    """A robot that is put into poses, with no physics."""

    def __init__(self, robot: LeggedRobot) -> None:
        self.robot, self.model = robot, robot.build().compile()
        model = self.model
        require(not robot.wheels, "This robot has wheels, and a clip's angles cannot drive them.")
        require(
            model.nq == model.njnt - 1 + BASE_COLUMNS,
            "This robot has ball joints, for which a clip has no columns. Track one without any.",
        )
        self.joint_names = [model.joint(joint).name for joint in range(1, model.njnt)]
        self.limits = np.where(model.jnt_limited[1:, None], model.jnt_range[1:], (-np.inf, np.inf))
        owners = np.array([foot_of(model.geom(geom).name) for geom in range(model.ngeom)])
        self.spheres = [np.flatnonzero(owners == foot) for foot in robot.feet]
        self.data = mujoco.MjData(model)

    @functools.cached_property
    def standing(self) -> np.ndarray:
        """The default pose, on the floor."""
        data = mujoco.MjData(self.model)
        self.robot.set_default_pose(data)
        data.qpos[2] -= self.postures(data.qpos[None]).soles.min()
        return data.qpos.copy()

    def beyond_limits(self, angles: np.ndarray) -> np.ndarray:
        """How far each angle is outside its joint's range."""
        return np.abs(angles - np.clip(angles, *self.limits.T))

    def postures(self, qpos: np.ndarray) -> Postures:
        model, data, feet = self.model, self.data, self.robot.feet
        sites = [model.site(foot).id for foot in feet]
        rows = []
        for data.qpos in qpos:
            mujoco.mj_kinematics(model, data)
            bottoms = data.geom_xpos[:, 2] - model.geom_size[:, 0]
            soles = [bottoms[own].min() for own in self.spheres]
            heels = [np.ptp(bottoms[own]) for own in self.spheres]
            base = data.xmat[1].reshape(3, 3)
            row = data.xpos[1:], data.site_xpos[sites], soles, base, data.xquat[1:], heels
            rows.append([np.array(part) for part in row])
        return Postures(*map(np.array, zip(*rows, strict=True)))


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Of quaternions, of which either side may be a row of several."""
    left, right = np.broadcast_arrays(left, right)
    result = np.zeros(left.shape)
    for row, first, second in zip(result, left, right, strict=True):
        mujoco.mju_mulQuat(row, first, second)
    return result
