"""Textures, mapped as MuJoCo's OpenGL renderer maps them, and blurred to each pixel's footprint."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from PIL import Image

from surefoot.core.errors import require
from surefoot.sim.render.rays import Hit, Vector, choose, pack, take, unpack
from surefoot.sim.render.triangles import corners_of, uv_scales

MOST_TEXELS = 2**24
_TOP_POWER = 10  # larger images are scaled down to 1024 x 1024
_CHANNEL_PLACES = np.array([1, 2**8, 2**16], np.int32)
_Kind = mujoco.mjtGeom


class Lookup(NamedTuple):
    """A place in a texture. A cube's six faces are six images, and a plain texture is one."""

    image: Any
    u: jax.Array
    v: jax.Array
    blur: jax.Array
    """A pixel's width, as a share of the image's."""


class Poses(NamedTuple):
    """Of one world's geoms."""

    position: jax.Array
    frame: jax.Array
    size: jax.Array


class Atlas:
    """Images as squares of every halved size, in one array."""

    def __init__(self, model: mujoco.MjModel, textures: Sequence[int]) -> None:
        self.first_image: dict[int, int] = {}
        images: list[np.ndarray] = []
        for texture in textures:
            self.first_image[texture] = len(images)
            images += list(faces_of(model, texture))
        powers = [min((max(image.shape[:2]) - 1).bit_length(), _TOP_POWER) for image in images]
        require(
            (total := sum(4**power for power in powers)) <= MOST_TEXELS,
            f"The textures in view take {total:,} pixels, and the limit is {MOST_TEXELS:,}. Use "
            "fewer or smaller images, or draw plain colours with task.pixels.simplified.",
        )
        texels, start = [], 0
        # For each image and each power of 2 that is wanted as a side: a start, and the power there.
        self._squares = np.zeros((len(images), _TOP_POWER + 1), np.int32)
        for squares, image, top in zip(self._squares, images, powers, strict=True):
            picture = Image.fromarray(np.ascontiguousarray(image))
            for power in range(top + 1):
                square = picture.resize((2**power,) * 2, Image.Resampling.BOX)
                texels.append(np.asarray(square, np.int32).reshape(-1, 3) @ _CHANNEL_PLACES)
                squares[power:] = start << 4 | power
                start += 4**power
        self._texels = np.concatenate(texels)

    def colour(self, lookup: Lookup) -> Vector:
        """Blended from the four nearest texels, at the size where they are about a pixel apart."""
        exponent = jax.lax.bitcast_convert_type(0.7 * lookup.blur, jnp.int32) >> 23 & 255
        wanted = jnp.clip(126 - exponent, 0, _TOP_POWER)
        square = take(self._squares.ravel(), lookup.image * (_TOP_POWER + 1) + wanted)
        start, power = square >> 4, square & 15
        side, neighbours = 1 << power, []
        for place in (lookup.u, lookup.v):
            place = (place - jnp.floor(place)) * side + 0.5
            after = place.astype(jnp.int32)
            share = place - after
            neighbours.append([((after - 1) & (side - 1), 1 - share), (after & (side - 1), share)])
        total = Vector(0.0, 0.0, 0.0)
        for (column, across), (row, down) in itertools.product(*neighbours):
            word = take(self._texels, start + (row << power) + column)
            total += Vector(*unpack(word)[:3]) * (across * down)
        return total


class Textures:
    """The textures of some geoms. `textures` has each geom's, or -1."""

    def __init__(self, model: mujoco.MjModel, textures: np.ndarray, atlas: Atlas) -> None:
        self._atlas = atlas
        self._image = np.array([atlas.first_image.get(each, -1) for each in textures], np.int32)
        self._repeat = model.mat_texrepeat[model.geom_matid]
        self._is_uniform = model.mat_texuniform[model.geom_matid] > 0
        self._density = np.ones(model.ngeom, np.float32)
        self._groups: dict[tuple[mujoco.mjtGeom, str], list[int]] = {}
        for geom in np.flatnonzero(textures >= 0).tolist():
            kind, mesh, way = _Kind(model.geom_type[geom]), model.geom_dataid[geom], "flat"
            kind = _Kind.mjGEOM_MESH if kind == _Kind.mjGEOM_SDF else kind
            if model.tex_type[textures[geom]] != mujoco.mjtTexture.mjTEXTURE_2D:
                way = "cube"
            elif kind == _Kind.mjGEOM_MESH and model.mesh_texcoordadr[mesh] >= 0:
                way, self._density[geom] = "own", _uv_density(model, geom)
            self._groups.setdefault((kind, way), []).append(geom)

    def tint(self, poses: Poses, hit: Hit, point: Vector, pixel: jax.Array, uv: Any) -> Vector:
        """`pixel` is a pixel's width on the surface, and `uv` what `MeshHits` has."""
        zero, is_textured = jnp.zeros_like(hit.distance), jnp.zeros_like(hit.distance, bool)
        chosen = Lookup(zero.astype(jnp.int32), zero, zero, zero)
        for (kind, way), geoms in self._groups.items():
            # A geom that is alone of its kind, as a floor is, needs no gathering.
            geom = geoms[0] if len(geoms) == 1 else hit.geom
            frame = jnp.moveaxis(poses.frame[geom], (-2, -1), (0, 1))
            local = (point - Vector.of(poses.position[geom])).times(frame)
            lookup = self._lookup(kind, way, geom, local, Vector.of(poses.size[geom]), uv)
            image = jnp.asarray(self._image)[geom] + lookup.image
            is_own = functools.reduce(jnp.logical_or, [hit.geom == own for own in geoms])
            chosen = choose(is_own, lookup._replace(image=image, blur=pixel * lookup.blur), chosen)
            is_textured |= is_own
        # Packed, so that XLA works it out once and not for each channel.
        return Vector(
            *unpack(jnp.where(is_textured, pack(self._atlas.colour(chosen).parts()), -1))[:3]
        )

    def _lookup(
        self, kind: mujoco.mjtGeom, way: str, geom: Any, local: Vector, size: Vector, uv: Any
    ) -> Lookup:
        """With the image counted from the texture's first, and the blur of a pixel 1 m wide."""
        is_uniform, is_mesh = jnp.asarray(self._is_uniform)[geom], kind == _Kind.mjGEOM_MESH
        repeat_u, repeat_v = jnp.moveaxis(jnp.asarray(self._repeat)[geom], -1, 0)
        if way == "own":
            u, v = unpack(uv, 15)
            return Lookup(0, u, v, jnp.asarray(self._density)[geom])
        is_endless = size.x <= 0
        size = _half_extents(kind, jax.tree.map(lambda side: jnp.where(side > 0, side, 1), size))
        unit = local * Vector(1 / size.x, 1 / size.y, 1 / size.z)
        if way == "cube":
            uniform, fitted = (local * size, local) if is_mesh else (local, unit)
            lookup = on_cube(choose(is_uniform, uniform, fitted))
            return lookup._replace(blur=1.5 / (size.x + size.y + size.z))
        across, down = (jnp.where(is_uniform, side, 1) for side in (size.x, size.y))
        across, down = across * repeat_u, down * repeat_v
        blur = jnp.sqrt(across * down / (size.x * size.y)) / 2
        u, v = _unit_coordinates(kind, unit, size)
        # These are anchored at their centres, and the others at a corner.
        is_centred = is_endless | is_mesh
        u, v = (
            jnp.where(is_centred, 0.5 + (c - 0.5) * n, c * n) for c, n in ((u, across), (v, down))
        )
        return Lookup(0, u, v, blur)


