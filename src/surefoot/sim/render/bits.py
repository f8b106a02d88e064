"""Loops over the set bits of many masks, in pieces of a fixed size, as compiled code must."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from surefoot.sim.render.rays import take

T = TypeVar("T")


class Bits(NamedTuple):
    owner: jax.Array
    """Which mask each is in."""
    place: jax.Array
    is_real: jax.Array
    """False for those that only fill up the last piece."""


class Round(NamedTuple):
    """Some pieces that follow each other."""

    pieces: jax.Array
    piece: Callable[[jax.Array], Bits]


def for_each_round(
    masks: jax.Array, size: int, pieces: int, visit: Callable[[Round, T], T], carry: T
) -> T:
    """A round has up to so many pieces, of `size` bits each."""
    ends, room = jnp.cumsum(jax.lax.population_count(masks).astype(jnp.int32)), size * pieces

    def one_round(index: jax.Array, carry: T) -> T:
        start = index * room
        # Counting the masks that end at each bit is several times as fast as `searchsorted`.
        ending = jnp.zeros(room + 1, jnp.int32).at[jnp.clip(ends - start, 0, room)].add(1)
        owners = jnp.minimum(jnp.cumsum(ending[:room]), len(masks) - 1)

        def piece(index: jax.Array) -> Bits:
            owner = jax.lax.dynamic_slice(owners, [index * size], [size])
            later = take(ends, owner) - (start + index * size + jnp.arange(size))
            place = _place_from_the_top(take(masks, owner), jnp.maximum(later, 1))
            return Bits(owner, place, later > 0)

        return visit(Round(jnp.minimum(-((start - ends[-1]) // size), pieces), piece), carry)

    return jax.lax.fori_loop(0, -(-ends[-1] // room), one_round, carry)


def for_each_piece(
    masks: jax.Array, size: int, pieces: int, visit: Callable[[Bits, T], T], carry: T
) -> T:
    def one_round(own: Round, carry: T) -> T:
        return jax.lax.fori_loop(
            0, own.pieces, lambda i, so_far: visit(own.piece(i), so_far), carry
        )

    return for_each_round(masks, size, pieces, one_round, carry)


def _place_from_the_top(mask: jax.Array, count: Any) -> jax.Array:
    """The place of the set bit that is the `count`th from the highest."""
    place = jnp.zeros_like(mask)
    for stride in (16, 8, 4, 2, 1):
        is_higher = jax.lax.population_count(mask >> (place + stride)) >= jnp.uint32(count)
        place = jnp.where(is_higher, place + stride, place)
    return place.astype(jnp.int32)
