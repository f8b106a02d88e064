"""Places a model's lights, and does Blinn-Phong shading as MuJoCo's OpenGL renderer does."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.sim.engines.engine import Fields
from surefoot.sim.render.rays import Hit, Vector

_Mode, _Kind = mujoco.mjtCamLight, mujoco.mjtLightType
_SHININESS = 64  # MuJoCo's default

# A shadow test: given a light, and the direction and distance to it, whether something blocks it.
Blocked = Callable[[int, Vector, jax.Array], jax.Array]


class Light(NamedTuple):
    """One light in one world."""

    position: jax.Array
    direction: jax.Array
    ambient: jax.Array
    diffuse: jax.Array
    specular: jax.Array


class Lighting:
    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._at_rest = model, mujoco.MjData(model)
        mujoco.mj_fwdKinematics(model, self._at_rest)
        usable = model.light_active & (model.light_type != _Kind.mjLIGHT_IMAGE)
        self._lights = np.flatnonzero(usable).tolist()

    def place(self, data: Fields, appearance: Fields) -> list[Light]:
        """Compute the lights' positions and directions, which MJX does not."""
        model, lights = self._model, []
        for light in self._lights:
            body, mode = model.light_bodyid[light], _Mode(model.light_mode[light])
            frame, target = data["xmat"][body].reshape(3, 3), model.light_targetbodyid[light]
            origin = data["xpos"][body]
            if tracks := mode in (_Mode.mjCAMLIGHT_TRACK, _Mode.mjCAMLIGHT_TRACKCOM):
                frame = self._at_rest.xmat[body].reshape(3, 3)
            if mode == _Mode.mjCAMLIGHT_TRACKCOM:
                offset = self._at_rest.xpos[body] - self._at_rest.subtree_com[body]
                origin = data["subtree_com"][body] + offset
            position = origin + jnp.sum(frame * appearance["light_pos"][light], axis=1)
            direction = jnp.sum(frame * appearance["light_dir"][light], axis=1)
            if mode != _Mode.mjCAMLIGHT_FIXED and not tracks and target >= 0:
                field = "xpos" if mode == _Mode.mjCAMLIGHT_TARGETBODY else "subtree_com"
                direction = data[field][target] - position
            colours = (appearance[f"light_{kind}"][light] for kind in Light._fields[2:])
            lights.append(Light(position, direction / jnp.linalg.norm(direction), *colours))
        return lights

    def shade(
        self,
        lights: list[Light],
        hit: Hit,
        point: Vector,
        to_eye: Vector,
        camera_axis: Vector,
        blocked: Blocked | None,
    ) -> Vector:
        model, headlight = self._model, self._model.vis.headlight

        def lit(to_light: Vector, light: Light) -> Vector:
            facing = jnp.maximum(hit.normal.dot(to_light), 0)
            half = to_light + to_eye
            highlight = jnp.maximum(hit.normal.dot(half), 0) ** 2 / (half.dot(half) + 1e-12)
            highlight = jnp.where(facing > 0, hit.specular * highlight ** (_SHININESS // 2), 0)
            matte = Vector.of(light.ambient) + Vector.of(light.diffuse) * facing
            return hit.colour * matte + Vector.of(light.specular) * highlight

        total = hit.colour * (0.0 if headlight.active or lights else 0.3)
        if headlight.active:
            total += lit(camera_axis * -1, headlight)
        for index, light in zip(self._lights, lights, strict=True):
            to_light, distance, strength = self._incident_light(index, light, point)
            if blocked and model.light_castshadow[index]:
                strength = jnp.where(blocked(index, to_light, distance), 0, strength)
            total += lit(to_light, light) * strength
        return total

    def towards_casters(self, lights: list[Light], point: Vector) -> dict[int, Vector]:
        """The direction to each light that casts shadows."""
        return {
            index: self._incident_light(index, light, point)[0]
            for index, light in zip(self._lights, lights, strict=True)
            if self._model.light_castshadow[index]
        }

    def _incident_light(
        self, index: int, light: Light, point: Vector
    ) -> tuple[Vector, jax.Array, jax.Array]:
        """Return the direction from each point to a light, the distance, and the attenuation."""
        model, axis = self._model, Vector.of(-light.direction)
        if model.light_type[index] == _Kind.mjLIGHT_DIRECTIONAL:
            return axis, jnp.float32(jnp.inf), jnp.float32(1)
        offset = Vector.of(light.position) - point
        distance = jnp.sqrt(offset.dot(offset))
        to_light = offset * (1 / distance)
        constant, linear, quadratic = model.light_attenuation[index]
        strength = 1 / (constant + distance * (linear + distance * quadratic))
        if model.light_type[index] == _Kind.mjLIGHT_SPOT:
            cosine, edge = to_light.dot(axis), np.cos(np.radians(model.light_cutoff[index]))
            falloff = jnp.maximum(cosine, 0) ** round(model.light_exponent[index].item())
            strength *= jnp.where(cosine > edge, falloff, 0)
        return to_light, distance, strength
