"""Ray intersection with solid geoms, drawn as scaled unit spheres, cylinders and cubes.

All three are the unit cube, cut down to the unit ball along the axes that are round. So one
formula serves them all, and a tile of pixels needs one loop over the parts that it may see.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.sim.engines.engine import Fields
from surefoot.sim.render.rays import (
    Hit,
    Rays,
    Vector,
    choose,
    intersect_box,
    max_component,
    pack_normal,
    unpack,
    unpack_normal,
)

# The `vmap` axis of the tiles that are drawn together.
TILES = "tiles"

_Kind = mujoco.mjtGeom
_SPHERE, _CYLINDER, _CUBE = (1, 1, 1), (1, 1, 0), (0, 0, 0)
_ONES = Vector(1.0, 1.0, 1.0)


class _Part(NamedTuple):
    round: tuple[int, ...]
    size_of: tuple[int, ...] = (0, 1, 2)
    """Which of the geom's sizes gives each half-extent."""
    end: int = 0
    """For a capsule's caps, 1 or -1."""


_PARTS = {
    _Kind.mjGEOM_SPHERE: [_Part(_SPHERE, (0, 0, 0))],
    _Kind.mjGEOM_ELLIPSOID: [_Part(_SPHERE)],
    _Kind.mjGEOM_CYLINDER: [_Part(_CYLINDER, (0, 0, 1))],
    _Kind.mjGEOM_BOX: [_Part(_CUBE)],
    _Kind.mjGEOM_CAPSULE: [
        _Part(_CYLINDER, (0, 0, 1)),
        *(_Part(_SPHERE, (0, 0, 0), z) for z in (1, -1)),
    ],
}


class Solids(NamedTuple):
    """The parts of one world, or with a leading axis of several."""

    centre: jax.Array
    axes: jax.Array
    """Its columns go from the centre to the unit shape's faces."""
    to_unit: jax.Array
    """Takes an offset from the centre into the space in which the part is a unit shape."""
    round: jax.Array
    radius: jax.Array
    """The radius of the part's bounding sphere, or 0 if the part is hidden."""
    geom: jax.Array
    packed_colour: jax.Array

    def in_half_space(self, origin: Vector, normal: Vector) -> jax.Array:
        """Which of one world's parts reach into the half-space on the normal's side of a plane."""
        along = Vector(*(normal.dot(Vector.of(self.axes[..., axis])) for axis in range(3)))
        curved = along * Vector.of(self.round)
        extent = jnp.sqrt(curved.dot(curved)) + sum(map(jnp.abs, (along - curved).parts()))
        return (normal.dot(Vector.of(self.centre) - origin) + extent >= 0) & (self.radius > 0)

    def near_line(self, world: jax.Array, line: Rays, reach: jax.Array) -> jax.Array:
        """Which parts may lie within `reach` of a ray whose direction has length 1."""
        offset, radius = Vector.of(self.centre[world]) - line.origin, self.radius[world]
        aside = offset - line.direction * jnp.maximum(offset.dot(line.direction), 0)
        return (aside.dot(aside) <= (radius + reach) ** 2) & (radius > 0)

    def trace(self, world: jax.Array, candidates: jax.Array, rays: Rays, near: float) -> Hit:
        """The nearest of the candidate parts, for the rays of one tile."""
        parts = np.arange(len(candidates))

        def add_part(_: int, carry: tuple[jax.Array, _PackedHit]) -> tuple[jax.Array, _PackedHit]:
            last, best = carry
            part = jnp.min(jnp.where(candidates & (parts > last), parts, parts[-1]))
            to_unit, round_axes = self.to_unit[world, part], Vector.of(self.round[world, part])
            local = rays.in_frame(self.centre[world, part], to_unit)
            # A tile with no candidates left gets the last part, which may not be a candidate.
            distance = _entry(local, round_axes, jnp.where(candidates[part], near, jnp.inf))
            normal = _normal(local.at(distance), round_axes).times(to_unit.T).unit()
            packed = pack_normal(normal)
            found = _PackedHit(
                distance, self.geom[world, part], self.packed_colour[world, part], packed
            )
            return part, choose(distance < best.distance, found, best)

        zero = jnp.zeros(jnp.broadcast_shapes(*map(jnp.shape, jax.tree.leaves(rays))), jnp.int32)
        nothing = _PackedHit(zero + np.float32(np.inf), zero - 1, zero, zero)
        most = jax.lax.pmax(candidates.sum(), TILES)
        _, best = jax.lax.fori_loop(0, most, add_part, (jnp.int32(-1), nothing))
        *colour, specular = unpack(best.packed_colour)
        normal = unpack_normal(best.normal)
        return Hit(best.distance, best.geom, normal, Vector(*colour), specular)


class _PackedHit(NamedTuple):
    distance: jax.Array
    geom: jax.Array
    packed_colour: jax.Array
    normal: jax.Array


