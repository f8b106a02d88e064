"""A model's mesh geoms: where they are, and what the rays that meet them see."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.core.errors import require
from surefoot.sim.engines.engine import Fields
from surefoot.sim.render.bits import Bits, for_each_piece
from surefoot.sim.render.hierarchy import LEAF, build_forest
from surefoot.sim.render.rays import Rays, Vector, pack, pack_normal, take
from surefoot.sim.render.search import FAR, GROUP, MOST_GROUPS, PIECES, Pairs, PlacedMeshes, Search
from surefoot.sim.render.triangles import corners_of, crossing, uv_scales

MOST_TRIANGLES = 1_000_000


class MeshHits(NamedTuple):
    """For each ray. The distance is infinite where it meets no mesh."""

    distance: jax.Array
    geom: jax.Array
    normal: jax.Array
    """Packed."""
    uv: jax.Array
    """The texture coordinates, packed as two fractions of 15 bits."""


class Meshes:
    def __init__(self, model: mujoco.MjModel, geoms: Sequence[int]) -> None:
        used, roots = np.unique(model.geom_dataid[geoms], return_inverse=True)
        counts = model.mesh_facenum[used]
        require(
            counts.sum() <= MOST_TRIANGLES,
            f"The meshes in view have {counts.sum():,} triangles, and the limit is "
            f"{MOST_TRIANGLES:,}. The largest is {model.mesh(used[counts.argmax()]).name!r}. Use "
            "coarser ones, or draw simple shapes for them with task.pixels.simplified.",
        )
        corners, normals, uvs = zip(*(corners_of(model, mesh) for mesh in used), strict=True)
        self._forest = build_forest(corners)
        self._normals, self._uvs = np.concatenate(normals), np.concatenate(uvs)

        bodies = model.body_weldid[model.geom_bodyid[geoms]]
        groups = [
            own[start : start + GROUP]
            for own in (np.flatnonzero(bodies == body) for body in np.unique(bodies))
            for start in range(0, len(own), GROUP)
        ]
        width = min(MOST_GROUPS, 8 * -(-len(groups) // 8))
        slots = np.full((width * -(-len(groups) // width), GROUP), -1)
        for row, group in zip(slots, groups, strict=False):
            row[: len(group)] = group
        self._is_used, self._roots = slots >= 0, roots[slots].astype(np.int32)
        self._geoms = np.array(geoms, np.int32)[slots]
        low, high = np.split(self._forest.bounds[self._roots], 2, axis=-1)
        self._centres, self._halves = (low + high) / 2, (high - low) / 2
        self._uv_scales = uv_scales(model)[self._geoms.ravel()]
        self._casts_shadow = model.geom_castshadow[self._geoms] > 0
        require(
            slots.size * self._forest.faces.size < 2**32,
            f"There are {len(geoms):,} mesh geoms with {counts.sum():,} different triangles, which "
            "is too many of both. Use fewer, or draw simple shapes with task.pixels.simplified.",
        )

    def place(self, data: Fields, rgba: jax.Array) -> PlacedMeshes:
        position = data["geom_xpos"][self._geoms]
        frame = data["geom_xmat"].reshape(-1, 3, 3)[self._geoms]
        centre = position + (frame * self._centres[..., None, :]).sum(-1)
        half = (jnp.abs(frame) * self._halves[..., None, :]).sum(-1)
        is_drawn = self._is_used & (rgba[self._geoms, 3] > 0)
        boxes = jnp.concatenate([centre - half, centre + half], axis=-1)
        return PlacedMeshes(position, frame, jnp.where(is_drawn[..., None], boxes, jnp.nan))

    def trace(self, placed: PlacedMeshes, rays: Rays, near: float, at_once: int) -> MeshHits:
        """`placed` and the rays' arrays have a leading world axis. Pairs go `at_once` at a time."""
        search = Search(self._forest, self._roots, placed, rays, near, at_once)
        nearest, winner = search.nearest()
        blank = jnp.zeros(len(nearest), jnp.int32)

        def describe(bits: Bits, hits: list[jax.Array]) -> list[jax.Array]:
            ray, _, is_real = bits
            slot, place = jnp.divmod(winner[ray], np.uint32(self._forest.faces.size))
            found = self._surface(
                search, Pairs(ray, slot.astype(jnp.int32), place.astype(jnp.int32))
            )
            ray = jnp.where(is_real, ray, len(nearest))
            return [old.at[ray].set(new, mode="drop") for old, new in zip(hits, found, strict=True)]

        described = for_each_piece(
            jnp.uint32(nearest < FAR), at_once, PIECES, describe, [blank] * 3
        )
        distance = jax.lax.bitcast_convert_type(nearest, jnp.float32)
        return MeshHits(*(array.reshape(search.shape) for array in (distance, *described)))

    def distances(self, placed: PlacedMeshes, rays: Rays, at_once: int) -> jax.Array:
        """To the nearest mesh that casts a shadow."""
        boxes = jnp.where(self._casts_shadow[..., None], placed.boxes, jnp.nan)
        search = Search(self._forest, self._roots, placed._replace(boxes=boxes), rays, 0.0, at_once)
        return jax.lax.bitcast_convert_type(search.nearest()[0], jnp.float32).reshape(search.shape)

    def _surface(self, search: Search, pairs: Pairs) -> tuple[jax.Array, ...]:
        """Here a pair's node is the place of one triangle."""
        rays, frame = search.in_mesh(pairs)
        first = pairs.node // LEAF * (9 * LEAF) + pairs.node % LEAF
        triangle = [take(self._forest.triangles.ravel(), first + row * LEAF) for row in range(9)]
        u, v, *_ = crossing(rays, triangle)
        face = take(self._forest.faces.ravel(), pairs.node)

        def blended(table: np.ndarray) -> list[jax.Array]:
            a, b, c = jnp.moveaxis(take(table, face), 0, -1)
            return [*((1 - u - v) * a + u * b + v * c)]

        normal = Vector(*blended(self._normals))
        flat = Vector(*triangle[3:6]).cross(Vector(*triangle[6:]))
        normal *= jnp.where(flat.dot(normal) * flat.dot(rays.direction) > 0, -1, 1)
        normal = normal.times(frame.swapaxes(0, 1)).unit()
        uv = pack([*(jnp.stack(blended(self._uvs)) * take(self._uv_scales, pairs.slot).T % 1)], 15)
        return take(self._geoms.ravel(), pairs.slot), pack_normal(normal), uv
