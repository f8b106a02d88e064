"""Cheap collision shapes: a sphere for a round foot or a wheel, and up to four for a sole."""

import dataclasses

import mujoco
import numpy as np

from surefoot.core.errors import InputError, require
from surefoot.sim.robots.reading.limbs import Leg
from surefoot.sim.robots.reading.shapes import Spheres, spheres_of
from surefoot.sim.robots.reading.skeleton import Skeleton

# How far a sole may be pitched in the pose in which it is looked for, in degrees.
_MAX_SOLE_PITCH = 30


@dataclasses.dataclass(frozen=True)
class Foot:
    leg: Leg
    centres: np.ndarray
    """In the frame of the leg's last body."""
    radius: float
    geom: int
    """The source geom whose contact softness the foot copies, or -1."""
    level: np.ndarray | None = None
    """For a sole, the orientation in which it lies flat."""
    wheel: int | None = None
    """For a wheel, its joint, which is not among the leg's."""
    is_guess: bool = False
    """The file has no shape that shows a foot."""

    @property
    def middle(self) -> np.ndarray:
        return (self.centres.min(0) + self.centres.max(0)) / 2


def find_foot(skeleton: Skeleton, leg: Leg, *, may_be_flat: bool) -> Foot:
    spheres = spheres_of(skeleton, leg.end)
    data = skeleton.pose(skeleton.zero)
    points, hip = spheres.placed(data), data.xanchor[skeleton.ids[leg.joints[0]]]
    length = np.linalg.norm(points - hip, axis=1).max()
    ankle = skeleton.model.jnt_pos[skeleton.model.body_jntadr[leg.end]]
    reach = np.linalg.norm(spheres.centres - ankle, axis=1) + spheres.radii
    tip, has_shape = int(reach.argmax()), spheres.geoms[0] >= 0
    span = np.ptp(data.xanchor[skeleton.ids], axis=0).max()
    require(
        reach[tip] < 10 * span,
        f"The shape of {skeleton.model.body(leg.end).name!r} reaches {reach[tip]:.3g} m, and all "
        f"the joints span {span:.2g} m. If its mesh is in mm, give it a scale of 0.001.",
    )
    # Frames near an ankle are sensors, and tell nothing of a sole.
    if not has_shape and reach[tip] < (0.25 * length if may_be_flat else 1e-3):
        raise _shapeless(skeleton, leg.end)
    if has_shape and (wheel := _wheel(skeleton, leg, spheres)):
        return wheel
    # In other poses than zero, a point foot's shin could pass for a sole.
    poses = _ankle_poses(skeleton, leg) if reach[tip] < 0.4 * length else [skeleton.zero]
    if has_shape and may_be_flat and (sole := _widest_sole(skeleton, poses, leg, spheres, length)):
        return sole
    if spheres.radii[tip] > 0:
        return Foot(leg, spheres.centres[[tip]], float(spheres.radii[tip]), int(spheres.geoms[tip]))
    radius, end = 0.1 * reach[tip], spheres.centres[reach >= 0.97 * reach[tip]].mean(0)
    if np.linalg.norm(ankle - end) < 0.5 * reach[tip]:  # it is round, and surrounds its joint
        return Foot(leg, end[None], float(reach[tip]), -1, is_guess=True)
    inward = has_shape * radius * (ankle - end) / np.linalg.norm(ankle - end)
    return Foot(leg, (end + inward)[None], radius, -1, is_guess=not has_shape)


def _shapeless(skeleton: Skeleton, end: int) -> InputError:
    model = skeleton.model
    for link in (model.body(body).name for body in np.flatnonzero(model.body_weldid == end)):
        if problem := skeleton.extras.lost_meshes.get(link):
            return InputError(
                f"The link {link!r} needs the mesh {problem}. Keep the file inside its package, "
                "correct the path, or give the foot a collision box."
            )
    return InputError(
        f"Nothing tells where the foot of {model.body(end).name!r} is. Give it a collision shape."
    )


