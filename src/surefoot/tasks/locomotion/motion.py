"""The robot's true motion and the ground around it, which only rewards and the critic may see."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from surefoot.mdp import Body, World, heading_of, to_local, turned

# Along each foot's way, in strides. The first three are where the foot is, and just ahead.
_ON_THE_WAY = np.array([0, 0.25, 0.5, 0.75, 1, -0.25, -0.5], np.float32)
_SHORTEST_LOOK = 0.15
_RING = np.array([(np.cos(a), np.sin(a)) for a in np.arange(12) * np.pi / 6], np.float32)


class Motion(NamedTuple):
    """The base's vectors are in its own frame, and heights are above the ground at the feet."""

    height: jax.Array
    velocity: jax.Array
    gyro: jax.Array
    gravity: jax.Array
    joint_pos: jax.Array
    joint_vel: jax.Array
    power: jax.Array
    sole_heights: jax.Array
    stance_width: jax.Array
    """The sideways distance between the first two feet."""
    foot_velocities: jax.Array

    @classmethod
    def of(cls, world: World, body: Body, ground: jax.Array, control_dt: float) -> Self:
        """`ground` is the ground's height under each foot."""
        feet = world.site_xpos[body.foot_sites]
        # An episode's first step has no earlier place of the feet to compare with.
        travel = jnp.where(world.step > 1, feet - world.memory["feet"], 0)
        return cls(
            height=body.position(world)[2] - ground.mean(),
            velocity=body.velocity(world),
            gyro=body.gyro(world),
            gravity=body.gravity(world),
            joint_pos=body.joint_pos(world),
            joint_vel=body.joint_vel(world),
            power=body.power(world),
            sole_heights=feet[:, 2] - body.foot_radii - ground,
            stance_width=jnp.abs(to_local(body.orientation(world), feet[0] - feet[1])[1]),
            foot_velocities=travel / control_dt,
        )


class Relief(NamedTuple):
    """The shape of the ground around a robot on terrain."""

    slope: jax.Array
    """The rise in each metre ahead and to the left, along which the trunk should lie."""
    step_ahead: jax.Array
    """For each foot, how much higher the ground is just ahead than under the foot."""
    step_nearby: jax.Array
    """Likewise, anywhere within a stride."""

    @classmethod
    def of(
        cls, world: World, body: Body, ground: Callable[[jax.Array], jax.Array], stride: jax.Array
    ) -> Self:
        """`stride` is the base's commanded travel in one step of a foot, ahead and to the left."""
        heading, length = heading_of(body.orientation(world)), jnp.linalg.norm(stride)

        def heights(origins: jax.Array, offsets: ArrayLike) -> jax.Array:
            return ground(
                origins[..., None, :] + jnp.pad(turned(offsets, heading), ((0, 0), (0, 1)))
            )

        look = stride * (1 + _SHORTEST_LOOK / jnp.maximum(length, 1e-3))
        way = heights(world.site_xpos[body.foot_sites], _ON_THE_WAY[:, None] * look)
        way -= way[:, :1]
        slope = jnp.zeros(2)  # a biped stays upright
        if len(body.foot_sites) > 2:
            radius = float(np.linalg.norm(body.footprint, axis=1).max()) + _SHORTEST_LOOK
            slope = (
                2
                * (heights(body.position(world), radius * _RING)[:, None] * _RING).mean(0)
                / radius
            )
        return cls(slope, way[:, :3].max(1), way.max(1))
