"""Things that happen to a world now and then, for a task's `update` to call."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from surefoot.mdp.math import uniforms
from surefoot.mdp.world import World


def sometimes(
    world: World, key: jax.Array, chance: ArrayLike, event: Callable[[World, jax.Array], World]
) -> World:
    """Return the world after a random event, or unchanged if the event does not happen.

    Args:
        world: The world before the event.
        key: A JAX random key.
        chance: The probability of the event in this call. For a mean interval in seconds, give the
            task's `control_dt` divided by that interval.
        event: A function `event(world, key)` that returns the changed world.
    """
    chance_key, event_key = jax.random.split(key)
    happens = jax.random.uniform(chance_key) < chance
    return jax.tree.map(
        lambda new, old: old if new is old else jnp.where(happens, new, old),
        event(world, event_key),
        world,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Push:
    """A random push: a sudden change of a free body's horizontal velocity, in any direction.

    Call the push as `push(world, key)` in the task's `update`, which returns the new world.

    Args:
        speed: The largest change, in m/s.
        seconds: The mean time between pushes.
        control_dt: The task's time between control steps, in s.
        dof: The first degree of freedom of the body's free joint.
    """

    speed: ArrayLike
    seconds: float
    control_dt: float
    dof: int = 0

    def __call__(self, world: World, key: jax.Array) -> World:
        return self.apply(world, uniforms(key, **self.bounds()))

    def bounds(self) -> dict[str, Any]:
        """Return the bounds of the draws that `apply` needs, to merge into one `uniforms` call."""
        return {
            "push_wait": (0, self.seconds),
            "push_speed": (0, self.speed),
            "push_heading": (0, 2 * np.pi),
        }

    def apply(self, world: World, draws: dict[str, jax.Array]) -> World:
        """Return the world, pushed if the draws from `bounds` call for a push in this step."""
        heading = jnp.stack([jnp.cos(draws["push_heading"]), jnp.sin(draws["push_heading"])])
        push = jnp.where(draws["push_wait"] < self.control_dt, draws["push_speed"] * heading, 0)
        return world.replace(qvel=world.qvel.at[self.dof : self.dof + 2].add(push))
