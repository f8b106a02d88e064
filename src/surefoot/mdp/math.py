"""Arithmetic that tasks share."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def uniform(key: jax.Array, low: ArrayLike, high: ArrayLike) -> jax.Array:
    """Draw uniformly from `low` to `high`, once for each element of the broadcast bounds."""
    shape = jnp.broadcast_shapes(jnp.shape(low), jnp.shape(high))
    return jax.random.uniform(key, shape, minval=low, maxval=high)


def uniforms(key: jax.Array, **bounds: tuple[ArrayLike, ArrayLike]) -> dict[str, jax.Array]:
    """Make several named uniform draws with one call to the random generator.

    Each call to the generator is slow to compile and to run, so one call is faster than several.

    Args:
        key: A JAX random key.
        **bounds: The `(low, high)` of each draw, as numbers or arrays.

    Returns:
        The draws, under the names of their bounds.
    """
    pairs = {name: jnp.broadcast_arrays(low, high) for name, (low, high) in bounds.items()}
    unit = jax.random.uniform(key, (sum(low.size for low, _ in pairs.values()),))
    draws, start = {}, 0
    for name, (low, high) in pairs.items():
        draws[name] = low + (high - low) * unit[start : start + low.size].reshape(low.shape)
        start += low.size
    return draws


def squared_norm(vector: ArrayLike) -> jax.Array:
    """Return the sum of the squares of all elements."""
    return jnp.sum(jnp.square(vector))


def closeness(error: ArrayLike, width: float) -> jax.Array:
    """Return the Gaussian reward `exp(-squared_norm(error) / width**2)`.

    The reward is 1 with no error, and 1/e where the norm of the error is `width`.
    """
    return jnp.exp(-squared_norm(error) / width**2)


def to_local(quat: jax.Array, vector: ArrayLike) -> jax.Array:
    """Rotate a world vector into the frame of a body whose orientation is `quat` (w x y z)."""
    vector = jnp.asarray(vector)
    twice_cross = 2 * jnp.cross(vector, quat[1:])
    return vector + quat[0] * twice_cross + jnp.cross(twice_cross, quat[1:])


def to_world(quat: jax.Array, vector: ArrayLike) -> jax.Array:
    """Rotate a vector from the frame of a body whose orientation is `quat` into the world's."""
    return to_local(quat * jnp.array([1, -1, -1, -1]), vector)


def heading_of(quat: jax.Array) -> jax.Array:
    """Return the direction of a body's x axis in the horizontal plane, as a unit vector (x, y)."""
    w, x, y, z = quat
    ahead = jnp.stack([1 - 2 * (y**2 + z**2), 2 * (w * z + x * y)])
    return ahead / jnp.maximum(jnp.linalg.norm(ahead), 1e-6)


def turned(points: ArrayLike, heading: jax.Array) -> jax.Array:
    """Rotate 2D points about the origin, so that their x axis lies along a heading.

    Args:
        points: An array of shape (..., 2).
        heading: A unit vector (x, y), as from `heading_of`.
    """
    x, y = jnp.moveaxis(jnp.asarray(points), -1, 0)
    return jnp.stack([heading[0] * x - heading[1] * y, heading[1] * x + heading[0] * y], axis=-1)


def floored(terms: dict[str, jax.Array]) -> dict[str, jax.Array]:
    """Return reward terms with an added term, "floor", that keeps their sum from being negative.

    With a reward that is never negative, failing early never pays.
    """
    return terms | {"floor": jnp.maximum(0, -sum(terms.values()))}


def flatten_terms(terms: dict[str, jax.Array]) -> jax.Array:
    """Concatenate named terms into one float32 vector, in the order of the dict."""
    return jnp.concatenate([jnp.ravel(term).astype(jnp.float32) for term in terms.values()])
