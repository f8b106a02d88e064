"""Finds the nearest triangle for each of many rays.

All rays go down the trees of boxes together, a level at a time: through groups of geoms, then
geoms, then the nodes of each geom's mesh. Each step turns pairs of a ray and a node into the pairs
of that ray and the children that it meets, so no ray waits for another.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from surefoot.sim.render.bits import Bits, Round, for_each_piece, for_each_round
from surefoot.sim.render.hierarchy import LEAF, Forest
from surefoot.sim.render.rays import Rays, Vector, take
from surefoot.sim.render.triangles import crossing

# So many geoms of a body share a box, and so many of those boxes are tested at once.
GROUP, MOST_GROUPS = 8, 32
# Pairs are worked on a piece at a time, and so many pieces wait for the next level together.
PIECES = 16
FAR = np.float32(np.inf).view(np.int32)
# Triangles overlap by this share, or rounding would let a ray slip between two.
_SEAM = 1e-4


class PlacedMeshes(NamedTuple):
    """One world's geoms, in groups. With a leading axis, several worlds'."""

    position: jax.Array
    frame: jax.Array
    boxes: jax.Array
    """Of shape (groups, geoms, 6), along the world's axes. NaN for a geom that is not drawn."""


class Pairs(NamedTuple):
    """Rays, and for each the node of a tree that it has reached."""

    ray: jax.Array
    slot: jax.Array
    """The geom's place in its world's groups, once that is known."""
    node: jax.Array


# From pairs, and the number of one of each pair's children, to those children's pairs and masks.
_Step = Callable[[Pairs, jax.Array], tuple[Pairs, jax.Array]]


