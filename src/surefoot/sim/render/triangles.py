"""A mesh's triangles, and where a ray crosses one."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import mujoco
import numpy as np

from surefoot.sim.render.rays import Rays, Vector


class Crossing(NamedTuple):
    """Of a ray and a triangle's plane."""

    u: jax.Array
    """How far along the first edge, as a share of it."""
    v: jax.Array
    distance: jax.Array
    is_front: jax.Array


def corners_of(model: mujoco.MjModel, mesh: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The places, normals and texture coordinates of each triangle's corners."""
    faces = slice(model.mesh_faceadr[mesh], model.mesh_faceadr[mesh] + model.mesh_facenum[mesh])
    places = model.mesh_vert[model.mesh_vertadr[mesh] + model.mesh_face[faces]]
    normals = model.mesh_normal[model.mesh_normaladr[mesh] + model.mesh_facenormal[faces]]
    flat = np.cross(places[:, 1] - places[:, 0], places[:, 2] - places[:, 0])[:, None]
    flat /= np.linalg.norm(flat, axis=2, keepdims=True) + np.float32(1e-30)
    # As in MuJoCo's renderer, a sharp edge is not smoothed.
    normals = np.where((normals * flat).sum(2, keepdims=True) < 0.8, flat, normals)
    uvs = np.zeros((len(places), 3, 2), np.float32)
    if model.mesh_texcoordadr[mesh] >= 0:
        uvs = model.mesh_texcoord[model.mesh_texcoordadr[mesh] + model.mesh_facetexcoord[faces]]
    return places, normals, uvs


def uv_scales(model: mujoco.MjModel) -> np.ndarray:
    """What each geom's material multiplies its mesh's texture coordinates by."""
    repeats = np.vstack([model.mat_texrepeat, [1, 1]])[model.geom_matid]
    is_uniform = np.append(model.mat_texuniform, False)[model.geom_matid, None]
    return (repeats * np.where(is_uniform, model.geom_size[:, :2], 1)).astype(np.float32)


def crossing(rays: Rays, triangle: Sequence[jax.Array]) -> Crossing:
    """By Möller and Trumbore's method. A triangle is nine numbers: a corner, and its two edges."""
    corner, first, second = (Vector(*triangle[start : start + 3]) for start in (0, 3, 6))
    offset, across = rays.origin - corner, rays.direction.cross(second)
    scale, along = 1 / first.dot(across), offset.cross(first)
    u, v = offset.dot(across) * scale, rays.direction.dot(along) * scale
    return Crossing(u, v, second.dot(along) * scale, scale > 0)
