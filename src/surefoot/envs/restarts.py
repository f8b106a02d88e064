"""New episodes for the worlds that need one."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from surefoot.envs.env import Env, EnvState, Step, Transition

T = TypeVar("T")
# From a key and some worlds' places, to their next episodes and those episodes' first observations.
# A place beyond the last world only pads the group.
Start = Callable[[jax.Array, jax.Array], Any]

# Few worlds end on any one step, so they are restarted in groups of this share of the batch.
_SHARE = 32
# In a shorter rollout, a spare episode for every world would be too large a part of the work.
_FEWEST_STEPS_FOR_SPARES = 8


def restarted(current: T, wanted: jax.Array, key: jax.Array, start: Start) -> T:
    """The episodes and observations, with new ones in the rows that are wanted."""
    worlds = len(wanted)

    def restart_group(carry: tuple[T, jax.Array, jax.Array]) -> Any:
        current, waiting, key = carry
        key, start_key = jax.random.split(key)
        (places,) = jnp.nonzero(waiting, size=max(1, worlds // _SHARE), fill_value=worlds)
        fresh = start(start_key, places)
        current = jax.tree.map(lambda a, b: a.at[places].set(b, mode="drop"), current, fresh)
        return current, waiting.at[places].set(False, mode="drop"), key

    return jax.lax.while_loop(lambda c: c[1].any(), restart_group, (current, wanted, key))[0]


def with_spares(env: Env, state: EnvState, steps: int, start: Start) -> tuple[EnvState, Step]:
    """Draw each world's next episode now, so that restarts in the coming steps are mere copies.

    On a GPU, restarting in groups would cost a second pass of the physics on nearly every step, in
    a loop whose end the host must wait for. A world that ends twice in these steps starts its
    spare episode twice.
    """
    if steps < _FEWEST_STEPS_FOR_SPARES:
        return state, env.step
    key, start_key = jax.random.split(state.key)
    spares = start(start_key, jnp.arange(env.worlds))

    def step(state: EnvState, action: jax.Array) -> tuple[EnvState, Transition]:
        state, transition = env.step(state, action, restart=False)
        episodes, observation = jax.tree.map(
            lambda spare, old: jax.vmap(jnp.where)(transition.done, spare, old),
            spares,
            (state.episodes, transition.observation),
        )
        state = dataclasses.replace(state, episodes=episodes)
        return state, dataclasses.replace(transition, observation=observation)

    return dataclasses.replace(state, key=key), step


def staggered(key: jax.Array, worlds: int, time_limit: int) -> jax.Array:
    """Time limits for first episodes, which spread the later restarts evenly."""
    return jax.random.randint(key, (worlds,), 0, time_limit) + 1
