"""A task whose actor looks through cameras."""

import dataclasses
import functools
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from surefoot.core.errors import require, unknown_name
from surefoot.envs.env import TEACHER_GROUPS, EnvSpec, Observation, Transition
from surefoot.envs.task_env import Curricula, Episode, TaskEnv
from surefoot.mdp.task import Act, Controller
from surefoot.sim.render.renderer import FIELDS, LOOKS, Renderer

_LUMA = (0.2989, 0.587, 0.114)
_ABOUT_LOOKS = ("cam_", "light_", "mat_", "tex_", "geom_matid", "geom_group", "geom_castshadow")
_PLACED_BY_THE_ENGINE = ("cam_pos", "cam_quat", "cam_pos0", "cam_poscom0", "cam_mat0")


class CameraState(eqx.Module):
    look: jax.Array
    """The key of this episode's variation."""
    frames: jax.Array


class PixelEnv(TaskEnv):
    """Adds the "pixels" group, and cuts the "actor" group down to the proprioceptive terms."""

    _extra_fields = FIELDS

    @property
    def term_sizes(self) -> dict[str, dict[str, int]]:
        terms, wanted = super().term_sizes["actor"], self.task.pixels.proprioception
        for name in set(wanted) - {*terms, "all"}:
            raise unknown_name("proprioception term", name, [*terms, "all"], list_all=True)
        kept = {name: size for name, size in terms.items() if {name, "all"} & set(wanted)}
        return super().term_sizes | {"actor": kept}

    def _proprioception(self, actor: jax.Array) -> jax.Array:
        """What is kept of all the actor's terms."""
        terms = super().term_sizes["actor"]
        kept = np.repeat([name in self.actor_terms for name in terms], list(terms.values()))
        return actor[..., np.flatnonzero(kept)]

    def _controller(self, act: Act) -> Controller | None:
        return super()._controller(lambda full: act({"actor": self._proprioception(full["actor"])}))

    @functools.cached_property
    def _renderer(self) -> Renderer:
        pixels = self.task.pixels
        return Renderer(
            self.task.model,
            pixels.cameras,
            pixels.size,
            shadows=pixels.shadows,
            simplified=pixels.simplified,
        )

    def _start(
        self, key: jax.Array, wanted: jax.Array, shared: Curricula | None, own: Curricula
    ) -> tuple[Episode, Observation]:
        key, look_key = jax.random.split(key)
        episodes, observation = super()._start(key, wanted, shared, own)
        looks = jax.random.key_data(jax.random.split(look_key, len(wanted)))
        frames = jnp.tile(self._frame(episodes, looks), self.task.pixels.history)
        episodes = dataclasses.replace(episodes, cameras=CameraState(looks, frames))
        return episodes, self._through_cameras(observation, frames)

    def _advance(
        self, episodes: Episode, action: jax.Array, keys: jax.Array
    ) -> tuple[Episode, Transition]:
        cameras = episodes.cameras
        episodes, transition = super()._advance(episodes, action, keys)
        frame = self._frame(episodes, cameras.look)
        frames = jnp.concatenate([frame, cameras.frames[..., : -frame.shape[-1]]], axis=-1)
        observation = self._through_cameras(transition.observation, frames)
        return (
            dataclasses.replace(episodes, cameras=CameraState(cameras.look, frames)),
            dataclasses.replace(transition, observation=observation, final_observation=observation),
        )

    def _frame(self, episodes: Episode, looks: jax.Array) -> jax.Array:
        pixels, world = self.task.pixels, episodes.world
        for name in world.parameters.keys() - {*LOOKS, *_PLACED_BY_THE_ENGINE}:
            require(
                not name.startswith(_ABOUT_LOOKS),
                f"{type(self.task).__name__}.randomize varies {name}, which cameras would not "
                f"show. They show {', '.join(LOOKS)}, and whatever moves things.",
            )
        own = {name: value for name, value in world.parameters.items() if name in LOOKS}
        vary = jax.vmap(functools.partial(pixels.variation.apply, self.task.model))
        rgb = self._renderer(*vary(looks, world.data, own)).rgb
        if pixels.grey:
            luma = sum(
                np.float32(share) * rgb[..., channel, None] for channel, share in enumerate(_LUMA)
            )
            rgb = jnp.asarray(luma + 0.5).astype(jnp.uint8)
        return jnp.moveaxis(rgb, 1, 3).reshape(len(rgb), *pixels.frame_shape)

    def _through_cameras(self, observation: Observation, frames: jax.Array) -> Observation:
        actor = self._proprioception(observation["actor"])
        return _unchanged(observation) | {"actor": actor, "pixels": frames}

    def _trace_once(self) -> tuple[EnvSpec, int]:
        spec, bytes_per_world = super()._trace_once()
        self._renderer  # noqa: B018 - it refuses an unknown camera or an impossible size
        height, width, channels = self.task.pixels.frame_shape
        shape = (height, width, channels * self.task.pixels.history)
        sizes = _unchanged(spec.observation_sizes) | {"actor": sum(self.actor_terms.values())}
        # A camera's view has no mirror image to be had, so the policy cannot be symmetric.
        spec = dataclasses.replace(spec, observation_sizes=sizes, action_mirror=None)
        spec = dataclasses.replace(spec, image=shape, image_history=self.task.pixels.history)
        # The old frames, the new, and those before and after restarts.
        return spec, bytes_per_world + 4 * math.prod(shape)


def _unchanged(groups: dict[str, Any]) -> dict[str, Any]:
    """Those that are read without the cameras."""
    return {name: groups[name] for name in ("critic", *TEACHER_GROUPS.values()) if name in groups}
