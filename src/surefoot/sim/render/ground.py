"""Ray intersection with planes and height fields, the two geoms that can show a checker pattern."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco

from surefoot.sim.render.materials import Checker
from surefoot.sim.render.rays import Hit, Rays, Vector, choose, intersect_box, max_component


class Ground(NamedTuple):
    """One geom in one world."""

    position: jax.Array
    frame: jax.Array
    size: jax.Array
    rgba: jax.Array


class Plane:
    def __init__(self, model: mujoco.MjModel, geom: int, checker: Checker) -> None:
        self._geom, self._checker = geom, checker

    def trace(
        self, ground: Ground, rays: Rays, near: float, pixel: jax.Array, specular: float
    ) -> Hit:
        local = rays.in_frame(ground.position, ground.frame)
        distance = -local.origin.z / local.direction.z
        point, reach = local.at(distance), jnp.where(ground.size > 0, ground.size, jnp.inf)
        seen = (local.direction.z < 0) & (distance > near) & (ground.rgba[3] > 0)
        seen &= (jnp.abs(point.x) <= reach[0]) & (jnp.abs(point.y) <= reach[1])
        colour = Vector.of(ground.rgba) * self._checker.colour(local, distance, pixel)
        normal = Vector.of(ground.frame[:, 2])
        return Hit(jnp.where(seen, distance, jnp.inf), self._geom, normal, colour, specular)


class HeightField:
    """A grid of cells, each cut into two triangles along its rising diagonal, on a solid base."""

    def __init__(self, model: mujoco.MjModel, geom: int, checker: Checker) -> None:
        self._geom, self._checker = geom, checker
        field = model.geom_dataid[geom]
        self._start = int(model.hfield_adr[field])
        self._columns, self._rows = int(model.hfield_ncol[field]), int(model.hfield_nrow[field])
        x, y, top, base = model.hfield_size[field].tolist()
        # In grid coordinates, x and y count cells, and z is a fraction of the maximum height.
        self._corner = Vector(-x, -y, 0.0)
        self._scale = Vector((self._columns - 1) / (2 * x), (self._rows - 1) / (2 * y), 1 / top)
        self._low = Vector(0.0, 0.0, -base / top)
        self._high = Vector(self._columns - 1.0, self._rows - 1.0, 1.0)

    def trace(
        self,
        ground: Ground,
        heights: jax.Array,
        rays: Rays,
        near: float,
        pixel: jax.Array,
        specular: float,
    ) -> Hit:
        local = rays.in_frame(ground.position, ground.frame)
        grid = Rays((local.origin - self._corner) * self._scale, local.direction * self._scale)
        slabs, leaving = intersect_box(grid, self._low, self._high)
        entry = jnp.maximum(max_component(slabs), near)
        leaving = jnp.where(ground.rgba[3] > 0, leaving, -jnp.inf)
        clearance = self._clearance(heights, grid.at(entry))
        wall = (clearance < 0) & (entry > near) & (entry <= leaving)
        distance = self._march(heights, grid, entry, clearance, leaving)
        distance = jnp.where(wall, entry, distance)

        _, slope_x, slope_y = self._surface(heights, grid.at(distance))
        sides = Vector(*(slab == max_component(slabs) for slab in slabs.parts()))
        normal = choose(wall, grid.direction * sides * -1, Vector(-slope_x, -slope_y, 1.0))
        normal = (normal * self._scale).unit().times(ground.frame.T)
        colour = Vector.of(ground.rgba) * self._checker.colour(local, distance, pixel)
        return Hit(distance, self._geom, normal, colour, specular)

    def _march(
        self, heights: jax.Array, rays: Rays, entry: jax.Array, clearance: jax.Array, end: jax.Array
    ) -> jax.Array:
        """March rays from edge to edge. Between two edges, a ray's clearance is linear."""
        start, step = rays.at(entry), rays.direction
        families = (start.x, step.x), (start.y, step.y), (start.x - start.y, step.x - step.y)
        gaps = jnp.stack([jnp.full_like(entry, 1 / (jnp.abs(v) + 1e-20)) for _, v in families])
        firsts = jnp.stack([jnp.where(v > 0, -at % 1, at % 1) for at, v in families]) * gaps
        # Counted from the entry, so that a step is never too small to register.
        inside, length = Rays(start, step), end - entry

        def advance(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            going, here, above, edges, found = carry
            there = jnp.minimum(edges.min(0), length)
            next_above = self._clearance(heights, inside.at(there))
            lands = going & (next_above <= 0)
            crossing = here + (there - here) * above / (above - next_above + 1e-20)
            return (
                going & ~lands & (there < length),
                there,
                next_above,
                jnp.where(edges <= there, edges + gaps, edges),
                jnp.where(lands, crossing, found),
            )

        going, zero = (length > 0) & (clearance >= 0), jnp.zeros_like(entry)
        carry: tuple[jax.Array, ...] = going, zero, clearance, firsts, zero + jnp.inf
        return entry + jax.lax.while_loop(lambda carry: carry[0].any(), advance, carry)[-1]

    def _clearance(self, heights: jax.Array, point: Vector) -> jax.Array:
        return point.z - self._surface(heights, point)[0]

    def _surface(self, heights: jax.Array, point: Vector) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The height under a point, and its slopes along x and y."""
        # Marching stops exactly on cell edges, where XLA's copies of one sum may round either way.
        # The small offset makes them all pick the same cell.
        column = jnp.clip(jnp.floor(point.x + 1e-3), 0, self._columns - 2)
        row = jnp.clip(jnp.floor(point.y + 1e-3), 0, self._rows - 2)
        x, y = point.x - column, point.y - row
        cell = self._start + row.astype(jnp.int32) * self._columns + column.astype(jnp.int32)
        first, between, last = (
            heights.at[cell + offset].get(mode="clip")
            for offset in (0, jnp.where(x > y, 1, self._columns), self._columns + 1)
        )
        slope_x = jnp.where(x > y, between - first, last - between)
        slope_y = last - first - slope_x
        return first + x * slope_x + y * slope_y, slope_x, slope_y
