"""Sensors. The observation, its mirror image and the exported policy's inputs follow from them."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from surefoot.core.errors import InputError, require
from surefoot.mdp.world import World

Numbers = ArrayLike | Sequence[float]

# The signs that mirror a position or a velocity, and an angular velocity, from left to right.
MIRROR_VECTOR = (1, -1, 1)
"""The signs that mirror a position or a linear velocity, for a `Sensor`'s `mirror`."""
MIRROR_ROTATION = (-1, 1, -1)
"""The signs that mirror an angular velocity, for a `Sensor`'s `mirror`."""


@dataclasses.dataclass(frozen=True, eq=False)
class Sensor:
    """An input of the policy: a value that the real robot measures, or a command that it gets.

    `noise`, `bias` and each of the `limits` take one number, or one for each element of a reading.

    Args:
        shape: The shape of a reading, or its length.
        read: A function from a world to the true value.
        noise: The half-width of the uniform noise on each reading.
        bias: The half-width of a uniform error that is drawn once for each episode.
        offset: Like `bias`, but with one draw for all elements.
        drop_rate: The share of a reading's elements that are lost.
        missing: The value that a lost element reads.
        mirror: What the robot's mirror image would read: a sign for each element, or a function of
            the reading. Without a mirror, the policy is not made symmetric.
        limits: The lowest and highest value that the policy is shown.
    """

    shape: int | tuple[int, ...]
    read: Callable[[World], ArrayLike]
    _: dataclasses.KW_ONLY
    noise: Numbers = 0.0
    bias: Numbers = 0.0
    offset: float = 0.0
    drop_rate: float = 0.0
    missing: float = 0.0
    mirror: Callable[[jax.Array], jax.Array] | Numbers | None = None
    limits: tuple[Numbers, Numbers] | None = None

    def __post_init__(self) -> None:
        require(callable(self.read), "A Sensor takes a shape, and then a function of the world.")
        require(np.prod(self.dimensions) > 0, f"A Sensor's shape cannot be {self.shape}.")
        require(0 <= self.drop_rate < 1, f"A Sensor's drop_rate cannot be {self.drop_rate}.")
        signs = () if callable(self.mirror) or self.mirror is None else (self.mirror,)
        for values in (self.noise, self.bias, *signs, *(self.limits or ())):
            self.spread(values)
        for values in signs:
            require(
                (np.abs(self.spread(values)) == 1).all(),
                f"A Sensor's mirror takes signs, not {values}. To reorder, give a function.",
            )
        if self.limits is not None:
            low, high = map(self.spread, self.limits)
            require(
                (low <= high).all(), f"A Sensor's limits are low and then high, not {self.limits}."
            )

    @property
    def dimensions(self) -> tuple[int, ...]:
        """The shape of a reading, as a tuple."""
        return tuple(np.atleast_1d(self.shape).tolist()) or (1,)

    def spread(self, values: Numbers) -> np.ndarray:
        """Broadcast one or several numbers to the shape of a reading."""
        try:
            return np.broadcast_to(np.asarray(values, float), self.dimensions)
        except ValueError:
            raise InputError(f"{values} does not fit a Sensor of shape {self.shape}.") from None

    def true_value(self, name: str, world: World) -> jax.Array:
        """Return the value without noise. `name` names the sensor in an error message."""
        value = jnp.atleast_1d(jnp.asarray(self.read(world), jnp.float32))
        require(
            value.shape == self.dimensions,
            f"the sensor {name!r} is declared with shape {self.dimensions}, and reads "
            f"{value.shape}.",
        )
        return value

    def clipped(self, value: jax.Array) -> jax.Array:
        """Return a reading clipped to `limits`."""
        if self.limits is None:
            return value
        return jnp.clip(value, *(self.spread(limit).astype(np.float32) for limit in self.limits))

    def mirrored(self, value: jax.Array) -> jax.Array:
        """Return what the robot's mirror image would read. The sensor must have a `mirror`."""
        if callable(self.mirror):
            return self.mirror(value)
        assert self.mirror is not None
        return value * self.spread(self.mirror).astype(np.float32)


class Readings(dict[str, jax.Array]):
    """Sensors' values by name, in alphabetical order, which is how JAX passes dicts in training."""

    def __init__(self, values: Mapping[str, jax.Array]) -> None:
        super().__init__(sorted(values.items()))

    def __missing__(self, name: str) -> jax.Array:
        raise InputError(
            f"there is no sensor {name!r}, only {', '.join(self)}. Add it in `declare_sensors`."
        )
