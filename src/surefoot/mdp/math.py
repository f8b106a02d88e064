"""Arithmetic that tasks share."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def uniform(key: jax.Array, low: ArrayLike, high: ArrayLike) -> jax.Array:
    """One draw for each element of the bounds."""
    shape = jnp.broadcast_shapes(jnp.shape(low), jnp.shape(high))
    return jax.random.uniform(key, shape, minval=low, maxval=high)


def uniforms(key: jax.Array, **bounds: tuple[ArrayLike, ArrayLike]) -> dict[str, jax.Array]:
    """Several named draws from one call to the generator, which is slow to compile and to run."""
    pairs = {name: jnp.broadcast_arrays(low, high) for name, (low, high) in bounds.items()}
    unit = jax.random.uniform(key, (sum(low.size for low, _ in pairs.values()),))
    draws, start = {}, 0
    for name, (low, high) in pairs.items():
        draws[name] = low + (high - low) * unit[start : start + low.size].reshape(low.shape)
        start += low.size
    return draws


def squared_norm(vector: ArrayLike) -> jax.Array:
    return jnp.sum(jnp.square(vector))


def closeness(error: ArrayLike, width: float) -> jax.Array:
    """1 with no error, falling to 1/e where its norm is `width`."""
    return jnp.exp(-squared_norm(error) / width**2)


def to_local(quat: jax.Array, vector: ArrayLike) -> jax.Array:
    """A world vector, in the frame of a body with this orientation."""
    vector = jnp.asarray(vector)
    twice_cross = 2 * jnp.cross(vector, quat[1:])
    return vector + quat[0] * twice_cross + jnp.cross(twice_cross, quat[1:])


def to_world(quat: jax.Array, vector: ArrayLike) -> jax.Array:
    return to_local(quat * jnp.array([1, -1, -1, -1]), vector)


def heading_of(quat: jax.Array) -> jax.Array:
    """The direction of a body's x axis in the level plane, as a unit vector (x, y)."""
    w, x, y, z = quat
    ahead = jnp.stack([1 - 2 * (y**2 + z**2), 2 * (w * z + x * y)])
    return ahead / jnp.maximum(jnp.linalg.norm(ahead), 1e-6)


def turned(points: ArrayLike, heading: jax.Array) -> jax.Array:
    """Points of (..., 2), turned about the origin until their x axis lies along this heading."""
    x, y = jnp.moveaxis(jnp.asarray(points), -1, 0)
    return jnp.stack([heading[0] * x - heading[1] * y, heading[1] * x + heading[0] * y], axis=-1)


def floored(terms: dict[str, jax.Array]) -> dict[str, jax.Array]:
    """Add a term that keeps the sum from being negative, so that failing early never pays."""
    return terms | {"floor": jnp.maximum(0, -sum(terms.values()))}


def flatten_terms(terms: dict[str, jax.Array]) -> jax.Array:
    """Named terms end to end, in the order in which they were written."""
    return jnp.concatenate([jnp.ravel(term).astype(jnp.float32) for term in terms.values()])
