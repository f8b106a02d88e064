"""How far a robot is from its clip, and what that earns."""

import dataclasses
import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from surefoot import mdp
from surefoot.mdp import Terms, World

# Without this, sliding a foot to its next place would earn nearly as much as a step.
_HEIGHT_COUNTS = np.array([1.0, 1.0, 2.0])
# The base swings about the centre of mass, so its speed overstates where the robot is going.
_CAPTURE_SHARE = 0.7


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrackWeights:
    """Each term's weight. Penalties are negative."""

    alive: float = 1.0
    """Not having fallen."""
    links: float = 5.0
    """Having each link where the clip has it, as seen from the base."""
    joints: float = 1.0
    """Having the clip's joint angles."""
    feet: float = 3.0
    """Having each foot at the clip's place and height."""
    tilt: float = 1.0
    """Leaning as the clip does."""
    heading: float = 2.0
    """Facing as the clip does."""
    velocity: float = 1.0
    """Moving the base as the clip does."""
    balance: float = 3.0
    """Having the clip's capture point, as seen from the feet that stand."""
    path: float = 1.5
    """Having travelled as the clip did, over the last few seconds."""
    slip: float = -3.0
    """Feet moving along the floor, in m/s."""
    power: float = -0.6
    """Mechanical power, in W for each N of the robot's weight."""
    action_rate: float = -0.3
    """Changes of the corrections to the clip's angles."""


class Errors(NamedTuple):
    """The robot's values less the clip's, in m and rad."""

    links: jax.Array
    joints: jax.Array
    feet: jax.Array
    gravity: jax.Array
    heading: jax.Array
    velocity: jax.Array
    """Each in the frame of its own heading."""
    lean: jax.Array
    """The base's level place, from the feet that stand in the clip."""
    height: jax.Array
    drift: jax.Array
    """From the clip's path, which is shifted by `memory["shift"]`, in the heading's frame."""

    @classmethod
    def of(cls, world: World, body: mdp.Body, frame: mdp.Frame) -> Self:
        heading = mdp.heading_of(body.orientation(world))
        flip = np.array([1, -1])
        back, base = heading * flip, world.xpos[body.base]

        def from_the_base(places: jax.Array, floor: jax.Array | float) -> jax.Array:
            level = mdp.turned(places[:, :2] - base[:2], back)
            return jnp.concatenate([level, places[:, 2:] - floor], axis=1)

        links = world.xpos[np.flatnonzero(world.model.body_rootid == body.base)]
        offset = body.position(world) - frame.qpos[:3]
        feet = from_the_base(world.site_xpos[body.foot_sites], 0.0) - frame.feet
        level = mdp.turned(world.qvel[:2], back) - mdp.turned(frame.qvel[:2], frame.heading * flip)
        return cls(
            links=from_the_base(links, base[2]) - frame.links,
            joints=body.joint_pos(world) - frame.qpos[body.qpos_index],
            feet=feet,
            gravity=body.gravity(world) - frame.gravity,
            heading=-jnp.arctan2(*mdp.turned(frame.heading, back)[::-1]),
            velocity=jnp.append(level, world.qvel[2] - frame.qvel[2]),
            lean=-jnp.average(feet[:, :2], axis=0, weights=frame.stance + 1e-3),
            height=offset[2],
            drift=mdp.turned(offset[:2] - world.memory["shift"], back),
        )

    @property
    def mean_link(self) -> jax.Array:
        """The base has none by definition, and is left out."""
        return jnp.linalg.norm(self.links[1:], axis=1).mean()


def tracking_terms(errors: Errors, height: float) -> Terms:
    """Unweighted, and each from 0 to 1. Lengths count against the robot's standing height."""

    def near(distance: jax.Array, width: float) -> jax.Array:
        """Unlike a bell, this still has a slope where the error is small."""
        return jnp.exp(-distance / width)

    feet = jnp.linalg.norm(errors.feet * _HEIGHT_COUNTS, axis=1)
    capture_point = errors.lean + errors.velocity[:2] * _CAPTURE_SHARE * math.sqrt(height / 9.81)
    return {
        "alive": jnp.ones(()),
        "links": near(errors.mean_link, 0.07 * height),
        "joints": near(jnp.abs(errors.joints).mean(), 0.2),
        "feet": (near(feet, 0.1 * height) + near(feet, 0.4 * height)).mean() / 2,
        "tilt": near(jnp.linalg.norm(errors.gravity), 0.2),
        "heading": near(jnp.abs(errors.heading), 0.3),
        "velocity": near(jnp.linalg.norm(errors.velocity), 0.6 * height),
        "balance": near(jnp.linalg.norm(capture_point), 0.13 * height),
        "path": near(jnp.linalg.norm(errors.drift), 0.3 * height),
    }
