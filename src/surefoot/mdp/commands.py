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
    """The lowest and highest velocity command on each axis. None means the robot's own limits."""

    forward: tuple[float, float] | None = None
    """The range of the forward speed, in m/s."""
    sideways: tuple[float, float] | None = None
    """The range of the sideways speed, in m/s, positive to the left."""
    yaw: tuple[float, float] | None = None
    """The range of the turning rate, in rad/s, positive to the left."""

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            require(
                given is None or given[0] <= given[1],
                f"task.commands.{name} must be a low and then a high value, not {given}.",
            )

    def resolved(self, limits: tuple[float, float, float]) -> np.ndarray:
        """Return the lows and the highs as (2, 3), with `(-limit, limit)` for any unset axis."""
        axes = zip((self.forward, self.sideways, self.yaw), limits, strict=True)
        return np.array([given or (-limit, limit) for given, limit in axes], float).T


def tour_command(seconds: jax.Array, ranges: np.ndarray) -> jax.Array:
    """Return the velocity command at one moment of a fixed tour, for videos.

    The tour repeats six parts of 2 s: ahead, a right bend, sideways, a spin, backwards and a rest.

    Args:
        seconds: The time since the tour began.
        ranges: The lowest and highest commands, as from `CommandRanges.resolved`.
    """
    commands = np.clip(np.multiply(_TOUR, np.abs(ranges).max(0)), *ranges) * np.not_equal(_TOUR, 0)
    leg = (seconds // _SECONDS_PER_LEG).astype(jnp.int32) % len(_TOUR)
    return jnp.asarray(commands, jnp.float32)[leg]


def command_towards(goal: jax.Array, pose: jax.Array, speed: jax.Array) -> jax.Array:
    """Return a velocity command (forward, sideways, yaw) that steers the base to a goal.

    Args:
        goal: The goal's (x, y), in the world's frame.
        pose: The base's position and quaternion, as 7 numbers.
        speed: The forward speed to command, in m/s.
    """
    ahead, left = turned(goal - pose[:2], heading_of(pose[3:7]) * jnp.array([1, -1]))
    return jnp.stack([speed, 0, _STEERING_GAIN * jnp.arctan2(left, ahead)])


def command_arrows(command: jax.Array, pose: jax.Array, height: float) -> jax.Array:
    """Return line segments that show a velocity command, for `Task.draw_markers`.

    A straight arrow above the base shows the linear velocity, and a curved arrow shows the turn.

    Args:
        command: The forward speed, the sideways speed and the turning rate.
        pose: The base's position and quaternion, as 7 numbers.
        height: The robot's standing height in m, which scales the arrows.
    """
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
