"""Renders a batch of worlds, a few image tiles at a time.

Each tile is first culled to the parts that it may see. Tiles with similar numbers of parts are then
drawn together, so the cost depends on what is on screen, and memory does not grow with the batch.
"""

import copy
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from surefoot.core.errors import require, unknown_name
from surefoot.sim.engines.engine import Fields
from surefoot.sim.render.lenses import Camera, Cameras
from surefoot.sim.render.rays import Rays, Vector, pack
from surefoot.sim.render.scene import MeshResults, Scene, SceneState, Tile
from surefoot.sim.render.solids import TILES, Solids

# The `MjData` fields that a picture depends on.
FIELDS = ("geom_xpos", "geom_xmat", "cam_xpos", "cam_xmat", "xpos", "xmat", "subtree_com")
# The `MjModel` fields that may differ between worlds, beside those that only move things.
LOOKS = (
    *("geom_size", "geom_rgba", "mat_rgba", "hfield_data", "cam_fovy", "cam_intrinsic"),
    *("light_pos", "light_dir", "light_ambient", "light_diffuse", "light_specular"),
)

_TILE = 8
# A ray paired with a node of a mesh takes as much memory as this many rays of a tile.
_RAYS_FOR_A_PAIR = 8
_MAX_RAYS = 2**26
# Rays that are sorted together, and rays that are drawn together. On a CPU the latter fit in cache.
_CHUNKS = {"cpu": (2**19, 2**14)}
_ACCELERATOR_CHUNKS = (2**24, 2**21)


class Images(NamedTuple):
    """Each starts with the axes (worlds, cameras, height, width)."""

    rgb: jax.Array
    """uint8, with a last axis of 3."""
    depth: jax.Array
    """Metres along the camera's axis; infinite where nothing is seen."""
    segmentation: jax.Array
    """The geom's id; -1 where nothing is seen."""


