"""Rays and what they hit, with one array for each component.

XLA vectorizes along an array's last axis, so that axis must be the pixels, never x, y and z.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")

_NORMAL_BITS = 10


class Vector(eqx.Module):
    """Directions, points or colours. Components broadcast against each other."""

    x: Any
    y: Any
    z: Any

    @classmethod
    def of(cls, array: Any) -> Self:
        return cls(array[..., 0], array[..., 1], array[..., 2])

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: "Vector") -> "Vector":
        return Vector(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, other: Any) -> "Vector":
        other = other if isinstance(other, Vector) else Vector(other, other, other)
        return Vector(self.x * other.x, self.y * other.y, self.z * other.z)

    def dot(self, other: "Vector") -> jax.Array:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def cross(self, other: "Vector") -> "Vector":
        (a, b, c), (x, y, z) = self.parts(), other.parts()
        return Vector(b * z - c * y, c * x - a * z, a * y - b * x)

    def unit(self) -> "Vector":
        return self * jax.lax.rsqrt(self.dot(self) + 1e-30)

    def times(self, matrix: jax.Array) -> "Vector":
        """`self @ matrix`: for one of MuJoCo's `xmat`, from the world's frame into the body's.

        Any further axes of the matrix go with the vectors' own.
        """
        return Vector(*(self.dot(Vector(*matrix[:, column])) for column in range(3)))

    def parts(self) -> tuple[Any, Any, Any]:
        return self.x, self.y, self.z


class Rays(NamedTuple):
    """Rays whose distances are measured in lengths of `direction`."""

    origin: Vector
    direction: Vector

    def at(self, distance: jax.Array) -> Vector:
        return self.origin + self.direction * distance

    def in_frame(self, position: jax.Array, matrix: jax.Array) -> "Rays":
        return Rays((self.origin - Vector.of(position)).times(matrix), self.direction.times(matrix))


class Hit(NamedTuple):
    """For each ray, the surface that it meets. The distance is infinite where there is none."""

    distance: jax.Array
    geom: Any
    normal: Vector
    colour: Vector
    specular: Any


def nearer(a: Hit, b: Hit) -> Hit:
    return choose(b.distance < a.distance, b, a)


def choose(condition: jax.Array, a: T, b: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), a, b)


def intersect_box(rays: Rays, low: Vector, high: Vector) -> tuple[Vector, jax.Array]:
    """Where rays enter each of a box's three slabs, and where they leave the box."""
    entries, exits = [], []
    for start, step, a, b in zip(*map(Vector.parts, (*rays, low, high)), strict=True):
        rate = 1 / jnp.where(step == 0, 1e-20, step)
        entries.append(jnp.minimum((a - start) * rate, (b - start) * rate))
        exits.append(jnp.maximum((a - start) * rate, (b - start) * rate))
    return Vector(*entries), jnp.minimum(jnp.minimum(exits[0], exits[1]), exits[2])


def max_component(entries: Vector) -> jax.Array:
    return jnp.maximum(jnp.maximum(entries.x, entries.y), entries.z)


def pack(channels: Sequence[Any], bits: int = 8) -> jax.Array:
    """Pack values from 0 to 1 into one int32, since XLA makes a pass for each output array."""
    words = (
        (jnp.clip(channel, 0, 1) * (2**bits - 1) + 0.5).astype(jnp.int32) << bits * place
        for place, channel in enumerate(channels)
    )
    return sum(words, jnp.int32(0))


def unpack(word: jax.Array, bits: int = 8) -> list[jax.Array]:
    top = 2**bits - 1
    return [((word >> bits * place) & top) * np.float32(1 / top) for place in range(32 // bits)]


def pack_normal(normal: Vector) -> jax.Array:
    return pack([(part + 1) * 0.5 for part in normal.parts()], _NORMAL_BITS)


def unpack_normal(word: jax.Array) -> Vector:
    return Vector(*(2 * part - 1 for part in unpack(word, _NORMAL_BITS)))


def take(table: Any, rows: Any) -> jax.Array:
    """`table[rows]`, without the checks of bounds that would take as long as the gathering."""
    return jnp.asarray(table).at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
