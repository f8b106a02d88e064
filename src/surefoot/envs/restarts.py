"""New episodes for the worlds that need one."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

T = TypeVar("T")

# Few worlds end on any one step, so they are restarted in groups of this share of the batch.
_SHARE = 32


def restarted(
    current: T, wanted: jax.Array, key: jax.Array, start: Callable[[jax.Array, jax.Array], T]
) -> T:
    """`start` takes a key and a group's mask, and gives as many new rows as that has."""
    worlds = len(wanted)

    def restart_group(carry: tuple[T, jax.Array, jax.Array]) -> Any:
        current, waiting, key = carry
        key, start_key = jax.random.split(key)
        # Places beyond the last world pad the group, and `mode="drop"` discards them.
        (places,) = jnp.nonzero(waiting, size=max(1, worlds // _SHARE), fill_value=worlds)
        fresh = start(start_key, places < worlds)
        current = jax.tree.map(lambda a, b: a.at[places].set(b, mode="drop"), current, fresh)
        return current, waiting.at[places].set(False, mode="drop"), key

    return jax.lax.while_loop(lambda c: c[1].any(), restart_group, (current, wanted, key))[0]


def staggered(key: jax.Array, worlds: int, time_limit: int) -> jax.Array:
    """Time limits for first episodes, which spread the later restarts evenly."""
    return jax.random.randint(key, (worlds,), 0, time_limit) + 1
