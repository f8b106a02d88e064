"""The height of whatever stands fixed in a scene, such as stairs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

_GEOM = mujoco.mjtGeom
_FAR = 1e3
# A surface whose underside is further above a point than this is a ceiling, not the ground.
_HEADROOM = 0.02
_SAMPLES = 96


class _HeightMap(NamedTuple):
    corner: np.ndarray
    cell: np.ndarray
    spans: np.ndarray
    """The lowest and highest z in each cell, as (x, y, 2)."""


class Obstacles:
    """A height lookup for the fixed geoms of a scene, such as stairs.

    Boxes and planes are exact. Any other shape is sampled on a grid of 96 x 96 over its bounds.

    Args:
        model: The compiled scene.
        touchers: The ids of geoms such as the feet. Only fixed geoms that can collide with one of
            these geoms count as obstacles.
        ignored: The ids of fixed geoms to leave out.
    """

    def __init__(self, model: mujoco.MjModel, touchers: np.ndarray, ignored: list[int]) -> None:
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        bodies, kinds = model.geom_bodyid, model.geom_type
        is_fixed = (model.body_weldid[bodies] == 0) & (
            model.body_mocapid[model.body_rootid[bodies]] < 0
        )
        is_fixed[ignored] = False
        types, affinities = model.geom_contype, model.geom_conaffinity
        collides = (types[:, None] & affinities[touchers]) | (affinities[:, None] & types[touchers])
        geoms = np.flatnonzero(is_fixed & collides.any(1))
        is_flat = np.isin(kinds[geoms], (int(_GEOM.mjGEOM_BOX), int(_GEOM.mjGEOM_PLANE)))
        boxes, self.count = geoms[is_flat], len(geoms)

        self._frames = data.geom_xmat[boxes].reshape(-1, 3, 3).astype(np.float32)
        self._centres = data.geom_xpos[boxes].astype(np.float32)
        self._upper = model.geom_size[boxes].astype(np.float32)
        self._lower = -self._upper
        is_plane = kinds[boxes] == _GEOM.mjGEOM_PLANE
        self._lower[is_plane], self._upper[is_plane] = -_FAR, (_FAR, _FAR, 0)
        self._maps = [_sampled(model, data, geom) for geom in geoms[~is_flat]]

    def height(self, points: jax.Array) -> jax.Array:
        """Return the z of the highest obstacle under or around each point of (..., 3).

        The result is -inf where there is no obstacle. An obstacle that hangs above a point does not
        count.
        """
        bottoms, tops = self._spans_of_boxes(points)
        for corner, cell, spans in self._maps:
            place = jnp.floor((points[..., :2] - corner) / cell).astype(jnp.int32) + 1
            x, y = jnp.moveaxis(jnp.clip(place, 0, _SAMPLES + 1), -1, 0)
            span = jnp.asarray(spans)[x, y]
            bottoms = jnp.concatenate([bottoms, span[..., :1]], axis=-1)
            tops = jnp.concatenate([tops, span[..., 1:]], axis=-1)
        counts = (bottoms <= tops) & (bottoms <= points[..., 2:] + _HEADROOM)
        return jnp.max(tops, axis=-1, where=counts, initial=-jnp.inf)

    def _spans_of_boxes(self, points: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Where the vertical line through each point enters and leaves each box."""
        origins = points[..., None, :].at[..., 2].set(0) - self._centres
        local = (origins[..., None] * self._frames).sum(-2)
        up = np.where(np.abs(self._frames[:, 2]) < 1e-6, 1e-6, self._frames[:, 2])
        first, second = (self._lower - local) / up, (self._upper - local) / up
        return jnp.minimum(first, second).max(-1), jnp.maximum(first, second).min(-1)


def _sampled(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> _HeightMap:
    frame, (centre, half) = data.geom_xmat[geom].reshape(3, 3), model.geom_aabb[geom].reshape(2, 3)
    centre, half = data.geom_xpos[geom] + frame @ centre, np.abs(frame) @ half
    corner, cell = (centre - half)[:2], 2 * half[:2] / _SAMPLES
    # A border of empty cells stands for all that lies outside.
    spans = np.tile(np.array([_FAR, -_FAR], np.float32), (_SAMPLES + 2, _SAMPLES + 2, 1))
    for x, y in np.ndindex(_SAMPLES, _SAMPLES):
        for side, up in enumerate((1.0, -1.0)):
            start = np.append(corner + cell * (x + 0.5, y + 0.5), centre[2] - up * (half[2] + 1))
            if (distance := _ray(model, data, geom, start, np.array([0, 0, up]))) >= 0:
                spans[x + 1, y + 1, side] = start[2] + up * distance
    return _HeightMap(corner.astype(np.float32), cell.astype(np.float32), spans)


def _ray(
    model: mujoco.MjModel, data: mujoco.MjData, geom: int, start: np.ndarray, direction: np.ndarray
) -> float:
    kind = model.geom_type[geom]
    if kind == _GEOM.mjGEOM_HFIELD:
        return mujoco.mj_rayHfield(model, data, geom, start, direction)
    if kind in (int(_GEOM.mjGEOM_MESH), int(_GEOM.mjGEOM_SDF)):
        return mujoco.mj_rayMesh(model, data, geom, start, direction)
    place = data.geom_xpos[geom], data.geom_xmat[geom], model.geom_size[geom]
    return mujoco.mju_rayGeom(*place, start, direction, kind)
