"""Visual domain randomization: random colours, lights and camera poses for each episode."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.core.options import require_within
from surefoot.sim.engines.engine import Fields
from surefoot.sim.render.materials import DEFAULT_RGBA


@dataclasses.dataclass(frozen=True, kw_only=True)
class Variation:
    """Visual randomization for each episode. Each number is the half-width of a uniform draw."""

    colours: float = 0.0
    """Added to the red, green and blue of each colour in the scene, which go from 0 to 1."""
    brightness: float = 0.0
    """The share by which each light is brighter or dimmer."""
    light_angle: float = 0.0
    """Turns each light about each axis, in rad."""
    camera_position: float = 0.0
    """Moves each camera along each of its axes, in m."""
    camera_angle: float = 0.0
    """Turns each camera about each of its axes, in rad."""

    def __post_init__(self) -> None:
        prefix = "task.pixels.variation."
        require_within(self, prefix, 0, 1, "colours", "brightness", "light_angle", "camera_angle")
        require_within(self, prefix, 0, math.inf, "camera_position")

    def apply(
        self, model: mujoco.MjModel, key: jax.Array, data: Fields, parameters: Fields
    ) -> tuple[Fields, Fields]:
        """Return one world's `data` and `parameters` for a `Renderer`, with a random look.

        The same key gives the same look.
        """
        data, parameters = dict(data), dict(parameters)
        keys = iter(jax.random.split(key, 5))

        def draw(width: float, *shape: int) -> jax.Array:
            return jax.random.uniform(next(keys), shape, minval=-width, maxval=width)

        def current(name: str) -> jax.Array:
            return jnp.asarray(parameters.get(name, getattr(model, name)), jnp.float32)

        if self.colours:
            # Geoms of one colour keep one colour, so a robot does not turn into patchwork.
            palette, shade = np.unique(model.geom_rgba, axis=0, return_inverse=True)
            shifts = draw(self.colours, len(palette) + model.nmat, 4) * np.array(
                [1, 1, 1, 0], np.float32
            )
            own = (model.geom_matid < 0) | (model.geom_rgba != DEFAULT_RGBA).any(1)
            for name, shift in (
                ("geom_rgba", own[:, None] * shifts[shade.ravel()]),
                ("mat_rgba", shifts[len(palette) :]),
            ):
                parameters[name] = jnp.clip(current(name) + shift, 0, 1)
        if self.brightness:
            gain = 1 + draw(self.brightness, model.nlight, 1)
            for name in ("light_ambient", "light_diffuse", "light_specular"):
                parameters[name] = gain * current(name)
        if self.light_angle:
            turn = _rotations(draw(self.light_angle, model.nlight, 3))
            parameters["light_dir"] = jnp.einsum("lij,lj->li", turn, current("light_dir"))
        frames = data["cam_xmat"].reshape(-1, 3, 3)
        if self.camera_position:
            shift = draw(self.camera_position, model.ncam, 3)
            data["cam_xpos"] += jnp.einsum("cij,cj->ci", frames, shift)
        if self.camera_angle:
            data["cam_xmat"] = frames @ _rotations(draw(self.camera_angle, model.ncam, 3))
        return data, parameters


def _rotations(turns: jax.Array) -> jax.Array:
    """From rotation vectors to matrices, by Rodrigues' formula."""
    angle = jnp.linalg.norm(turns, axis=1)[:, None, None]
    cross = jnp.cross(np.eye(3, dtype=np.float32), turns[:, None])
    first, second = jnp.sinc(angle / np.pi), jnp.sinc(angle / (2 * np.pi)) ** 2 / 2
    return jnp.eye(3) + first * cross + second * (cross @ cross)