class Renderer:
    """A ray tracer in JAX that draws a model's cameras for a batch of worlds.

    Calling a renderer as `renderer(data, parameters)` is pure, and can be jitted. `data` is a dict
    with each of `fields`. The optional `parameters` is a dict of the `MjModel` sizes, colours and
    lights that differ between worlds. Every array has a leading world axis. The result has `rgb`,
    `depth` and `segmentation`, each starting with the axes `(worlds, cameras, height, width)`.

    Args:
        model: The compiled scene.
        cameras: The name of one of the model's cameras, or several names.
        size: The width and height, in pixels.
        shadows: Whether to draw shadows, which is slower.
        samples: The number of rays along each side of a pixel. Above 1, colours are anti-aliased.
        simplified: Whether to draw each mesh as one fitted shape, and textures as checkers or plain
            colours.
    """

    fields = FIELDS
    """The names of the `MjData` fields that an image depends on."""

    def __init__(
        self,
        model: mujoco.MjModel,
        cameras: str | Sequence[str],
        size: tuple[int, int] = (64, 64),
        *,
        shadows: bool = False,
        samples: int = 1,
        simplified: bool = False,
    ) -> None:
        names = [cameras] if isinstance(cameras, str) else list(cameras)
        require(np.shape(size) == (2,), f"size must be a width and a height, not {size}.")
        width, height = size
        require(min(*size, samples) > 0, f"size and samples must be above 0: {size}, {samples}.")
        rays = len(names) * width * height * samples**2
        require(
            rays <= _MAX_RAYS,
            f"{len(names)} x {width:,} x {height:,} pixels, at {samples} x {samples} samples, are "
            f"{rays:,} rays for each world, and the limit is {_MAX_RAYS:,}. Lower the size.",
        )
        if (model.tex_adr < 0).any():  # textures that are only referred to
            model = copy.copy(model)
            mujoco.mj_embedAssets(model)
        self._cameras = Cameras(model, names, width * samples, height * samples)
        self._scene = Scene(model, shadows=shadows, simplified=simplified)
        self._nominal = {name: np.array(getattr(model, name), np.float32) for name in LOOKS}
        self._shape, self._samples = (len(names), height, width), samples
        self._grid = tuple(math.ceil(side * samples / _TILE) for side in (height, width))

    def __call__(
        self, data: Mapping[str, ArrayLike], parameters: Mapping[str, ArrayLike] | None = None
    ) -> Images:
        """`data` has each of `fields`, and `parameters` the sizes, colours and lights that vary.

        All have a leading world axis.
        """
        require(isinstance(data, Mapping), f"The renderer takes a dict of {', '.join(FIELDS)}.")
        for name in FIELDS:
            require(name in data, f"The renderer needs {', '.join(FIELDS)}; {name} is missing.")
        require(np.ndim(data["geom_xpos"]) == 3, "Give each field a first axis, for the worlds.")
        for name in (parameters or {}).keys() - set(LOOKS):
            raise unknown_name("parameter of the renderer,", name, LOOKS)
        arrays = {name: data[name] for name in FIELDS}, dict(parameters or {})
        arrays = jax.tree.map(lambda array: jnp.asarray(array, jnp.float32), arrays)
        # While a GPU trains, evaluations are traced for the CPU.
        platform = getattr(jax.default_device.value, "platform", jax.default_backend())
        sorted_rays, drawn_rays = _CHUNKS.get(platform, _ACCELERATOR_CHUNKS)
        tiles = self._shape[0] * math.prod(self._grid)
        per_world = tiles * _TILE**2 + 32 * self._scene.solids.count
        draw = functools.partial(self._draw_worlds, drawn_rays)
        return _in_chunks(draw, arrays, sorted_rays // per_world)

    def _draw_worlds(self, rays_at_once: int, arrays: tuple[Fields, Fields]) -> Images:
        placed, views = jax.vmap(self._place)(*arrays)
        axes = (*views.position.shape[:2], *self._grid)
        in_row, in_column = jax.vmap(jax.vmap(self._cull, (None, 0)))(placed.solids, views)
        order = _sorted(jnp.einsum("wcyp,wcxp->wcyx", in_row, in_column).ravel())

        scene, count = self._scene, len(order)
        place = jnp.zeros_like(order).at[order].set(np.arange(count), unique_indices=True)

        def rays_of(index: jax.Array) -> tuple[Camera, Rays]:
            world, camera, row, column = jnp.unravel_index(index, axes)
            view = jax.tree.map(lambda leaf: leaf[world, camera], views)
            down, across = np.indices((_TILE, _TILE), np.float32).reshape(2, -1) + 0.5
            return view, view.rays(column * _TILE + across, row * _TILE + down)

        def for_tiles(work: Callable[[Tile], Any], meshes: MeshResults | None) -> Any:
            def one(index: jax.Array) -> Any:
                world, camera, row, column = jnp.unravel_index(index, axes)
                candidates = in_row[world, camera, row] * in_column[world, camera, column] > 0
                own = jax.tree.map(lambda rows: rows[index], meshes)
                return work(Tile(world, *rays_of(index), candidates, own))

            results = _in_chunks(jax.vmap(one, axis_name=TILES), order, rays_at_once // _TILE**2)
            return jax.tree.map(lambda rows: rows[place], results)

        def draw(tile: Tile) -> tuple[jax.Array, ...]:
            colour, hit = scene.draw(placed, tile)
            return pack(colour.parts()), hit.distance, hit.geom

        meshes = None
        if scene.meshes and placed.meshes:
            rays = jax.vmap(rays_of)(jnp.arange(count))[1]
            rays = jax.tree.map(lambda part: part.reshape(count, -1), rays)
            pairs = rays_at_once // _RAYS_FOR_A_PAIR
            meshes = MeshResults(scene.meshes.trace(placed.meshes, rays, scene.near, pairs), {})
            if scene.shadows:
                to_lights = for_tiles(functools.partial(scene.shadow_rays, placed), meshes)
                for light, rays in to_lights.items():
                    meshes.shadows[light] = scene.meshes.distances(placed.meshes, rays, pairs)
        return self._resolve(*(self._untile(array, axes) for array in for_tiles(draw, meshes)))

    def _place(self, data: Fields, parameters: Fields) -> tuple[SceneState, Camera]:
        appearance = jax.tree.map(jnp.asarray, self._nominal) | parameters
        placed = self._scene.place(data, appearance, parameters.get("hfield_data"))
        return placed, self._cameras.place(data, appearance)

    def _cull(self, solids: Solids | None, view: Camera) -> list[jax.Array]:
        """For each row of tiles, and for each column: 1 for the parts that reach into it."""
        if solids is None:
            return [jnp.zeros((count, 1)) for count in self._grid]
        ahead = solids.in_half_space(Vector.of(view.position), Vector.of(-view.frame[:, 2]))
        bands = []
        for axis, count in zip((1, 0), self._grid, strict=True):
            starts = _TILE * jnp.arange(count)[:, None]
            # A little wider than the band's outermost rays, to allow for rounding.
            first, last = view.sides(starts + 0.45, starts + _TILE - 0.45, axis)
            bands.append(
                jnp.float32(ahead & solids.in_half_space(*first) & solids.in_half_space(*last))
            )
        return bands

    def _untile(self, tiles: jax.Array, axes: tuple[int, ...]) -> jax.Array:
        """As (worlds, cameras, height, samples, width, samples)."""
        (cameras, height, width), samples = self._shape, self._samples
        image = tiles.reshape(*axes, _TILE, _TILE).swapaxes(3, 4)
        image = image.reshape(axes[0], cameras, axes[2] * _TILE, axes[3] * _TILE)
        image = image[..., : height * samples, : width * samples]
        return image.reshape(axes[0], cameras, height, samples, width, samples)

    def _resolve(self, colour: jax.Array, depth: jax.Array, geom: jax.Array) -> Images:
        """Colours are averaged over a pixel's rays. The rest comes from the one in the middle."""
        count, middle = self._samples**2, self._samples // 2
        shifts = np.array([0, 8, 16], np.int32)
        total = functools.reduce(
            jnp.add,
            (
                (colour[:, :, :, row, :, column, None] >> shifts) & 255
                for row, column in np.ndindex(self._samples, self._samples)
            ),
        )
        rgb = jax.lax.div(total + count // 2, count).astype(jnp.uint8)
        return Images(rgb, *(array[:, :, :, middle, :, middle] for array in (depth, geom)))


def _sorted(counts: jax.Array) -> jax.Array:
    """`argsort` of small whole numbers. Sorting one array is quicker than sorting two."""
    keys = jnp.minimum(counts, 255).astype(jnp.int32) * len(counts) + np.arange(len(counts))
    return jnp.sort(keys, stable=False) % len(counts)


def _in_chunks(function: Callable[[Any], Any], rows: Any, max_size: int) -> Any:
    """Apply a function of a batch to equal chunks. Unlike `lax.map`, it compiles no remainder."""
    total = len(jax.tree.leaves(rows)[0])
    chunks = math.ceil(total / max(max_size, 1))
    if chunks == 1:
        return function(rows)
    padded = np.arange(chunks * math.ceil(total / chunks)).clip(max=total - 1).reshape(chunks, -1)
    results = jax.lax.map(function, jax.tree.map(lambda array: array[padded], rows))
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:])[:total], results)