def _wheel(skeleton: Skeleton, leg: Leg, spheres: Spheres) -> Foot | None:
    """A last link that can make a whole turn, and whose rim is a circle about its joint."""
    joint, model = int(leg.joints[-1]), skeleton.model
    if skeleton.links[joint] != leg.end or np.ptp(skeleton.limits[joint]) < 0.99 * 2 * np.pi:
        return None
    axis, hub = model.jnt_axis[skeleton.ids[joint]], model.jnt_pos[skeleton.ids[joint]]
    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    outward = np.c_[np.cos(turns), np.sin(turns)] @ np.linalg.svd(axis[None])[2][1:]
    extents = outward @ (spheres.centres - hub).T + spheres.radii
    rim = extents.max(1)
    if rim.min() < 0.9 * rim.max():
        return None
    along = (spheres.centres[extents.max(0) > 0.95 * rim.max()] - hub) @ axis
    centre = hub + axis * (along.min() + along.max()) / 2
    return Foot(Leg(leg.joints[:-1], leg.end), centre[None], float(rim.max()), -1, wheel=joint)


def _ankle_poses(skeleton: Skeleton, leg: Leg) -> list[np.ndarray]:
    """Poses in which the sole may be level, since at zero a foot may stand on its toe."""
    turned = skeleton.zero.copy()
    turned[leg.joints[-1]] = skeleton.limits[leg.joints[-1]].mean()
    poses = skeleton.zero, skeleton.keyframe, skeleton.clip_to_limits(skeleton.zero), turned
    return [pose for pose in poses if len(pose)]


def _widest_sole(
    skeleton: Skeleton, poses: list[np.ndarray], leg: Leg, spheres: Spheres, length: float
) -> Foot | None:
    best, widest = None, 0.0
    for pose in poses:
        foot, area = _sole(skeleton.pose(pose), leg, spheres, length)
        if area > 1.5 * widest:
            best, widest = foot, area
    return best


def _sole(
    data: mujoco.MjData, leg: Leg, spheres: Spheres, length: float
) -> tuple[Foot | None, float]:
    """The flat underside in this pose, and its area. A blade counts as a narrow sole."""
    points, frame = spheres.placed(data), data.xmat[leg.end].reshape(3, 3)
    levelling = _sole_rotation(points, spheres.radii)
    flat = points @ levelling.T
    bottoms = flat[:, 2] - spheres.radii
    sole = np.flatnonzero(bottoms <= bottoms.min() + 0.01 * length)
    spread = np.maximum(np.ptp(flat[sole, :2], axis=0), 1e-3)
    if spread.max() <= 0.08 * length:
        return None, 0
    diagonals = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]) / spread
    corners = np.unique(sole[np.argmax(flat[sole, :2] @ diagonals.T, axis=0)])
    radius, level = 0.02 * length, np.zeros(4)
    centres = np.c_[flat[corners, :2], np.full(len(corners), bottoms.min() + radius)]
    mujoco.mju_mat2Quat(level, (levelling @ frame).ravel())
    local = (centres @ levelling - data.xpos[leg.end]) @ frame
    return Foot(leg, local, radius, -1, level), float(np.maximum(spread, radius).prod())


def _sole_rotation(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The rotation about y that rests a foot on its sole, which puts the foot's centre lowest."""
    pitches = np.radians(np.linspace(-_MAX_SOLE_PITCH, _MAX_SOLE_PITCH, 241))
    ups = np.stack([-np.sin(pitches), 0 * pitches, np.cos(pitches)], axis=1)
    heights = (radii - ups @ (points - (points.min(0) + points.max(0)) / 2).T).max(1)
    best = np.argmin(heights + 1e-6 * np.abs(pitches))
    pitch = pitches[best] if 0 < best < len(pitches) - 1 else 0.0  # a limit means it tips over
    cos, sin = np.cos(pitch), np.sin(pitch)
    return np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
