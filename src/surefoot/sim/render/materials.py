"""The colours of geoms, textures and the sky."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.sim.engines.engine import Fields
from surefoot.sim.render.rays import Rays, Vector, choose
from surefoot.sim.render.textures import faces_of

DEFAULT_RGBA = np.array([0.5, 0.5, 0.5, 1], np.float32)
_DEFAULT_SPECULAR = 0.5
_GROUND = (int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_HFIELD))


class Materials:
    def __init__(self, model: mujoco.MjModel, is_sampled: np.ndarray) -> None:
        self._material = model.geom_matid.copy()
        self.specular = np.append(model.mat_specular, np.float32(_DEFAULT_SPECULAR))[self._material]
        # A texture that is neither sampled nor on the ground gives its mean colour.
        self._tint = np.ones((model.ngeom, 4), np.float32)
        is_plain = ~is_sampled & ~np.isin(model.geom_type, _GROUND)
        for material in np.unique(self._material[is_plain]):
            plain = is_plain & (self._material == material)
            self._tint[plain, :3] = _image_of(model, material).mean((0, 1))

    def rgba(self, appearance: Fields) -> jax.Array:
        """Each geom's colour. As in MuJoCo, a non-default geom colour overrides the material's."""
        own = appearance["geom_rgba"]
        inherited = jnp.concatenate([appearance["mat_rgba"], DEFAULT_RGBA[None]])[self._material]
        is_default = jnp.all(own == DEFAULT_RGBA, axis=1, keepdims=True)
        return jnp.where(is_default, inherited, own) * self._tint


class Checker:
    """Approximates a texture as a 2 x 2 checker. Other patterns come out near their mean colour."""

    def __init__(self, model: mujoco.MjModel, geom: int, *, is_blank: bool) -> None:
        material, size = -1 if is_blank else model.geom_matid[geom], model.geom_size[geom, :2]
        image = _image_of(model, material)
        signs = np.where(_squares(image), np.float32(1), np.float32(-1))[..., None]
        self._mean = image.mean((0, 1))
        self._contrast = ((image - self._mean) * signs).mean((0, 1))
        repeat = np.ones(2)
        if material >= 0:
            stretched = (size > 0) & ~model.mat_texuniform[material]
            repeat = model.mat_texrepeat[material] / np.where(stretched, size, 1)
        # Along x and y: where the pattern starts, and its squares in each metre.
        self._axes = list(zip((size * [-1, 1]).tolist(), repeat.tolist(), strict=True))

    def colour(self, local: Rays, distance: jax.Array, pixel: jax.Array) -> Vector:
        """Blurred over each pixel's footprint, so that far squares fade instead of shimmering."""
        if not self._contrast.any():
            return Vector.of(self._mean)
        point, along = local.at(distance), local.direction
        footprint, sign = distance * pixel / jnp.abs(along.z), jnp.float32(-1)
        for axis, (start, frequency) in enumerate(self._axes):
            blur = frequency * footprint * (jnp.abs(along.parts()[axis]) + jnp.abs(along.z))
            phase = (point.parts()[axis] - start) * (frequency / 2) + 0.25
            from_edge = 4 * jnp.abs(phase - jnp.floor(phase) - 0.5) - 1
            sign *= jnp.clip(from_edge / blur, -1, 1)
        return Vector.of(self._mean) + Vector.of(self._contrast) * sign


class Sky(NamedTuple):
    horizon: np.ndarray
    zenith: np.ndarray

    @classmethod
    def of(cls, model: mujoco.MjModel) -> Self:
        """A sky box becomes a gradient. Without one, the sky is black."""
        if (texture := sky_box(model)) >= 0:
            faces = faces_of(model, texture)
            colours = faces[0, faces.shape[1] // 2].mean(0), faces[2].mean((0, 1))
            return cls(*np.array(colours, np.float32) / 255)
        return cls(np.zeros(3, np.float32), np.zeros(3, np.float32))

    def colour(self, direction: Vector) -> Vector:
        return Vector.of(self.horizon) + Vector.of(self.zenith - self.horizon) * direction.z

    def behind(self, colour: Vector, sky: Vector, relative_depth: jax.Array) -> Vector:
        """Draw the sky where `relative_depth` is infinite, and blend it in as haze near 1."""
        if self.horizon.any():
            colour = sky + (colour - sky) * (1 / (1 + relative_depth**2))
        return choose(relative_depth < jnp.inf, colour, sky)


def sky_box(model: mujoco.MjModel) -> int:
    """Its texture, or -1."""
    return [*np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX).tolist(), -1][0]


def textures_to_sample(model: mujoco.MjModel, shown: np.ndarray) -> np.ndarray:
    """Each geom's texture, or -1 if it has none, or one that a `Checker` draws faster."""
    textures = np.full(model.ngeom, -1)
    for geom in shown.tolist():
        texture = _texture_of(model, model.geom_matid[geom])
        if texture >= 0 and not (
            model.geom_type[geom] in _GROUND and _is_a_checker(model, texture)
        ):
            textures[geom] = texture
    return textures


def is_a_gradient(model: mujoco.MjModel, texture: int) -> bool:
    """Whether a sky box looks the same in every direction of the compass."""
    faces = faces_of(model, texture).astype(int)
    sides = faces[[0, 1, 4, 5]]
    mirrored, transposed = sides[0, :, ::-1], faces[2].swapaxes(0, 1)
    return np.allclose(sides, mirrored, rtol=0, atol=2) and np.allclose(
        faces[2], transposed, rtol=0, atol=2
    )


def _is_a_checker(model: mujoco.MjModel, texture: int) -> bool:
    faces = faces_of(model, texture)
    squares = _squares(faces[0])
    return len(faces) == 1 and not any(
        np.ptp(faces[0][own], axis=0).any() for own in (squares, ~squares) if own.any()
    )


def _squares(image: np.ndarray) -> np.ndarray:
    rows, columns = (np.arange(side) < side // 2 for side in image.shape[:2])
    return rows[:, None] == columns


def _texture_of(model: mujoco.MjModel, material: int) -> int:
    roles = mujoco.mjtTextureRole.mjTEXROLE_RGB, mujoco.mjtTextureRole.mjTEXROLE_RGBA
    found = [int(model.mat_texid[material, role]) for role in roles if material >= 0]
    return next((texture for texture in found if texture >= 0), -1)


def _image_of(model: mujoco.MjModel, material: int) -> np.ndarray:
    """White if the material has no texture."""
    if (texture := _texture_of(model, material)) < 0:
        return np.ones((1, 1, 3), np.float32)
    return np.concatenate(faces_of(model, texture)) / np.float32(255)