def on_cube(direction: Vector) -> Lookup:
    """The face and the place, as OpenGL lays out a cube map. The blur is that of 1 rad."""
    x, y, z = direction.parts()
    faces = [(x, -jnp.sign(x) * z, -y), (y, x, jnp.sign(y) * z), (z, jnp.sign(z) * x, -y)]
    best: tuple[Any, ...] = jnp.zeros_like(x, jnp.int32), *faces[0]
    for axis in (1, 2):
        best = choose(jnp.abs(faces[axis][0]) > jnp.abs(best[1]), (axis, *faces[axis]), best)
    face, major, *places = best
    # Short of the edge, where a face would be blended with its other side.
    u, v = (0.5 + 0.495 * place / jnp.abs(major) for place in places)
    return Lookup(2 * face + (major < 0), u, v, jnp.float32(0.5))


def faces_of(model: mujoco.MjModel, texture: int) -> np.ndarray:
    """Bytes of shape (1 or 6, height, width, 3)."""
    shape = model.tex_height[texture], model.tex_width[texture], model.tex_nchannel[texture]
    image = model.tex_data[model.tex_adr[texture] :][: math.prod(shape)].reshape(shape)
    image = np.broadcast_to(image[..., :3], (*shape[:2], 3))
    if model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D:
        return image[None]
    return np.broadcast_to(image.reshape(-1, shape[1], shape[1], 3), (6, shape[1], shape[1], 3))


def _half_extents(kind: mujoco.mjtGeom, size: Vector) -> Vector:
    if kind == _Kind.mjGEOM_SPHERE:
        return Vector(size.x, size.x, size.x)
    is_a_rod = kind in (_Kind.mjGEOM_CAPSULE, _Kind.mjGEOM_CYLINDER)
    return Vector(size.x, size.x, size.y) if is_a_rod else size


def _unit_coordinates(kind: mujoco.mjtGeom, unit: Vector, size: Vector) -> tuple[Any, Any]:
    """From 0 to 1 over a face, or around and along a round shape."""
    x, y, z = unit.parts()
    if kind in (_Kind.mjGEOM_PLANE, _Kind.mjGEOM_HFIELD, _Kind.mjGEOM_MESH):
        return (1 + x) / 2, (1 - y) / 2
    if kind == _Kind.mjGEOM_BOX:
        is_x, is_top = jnp.abs(x) > jnp.abs(y), jnp.abs(z) > jnp.maximum(jnp.abs(x), jnp.abs(y))
        return (1 + jnp.where(is_x & ~is_top, y, x)) / 2, (1 - jnp.where(is_top, y, z)) / 2
    around = jnp.arctan2(y, x) / (2 * np.pi) % 1
    if kind == _Kind.mjGEOM_CYLINDER:
        return choose(z**2 > x**2 + y**2, ((1 + x) / 2, (1 + y) / 2), (around, (1 - z) / 2))
    if kind == _Kind.mjGEOM_CAPSULE:
        on_cap = jnp.arccos(jnp.clip((z - jnp.sign(z)) * size.z / size.x, -1, 1)) / (np.pi / 2) % 1
        return around, jnp.where(jnp.abs(z) > 1, on_cap, (1 - z) / 2)
    return around, jnp.arccos(jnp.clip(z, -1, 1)) / np.pi


def _uv_density(model: mujoco.MjModel, geom: int) -> float:
    """How much of the texture's width lies on each metre of a mesh, on average."""
    places, _, uvs = corners_of(model, model.geom_dataid[geom])
    uvs = uvs * uv_scales(model)[geom]
    area = np.linalg.norm(np.cross(*np.diff(places, axis=1).swapaxes(0, 1)), axis=1).sum()
    return math.sqrt(np.abs(np.linalg.det(np.diff(uvs, axis=1))).sum() / area)
