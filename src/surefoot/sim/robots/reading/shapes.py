"""Approximates a link's collision geometry by a set of spheres."""

import dataclasses
import itertools

import mujoco
import numpy as np

from surefoot.sim.robots.reading.skeleton import Skeleton

_Geom = mujoco.mjtGeom
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_RIMS = np.array([(np.cos(turn), np.sin(turn), end) for turn in _ANGLES for end in (-1, 1)])
_MAX_VERTICES = 2000


@dataclasses.dataclass(frozen=True)
class Spheres:
    """Spheres in the frame of one body. A vertex is a sphere of radius zero."""

    body: int
    centres: np.ndarray
    radii: np.ndarray
    geoms: np.ndarray
    """The geom that each sphere came from, or -1 for a body's origin."""

    def placed(self, data: mujoco.MjData) -> np.ndarray:
        return data.xpos[self.body] + self.centres @ data.xmat[self.body].reshape(3, 3).T

    def bottoms(self, data: mujoco.MjData) -> np.ndarray:
        return self.placed(data)[:, 2] - self.radii


def spheres_of(skeleton: Skeleton, body: int) -> Spheres:
    """The spheres of a body and all bodies welded to it.

    They come from the colliding geoms, or else from any geoms, or else from the bodies' origins.
    """
    model, data = skeleton.model, skeleton.pose(skeleton.zero)
    welded = np.flatnonzero(model.body_weldid == body)
    geoms = np.flatnonzero(np.isin(model.geom_bodyid, welded))
    colliding = geoms[touch_the_ground(model)[geoms]]
    points, radii, origins = [], [], []
    for geom in colliding if len(colliding) else geoms:
        local, radius = outline(model, int(geom))
        points += list(data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T)
        radii += [radius] * len(local)
        origins += [geom] * len(local)
    if not points:
        points, radii, origins = list(data.xpos[welded]), [0.0] * len(welded), [-1] * len(welded)
    centres = (np.array(points) - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
    return Spheres(body, centres, np.array(radii), np.array(origins))


def touch_the_ground(model: mujoco.MjModel) -> np.ndarray:
    """For each geom, whether its collision bits or a contact pair let it touch the ground."""
    touching = (model.geom_contype | model.geom_conaffinity) > 0
    pairs = np.stack([model.pair_geom1, model.pair_geom2], axis=1)
    touching[pairs[(model.body_weldid[model.geom_bodyid[pairs]] == 0).any(1)]] = True
    return touching


def outline(model: mujoco.MjModel, geom: int) -> tuple[np.ndarray, float]:
    """Centres in the geom's frame, and the radius of the spheres on them."""
    kind, size = model.geom_type[geom], model.geom_size[geom]
    if kind == _Geom.mjGEOM_SPHERE:
        return np.zeros((1, 3)), size[0]
    if kind == _Geom.mjGEOM_CAPSULE:
        return np.outer((-1, 1), (0, 0, size[1])), size[0]
    if kind == _Geom.mjGEOM_CYLINDER:
        return _RIMS * size[[0, 0, 1]], 0.0
    if kind == _Geom.mjGEOM_ELLIPSOID:
        return np.vstack([np.diag(size - size.min()), np.diag(size.min() - size)]), size.min()
    if kind == _Geom.mjGEOM_MESH:
        mesh = model.mesh(model.geom_dataid[geom])
        vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
        return vertices[:: 1 + len(vertices) // _MAX_VERTICES], 0.0
    return _CORNERS * size, 0.0
