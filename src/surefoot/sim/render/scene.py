"""A model's visible geoms and lights, and the tracing and shading of one image tile."""

import functools
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.sim.engines.engine import Fields
from surefoot.sim.render.ground import Ground, HeightField, Plane
from surefoot.sim.render.lenses import Camera
from surefoot.sim.render.lighting import Light, Lighting
from surefoot.sim.render.materials import (
    Checker,
    Materials,
    Sky,
    is_a_gradient,
    sky_box,
    textures_to_sample,
)
from surefoot.sim.render.meshes import Meshes, MeshHits
from surefoot.sim.render.rays import Hit, Rays, Vector, choose, nearer, pack, unpack, unpack_normal
from surefoot.sim.render.search import PlacedMeshes
from surefoot.sim.render.solids import SolidLayout, Solids
from surefoot.sim.render.textures import Atlas, Poses, Textures, on_cube

T = TypeVar("T")

_Kind = mujoco.mjtGeom
_SHOWN_GROUPS = 3  # as in MuJoCo's viewer
_FAR_AWAY = 1e9


class SceneState(NamedTuple):
    """A scene in several worlds: each array has a leading world axis."""

    solids: Solids | None
    meshes: PlacedMeshes | None
    grounds: dict[int, Ground]
    lights: list[Light]
    heights: jax.Array | None
    """`hfield_data`, where it differs between worlds."""
    poses: Poses
    packed_colours: jax.Array


class MeshResults(NamedTuple):
    """What is known of one tile's meshes, which are traced for all tiles together."""

    hits: MeshHits
    shadows: dict[int, jax.Array]
    """For each light, how far its shadow rays get."""


class Tile(NamedTuple):
    world: jax.Array
    view: Camera
    rays: Rays
    candidates: jax.Array
    """For each part of the solids, whether it may be seen here."""
    meshes: MeshResults | None