class SolidLayout:
    """Which parts some geoms are made of. A mesh among them becomes one fitted shape."""

    def __init__(self, model: mujoco.MjModel, geoms: Sequence[int]) -> None:
        self._parts: list[tuple[int, _Part]] = []
        self._fitted = np.zeros((model.ngeom, 2, 3), np.float32)  # centre and half-extents
        for geom in geoms:
            kind = _Kind(model.geom_type[geom])
            if kind in (_Kind.mjGEOM_MESH, _Kind.mjGEOM_SDF):
                round_axes, self._fitted[geom] = _fit(model, model.geom_dataid[geom])
                self._parts.append((geom, _Part(round_axes)))
            self._parts += [(geom, part) for part in _PARTS.get(kind, [])]
        self.count = len(self._parts)
        self.cast_shadows = np.array([model.geom_castshadow[geom] for geom, _ in self._parts], bool)

    def place(
        self, data: Fields, appearance: Fields, rgba: jax.Array, packed_colours: jax.Array
    ) -> Solids:
        """One world's parts."""
        geoms, parts = zip(*self._parts, strict=True)
        geom, round_axes, size_of, end = map(np.array, (geoms, *zip(*parts, strict=True)))
        offset, fitted = self._fitted[geom].swapaxes(0, 1)
        size = jnp.where(fitted > 0, fitted, appearance["geom_size"][geom[:, None], size_of])
        offset = jnp.asarray(offset).at[:, 2].add(end * appearance["geom_size"][geom, 1])
        frame, shown = data["geom_xmat"].reshape(-1, 3, 3)[geom], rgba[geom, 3] > 0
        shift = sum(frame[..., axis] * offset[:, axis, None] for axis in range(3))
        squared = jnp.max(round_axes * size**2, axis=1) + jnp.sum(
            (1 - round_axes) * size**2, axis=1
        )
        return Solids(
            centre=data["geom_xpos"][geom] + shift,
            axes=frame * size[:, None],
            to_unit=jnp.where(shown[:, None, None], frame / size[:, None], 0),
            round=jnp.asarray(round_axes, jnp.float32),
            radius=jnp.where(shown, jnp.sqrt(squared), 0),
            geom=jnp.asarray(geom, jnp.int32),
            packed_colour=packed_colours[geom],
        )


def _entry(rays: Rays, round_axes: Vector, near: jax.Array) -> jax.Array:
    """Where rays enter a unit shape. It is infinite for those that miss it, or start inside."""
    origin, direction = rays.origin * round_axes, rays.direction * round_axes
    # Solved from the ray's nearest point, since the textbook form cancels badly in float32.
    inverse_square_length = 1 / (direction.dot(direction) + 1e-20)
    middle = -origin.dot(direction) * inverse_square_length
    nearest = origin + direction * middle
    slack = (1 - nearest.dot(nearest)) * inverse_square_length
    half_chord = jnp.sqrt(jnp.maximum(slack, 0))
    slabs, leaving = intersect_box(rays, _ONES * -1, _ONES)
    entry = jnp.maximum(middle - half_chord, max_component(slabs))
    hits = (slack > 0) & (entry <= jnp.minimum(middle + half_chord, leaving)) & (entry > near)
    # Dividing stops XLA from recomputing this for each use, as it would a plain `where`.
    return jnp.where(hits, entry, 1) / hits


def _normal(point: Vector, round_axes: Vector) -> Vector:
    """The normal of a unit shape at a point on its surface."""
    curved = point * round_axes
    flat = jax.tree.map(jnp.abs, point - curved)
    face = max_component(flat)
    on_face = jax.tree.map(lambda coordinate: coordinate == face, flat)
    return choose(curved.dot(curved) > face**2, curved, point * on_face)


def _fit(model: mujoco.MjModel, mesh: int) -> tuple[tuple[int, ...], np.ndarray]:
    """Fit a box, cylinder or ellipsoid to a mesh's bounds: whichever is nearest its vertices."""
    start = model.mesh_vertadr[mesh]
    vertices = model.mesh_vert[start : start + model.mesh_vertnum[mesh]]
    centre, half = (vertices.max(0) + vertices.min(0)) / 2, np.ptp(vertices, axis=0) / 2 + 1e-6
    unit = (vertices - centre) / half

    def misfit(round_axes: tuple[int, ...]) -> float:
        gauge = np.maximum(np.linalg.norm(unit * round_axes, axis=1), np.abs(unit).max(1))
        return round(float(np.abs(gauge - 1).mean()), 4)

    # Roundest first: a cylinder's vertices also lie on the surface of its box.
    return min((_SPHERE, _CYLINDER, (1, 0, 1), (0, 1, 1), _CUBE), key=misfit), np.stack(
        [centre, half]
    )
