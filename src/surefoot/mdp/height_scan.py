"""A sensor of the ground's shape around the robot, as an elevation map would give it."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from surefoot.core.errors import require
from surefoot.core.options import require_within
from surefoot.mdp.body import Body
from surefoot.mdp.math import heading_of, turned
from surefoot.mdp.sensors import Sensor
from surefoot.mdp.world import World

# What a point reads when it finds no ground. A NaN, or anything larger, means the same.
_MISSING = 10.0
_MOST_POINTS = 2000
_MARKER_HEIGHT = 0.012

# From a world and points of (..., 3) to the z of the ground at each.
GroundHeight = Callable[[World, jax.Array], jax.Array]


@dataclasses.dataclass(frozen=True, kw_only=True)
class HeightScan:
    """A sensor of the base's height above the ground, on a grid that turns with the heading."""

    seen_by: Literal["nobody", "critic", "actor"] = "nobody"
    """Which network sees the scan. With critic, the policy is blind, but a teacher may see."""
    ahead: float = 0.7
    """How far the grid reaches in front of the base, in m."""
    behind: float = 0.4
    """How far it reaches behind the base, in m."""
    aside: float = 0.2
    """How far it reaches to either side, in m."""
    spacing: float = 0.1
    """The distance between its points, in m."""
    noise: float = 0.025
    """Each point of each reading is off by up to this, in m."""
    offset: float = 0.02
    """All of an episode's points are off by one more draw, of up to this."""
    drop_rate: float = 0.01
    """The share of points that find no ground."""

    def __post_init__(self) -> None:
        require_within(self, "The scan's ", 0, 5, "ahead", "behind", "aside", "noise", "offset")
        require_within(self, "The scan's ", 0.01, 5, "spacing")
        require_within(self, "The scan's ", 0, 0.9, "drop_rate")
        require(
            len(self.points) <= _MOST_POINTS,
            f"The scan has {len(self.points):,} points, and the limit is {_MOST_POINTS:,}. Widen "
            "its spacing.",
        )

    @functools.cached_property
    def points(self) -> np.ndarray:
        """The grid's points, as (x, y) in the frame of the base's heading."""
        ahead, behind, aside = (
            int(reach / self.spacing + 1e-6) for reach in (self.ahead, self.behind, self.aside)
        )
        grid = np.mgrid[-behind : ahead + 1, -aside : aside + 1].reshape(2, -1).T
        return (self.spacing * grid).round(6)

    def sensor(self, body: Body, ground: GroundHeight) -> Sensor:
        """Return the scan as a `Sensor`. Declare it as "height_scan", and show the actor `relief`.

        Args:
            body: The robot that carries the sensor.
            ground: A function from a world and points of (..., 3) to the z of the ground at each.
        """
        columns = len(np.unique(self.points[:, 1]))
        twins = np.arange(len(self.points)).reshape(-1, columns)[:, ::-1].ravel()
        return Sensor(
            len(self.points),
            lambda world: body.position(world)[2] - self._on_the_ground(world, body, ground)[:, 2],
            noise=self.noise,
            offset=self.offset,
            drop_rate=self.drop_rate,
            missing=_MISSING,
            mirror=lambda values: values[twins],
        )

    def relief(self, reading: jax.Array, body: Body) -> jax.Array:
        """Turn a reading into the ground's height above the floor of a standing robot, in m.

        Heights are clipped to [-1, 1], and missing points get the mean of the other points.
        """
        found = jnp.abs(reading) < _MISSING
        heights = jnp.where(found, body.standing_height - reading, 0)
        heights = jnp.clip(heights, -1, 1)
        return jnp.where(found, heights, heights.sum() / jnp.maximum(found.sum(), 1.0))

    def markers(self, world: World, body: Body, ground: GroundHeight) -> jax.Array:
        """Return a dot on the ground at each point of the grid, for `Task.draw_markers`."""
        points = self._on_the_ground(world, body, ground)
        return jnp.stack([points, points.at[:, 2].add(_MARKER_HEIGHT)], axis=1)

    def _on_the_ground(self, world: World, body: Body, ground: GroundHeight) -> jax.Array:
        around = turned(np.float32(self.points), heading_of(body.orientation(world)))
        points = body.position(world) + jnp.pad(around, ((0, 0), (0, 1)))
        return points.at[:, 2].set(ground(world, points))