class Scene:
    def __init__(self, model: mujoco.MjModel, *, shadows: bool, simplified: bool) -> None:
        shown = np.flatnonzero(model.geom_group < _SHOWN_GROUPS)
        planes, fields, meshes = (
            shown[np.isin(model.geom_type[shown], list(map(int, kinds)))].tolist()
            for kinds in (
                [_Kind.mjGEOM_PLANE],
                [_Kind.mjGEOM_HFIELD],
                [] if simplified else [_Kind.mjGEOM_MESH, _Kind.mjGEOM_SDF],
            )
        )
        self.solids = SolidLayout(model, sorted(set(shown.tolist()) - set(meshes)))
        self.meshes = Meshes(model, meshes) if meshes else None

        textures = textures_to_sample(model, shown[:0] if simplified else shown)
        sky = sky_box(model)
        self._sky_box = -1 if simplified or sky < 0 or is_a_gradient(model, sky) else sky
        sampled = sorted({*textures.tolist(), self._sky_box} - {-1})
        self._atlas = Atlas(model, sampled) if sampled else None
        self._textures = None
        if self._atlas and (textures >= 0).any():
            self._textures = Textures(model, textures, self._atlas)

        checkers = {g: Checker(model, g, is_blank=textures[g] >= 0) for g in planes + fields}
        self._planes = {geom: Plane(model, geom, checkers[geom]) for geom in planes}
        self._fields = {geom: HeightField(model, geom, checkers[geom]) for geom in fields}
        self._shadow_casting_fields = {
            g: self._fields[g] for g in fields if model.geom_castshadow[g]
        }
        self._heights = model.hfield_data.copy()
        self._materials, self._lighting = Materials(model, textures >= 0), Lighting(model)
        self._sky = Sky.of(model)
        self.shadows = shadows
        self.near = float(model.vis.map.znear * model.stat.extent)
        self._far = float(model.vis.map.zfar * model.stat.extent)

    def place(self, data: Fields, appearance: Fields, heights: jax.Array | None) -> SceneState:
        """Place the geoms and lights of one world."""
        rgba = self._materials.rgba(appearance)
        colours = pack((*rgba[:, :3].T, self._materials.specular))
        frames, sizes = data["geom_xmat"].reshape(-1, 3, 3), appearance["geom_size"]
        grounds = {
            geom: Ground(data["geom_xpos"][geom], frames[geom], sizes[geom], rgba[geom])
            for geom in (*self._planes, *self._fields)
        }
        return SceneState(
            self.solids.place(data, appearance, rgba, colours) if self.solids.count else None,
            self.meshes.place(data, rgba) if self.meshes else None,
            grounds,
            self._lighting.place(data, appearance),
            heights,
            Poses(data["geom_xpos"], frames, sizes),
            colours,
        )

    def draw(self, placed: SceneState, tile: Tile) -> tuple[Vector, Hit]:
        world, view, rays, _, meshes = tile
        hit = self._nearest(placed, tile)
        point, heading = rays.at(hit.distance), rays.direction.unit()
        if self._textures:
            # Seen at a slant, a pixel is long and thin on the surface. This is its mean width.
            slant = jax.lax.rsqrt(jnp.abs(hit.normal.dot(heading)) + 0.01)
            poses, uv = _in_world(placed.poses, world), meshes and meshes.hits.uv
            tint = self._textures.tint(poses, hit, point, view.width(hit.distance) * slant, uv)
            hit = hit._replace(colour=hit.colour * tint)
        blocked = functools.partial(self._blocked, placed, tile, hit, point)
        colour = self._lighting.shade(
            _in_world(placed.lights, world),
            hit,
            point,
            heading * -1,
            Vector.of(-view.frame[:, 2]),
            blocked if self.shadows else None,
        )
        sky = self._sky.colour(heading)
        if self._atlas and self._sky_box >= 0:
            face = on_cube(Vector(heading.x, heading.z, -heading.y))
            image = self._atlas.first_image[self._sky_box] + face.image
            sky = self._atlas.colour(face._replace(image=image, blur=face.blur * view.pixel[1]))
        return self._sky.behind(colour, sky, hit.distance / self._far), hit

    def shadow_rays(self, placed: SceneState, tile: Tile) -> dict[int, Rays]:
        """From what a tile shows, to each light that casts shadows."""
        hit = self._nearest(placed, tile)
        point = tile.rays.at(hit.distance)
        directions = self._lighting.towards_casters(_in_world(placed.lights, tile.world), point)
        return {light: self._leaving(hit, point, way) for light, way in directions.items()}

    def _nearest(self, placed: SceneState, tile: Tile) -> Hit:
        world, view, rays, candidates, meshes = tile
        pixel, specular = view.pixel[1], self._materials.specular
        hits = self._trace(placed, world, rays, candidates, self._fields, self.near, pixel)
        for geom, plane in self._planes.items():
            ground = _in_world(placed.grounds[geom], world)
            hits.append(plane.trace(ground, rays, self.near, pixel, specular[geom]))
        if meshes:
            distance, geoms, normal, _ = meshes.hits
            *colour, shine = unpack(placed.packed_colours[world, geoms])
            hits.append(Hit(distance, geoms, unpack_normal(normal), Vector(*colour), shine))
        nowhere, far = Vector(0.0, 0.0, 0.0), jnp.full_like(rays.direction.x, jnp.inf)
        return functools.reduce(
            nearer, hits, Hit(far, jnp.full(far.shape, -1), nowhere, nowhere, 0.0)
        )

    def _leaving(self, hit: Hit, point: Vector, to_light: Vector) -> Rays:
        # Lifted off the surface, by more than float32's error in where that is.
        start = point + hit.normal * (1e-4 * hit.distance)
        start = choose(hit.distance < self._far, start, to_light * _FAR_AWAY)
        return Rays(
            start, jax.tree.map(lambda part: jnp.broadcast_to(part, start.x.shape), to_light)
        )

    def _trace(
        self,
        placed: SceneState,
        world: jax.Array,
        rays: Rays,
        candidates: jax.Array,
        fields: dict[int, HeightField],
        near: float,
        pixel: jax.Array,
    ) -> list[Hit]:
        """Trace rays against everything but planes, which cast no shadow."""
        hits = [placed.solids.trace(world, candidates, rays, near)] if placed.solids else []
        heights = jnp.asarray(self._heights) if placed.heights is None else placed.heights[world]
        for geom, field in fields.items():
            ground, specular = (
                _in_world(placed.grounds[geom], world),
                self._materials.specular[geom],
            )
            hits.append(field.trace(ground, heights, rays, near, pixel, specular))
        return hits

    def _blocked(
        self,
        placed: SceneState,
        tile: Tile,
        hit: Hit,
        point: Vector,
        light: int,
        to_light: Vector,
        distance: jax.Array,
    ) -> jax.Array:
        world, wanted = tile.world, hit.distance < self._far
        candidates = jnp.zeros(0, bool)
        if placed.solids:
            candidates = placed.solids.near_line(
                world, *_bounding_ray(Rays(point, to_light), wanted)
            )
            candidates &= wanted.any() & self.solids.cast_shadows
        rays = self._leaving(hit, point, to_light)
        blocked = wanted & (tile.meshes.shadows[light] < distance if tile.meshes else False)
        for obstacle in self._trace(
            placed, world, rays, candidates, self._shadow_casting_fields, 0.0, jnp.float32(1)
        ):
            blocked |= wanted & (obstacle.distance < distance)
        return blocked


def _bounding_ray(rays: Rays, wanted: jax.Array) -> tuple[Rays, jax.Array]:
    """Pick one shadow ray, and a radius around it that holds the rest, which never diverge."""
    first = jnp.argmax(wanted)
    reference = jax.tree.map(lambda part: jnp.broadcast_to(part, wanted.shape)[first], rays)
    offsets = rays.origin - reference.origin
    return reference, jnp.sqrt(jnp.max(jnp.where(wanted, offsets.dot(offsets), 0)))


def _in_world(tree: T, world: jax.Array) -> T:
    return jax.tree.map(lambda leaf: leaf[world], tree)
