"""Velocity commands: their ranges, a fixed tour of them for videos, and arrows that show them."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from surefoot.core.errors import require
from surefoot.mdp.math import heading_of, turned

_ARC_SEGMENTS = 8
_SECONDS_PER_LEG = 2.0
_STEERING_GAIN = 1.5  # rad/s for each rad off course
# Shares of the limits: ahead, a right bend, sideways, a spin, backwards, and a rest.
_TOUR = ((0.8, 0, 0), (0.6, 0, -0.7), (0, 0.8, 0), (0, 0, 0.9), (-0.6, 0, 0), (0, 0, 0))


@dataclasses.dataclass(frozen=True, kw_only=True)
class CommandRanges:
    """The lowest and highest command on each axis. None means the robot's own limits."""

    forward: tuple[float, float] | None = None
    """In m/s."""
    sideways: tuple[float, float] | None = None
    """In m/s, to the left."""
    yaw: tuple[float, float] | None = None
    """In rad/s, to the left."""

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            require(
                given is None or given[0] <= given[1],
                f"task.commands.{name} must be a low and then a high value, not {given}.",
            )

    def resolved(self, limits: tuple[float, float, float]) -> np.ndarray:
        """The lows and the highs, as (2, 3), for a robot with these limits."""
        axes = zip((self.forward, self.sideways, self.yaw), limits, strict=True)
        return np.array([given or (-limit, limit) for given, limit in axes], float).T


def tour_command(seconds: jax.Array, ranges: np.ndarray) -> jax.Array:
    """The command at this time of a tour that stays within the lows and highs of `ranges`."""
    commands = np.clip(np.multiply(_TOUR, np.abs(ranges).max(0)), *ranges) * np.not_equal(_TOUR, 0)
    leg = (seconds // _SECONDS_PER_LEG).astype(jnp.int32) % len(_TOUR)
    return jnp.asarray(commands, jnp.float32)[leg]


def command_towards(goal: jax.Array, pose: jax.Array, speed: jax.Array) -> jax.Array:
    """What a person would command who steers a base with this position and quaternion to a goal."""
    ahead, left = turned(goal - pose[:2], heading_of(pose[3:7]) * jnp.array([1, -1]))
    return jnp.stack([speed, 0, _STEERING_GAIN * jnp.arctan2(left, ahead)])


def command_arrows(command: jax.Array, pose: jax.Array, height: float) -> jax.Array:
    """A straight arrow and a curved one, over a base with this position, quaternion and height."""
    # Points in the horizontal plane, as complex numbers.
    heading = jax.lax.complex(*heading_of(pose[3:7]))
    straight = jnp.stack([0, 1.6 * height * (command[0] + 1j * command[1])])
    curved = 0.7 * height * jnp.exp(1j * command[2] * np.linspace(0, 2, _ARC_SEGMENTS + 1))
    segments = heading * jnp.concatenate([_arrow(line, height / 4) for line in (straight, curved)])
    above = jnp.full(segments.shape, 0.65 * height)
    return pose[:3] + jnp.stack([segments.real, segments.imag, above], axis=-1)


def _arrow(line: jax.Array, longest_barb: float) -> jax.Array:
    steps = jnp.diff(line)
    back = -jnp.sign(steps[-1]) * jnp.minimum(jnp.abs(steps).sum() / 2, longest_barb)
    barbs = line[-1] + back * np.exp([0.5j, -0.5j])
    starts, ends = jnp.append(line[:-1], barbs), jnp.append(line[1:], jnp.stack([line[-1]] * 2))
    return jnp.stack([starts, ends], axis=1)