class Search:
    """One batch of rays on its way through the meshes."""

    def __init__(
        self,
        forest: Forest,
        roots: np.ndarray,
        placed: PlacedMeshes,
        rays: Rays,
        near: float,
        at_once: int,
    ) -> None:
        """`roots` has the mesh in each slot of the groups. Pairs are worked `at_once` at a time."""
        self._forest, self._roots, self._near, self._at_once = forest, roots, near, at_once
        parts = jnp.broadcast_arrays(*jax.tree.leaves(rays))
        self.shape, self._boxes = parts[0].shape, placed.boxes
        self._parts = [part.reshape(len(placed.boxes), -1) for part in parts]
        self._per_world = self._parts[0].shape[1]
        self._poses = jnp.hstack([placed.position.reshape(-1, 3), placed.frame.reshape(-1, 9)])

    def nearest(self) -> tuple[jax.Array, jax.Array]:
        """For each ray, its distance's bits, and one number for the geom and triangle met there."""
        levels, boxes = self._forest.levels, jnp.moveaxis(self._boxes, -1, 0)
        width = min(MOST_GROUPS, len(self._roots))
        groups = [*jnp.nanmin(boxes[:3], -1), *jnp.nanmax(boxes[3:], -1)]
        rows = [side.reshape(len(side), 1, -1, width) for side in groups]
        per_ray, count = rows[0].shape[2], self._parts[0].size
        masks = self._meets(_as_rays([part[..., None, None] for part in self._parts]), rows)
        pair = jnp.arange(masks.size)
        pairs = Pairs(pair // per_ray, pair % per_ray, pair % per_ray)

        def to_group(pairs: Pairs, child: jax.Array) -> tuple[Pairs, jax.Array]:
            group = pairs.node * width + child
            row = pairs.ray // self._per_world * len(self._roots) + group
            sides = [take(side.reshape(-1, GROUP), row) for side in boxes]
            return pairs._replace(node=group), self._meets(_as_column(self._of(pairs)), sides)

        def to_node(depth: int, pairs: Pairs, child: jax.Array) -> tuple[Pairs, jax.Array]:
            pairs = self._child(depth, pairs, child)
            sides = _rows(levels[depth].boxes, pairs.node)
            return pairs, self._meets(_as_column(self.in_mesh(pairs)[0]), sides)

        steps: list[_Step] = [to_group]
        steps += [functools.partial(to_node, depth) for depth in range(len(levels))]
        best = jnp.full(count, FAR), jnp.zeros(count, jnp.uint32)
        return self._descend(steps, pairs, masks.ravel(), best)

    def in_mesh(self, pairs: Pairs) -> tuple[Rays, jax.Array]:
        """The rays in their geoms' frames, and those frames as (3, 3, pairs)."""
        pose = take(self._poses, pairs.ray // self._per_world * self._roots.size + pairs.slot).T
        origin, direction = self._of(pairs)
        frame = pose[3:].reshape(3, 3, -1)
        return Rays((origin - Vector(*pose[:3])).times(frame), direction.times(frame)), frame

    def _of(self, pairs: Pairs) -> Rays:
        return _as_rays([take(part.ravel(), pairs.ray) for part in self._parts])

    def _child(self, depth: int, pairs: Pairs, child: jax.Array) -> Pairs:
        """Of pairs that have come to the level above this one."""
        if depth == 0:
            slot = pairs.node * GROUP + child
            return Pairs(pairs.ray, slot, take(self._roots.ravel(), slot))
        first = self._forest.levels[depth - 1].first_child
        return pairs._replace(node=take(first, pairs.node) + child)

    def _descend(self, steps: list[_Step], pairs: Pairs, masks: jax.Array, best: Any) -> Any:
        """Children gather in a buffer, and go on together when it is full. Memory stays bounded."""
        size = self._at_once

        def parents(bits: Bits) -> Pairs:
            return jax.tree.map(lambda array: take(array, bits.owner), pairs)

        def test(bits: Bits, best: Any) -> Any:
            return self._test(parents(bits), bits, best)

        def fill_and_descend(own: Round, best: Any) -> Any:
            def fill(index: jax.Array, buffer: Any) -> Any:
                bits = own.piece(index)
                found, met = steps[0](parents(bits), bits.place)
                put = functools.partial(jax.lax.dynamic_update_slice, start_indices=[index * size])
                return jax.tree.map(put, buffer, (found, jnp.where(bits.is_real, met, 0)))

            blank = jnp.zeros(PIECES * size, jnp.int32)
            empty = Pairs(blank, blank, blank), jnp.uint32(blank)
            children, met = jax.lax.fori_loop(0, own.pieces, fill, empty)
            return self._descend(steps[1:], children, met, best)

        if not steps:
            return for_each_piece(masks, size, PIECES, test, best)
        return for_each_round(masks, size, PIECES, fill_and_descend, best)

    def _test(self, parents: Pairs, bits: Bits, best: Any) -> Any:
        forest, (nearest, winner) = self._forest, best
        pairs = self._child(len(forest.levels), parents, bits.place)
        rays, _ = self.in_mesh(pairs)
        u, v, distance, is_front = crossing(_as_column(rays), _rows(forest.triangles, pairs.node))
        meets = (u >= -_SEAM) & (v >= -_SEAM) & (u + v <= 1 + _SEAM) & (distance > self._near)
        # Both sides of a triangle are drawn, but a camera must see out of a housing that it is in.
        box = take(forest.bounds[self._roots.ravel()], pairs.slot).T
        beyond = [(at < box[i]) | (at > box[i + 3]) for i, at in enumerate(rays.origin.parts())]
        meets &= (is_front | (beyond[0] | beyond[1] | beyond[2])[:, None]) & bits.is_real[:, None]

        # Positive floats are ordered as their bits are. The lowest are given the triangle's place.
        key = jax.lax.bitcast_convert_type(distance, jnp.int32) & -LEAF
        key = jnp.where(meets, key | np.arange(LEAF, dtype=np.int32), FAR).min(1)
        nearest = nearest.at[pairs.ray].min(key, mode="promise_in_bounds")
        ray = jnp.where((key < FAR) & (key == take(nearest, pairs.ray)), pairs.ray, len(nearest))
        place = jnp.uint32(pairs.node * LEAF + key % LEAF)
        code = jnp.uint32(pairs.slot) * np.uint32(forest.faces.size) + place
        return nearest, winner.at[ray].set(code, mode="drop")

    def _meets(self, rays: Rays, sides: Sequence[jax.Array]) -> jax.Array:
        """A bit for each box along the last axis. `minimum` would be slower, as it minds NaN."""
        entry, leaving = jnp.float32(self._near), jnp.float32(np.inf)
        for axis, (start, step) in enumerate(zip(*map(Vector.parts, rays), strict=True)):
            rate = 1 / jnp.where(step == 0, 1e-20, step)
            low, high = (sides[axis] - start) * rate, (sides[axis + 3] - start) * rate
            low, high = jnp.where(rate > 0, low, high), jnp.where(rate > 0, high, low)
            entry = jnp.where(entry > low, entry, low)
            leaving = jnp.where(leaving < high, leaving, high)
        bits = np.uint32(1) << np.arange(sides[0].shape[-1], dtype=np.uint32)
        return jnp.where(entry <= leaving, bits, 0).sum(-1)


def _rows(table: np.ndarray, nodes: jax.Array) -> list[jax.Array]:
    """A node's rows lie together for the cache's sake. XLA fuses them only if taken one by one."""
    rows = jnp.asarray(table.reshape(-1, table.shape[2]))
    return [take(rows, nodes * table.shape[1] + row) for row in range(table.shape[1])]


def _as_rays(parts: Sequence[jax.Array]) -> Rays:
    return Rays(Vector(*parts[:3]), Vector(*parts[3:]))


def _as_column(rays: Rays) -> Rays:
    return jax.tree.map(lambda part: part[:, None], rays)
