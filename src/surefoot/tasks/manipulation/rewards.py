"""What each stage of a pick costs until it is done."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp

from surefoot import mdp
from surefoot.mdp import Terms


@dataclasses.dataclass(frozen=True, kw_only=True)
class PickWeights:
    """Each term's weight. All but the last are costs from 0 to about 1, so success pays."""

    reach: float = -2.0
    """The hand's distance from the box, by a way that comes from above."""
    align: float = -0.3
    """Fingers that are not square to the box."""
    grip: float = -0.6
    """Fingers that are open around the box, or closed away from it."""
    lift: float = -1.5
    """Not holding the box clear of the floor."""
    bring: float = -3.0
    """Not holding the box at the goal."""
    topple: float = -0.3
    """A box that does not stand upright."""
    press: float = -0.5
    """A hand that is kept from where it was sent."""
    action_rate: float = -0.05
    """Changes of the hand's velocity."""
    progress: float = 1.0
    """Any decrease in the other costs is paid at once, as if it lasted so many seconds."""


class PickState(NamedTuple):
    """Places are in the world's frame."""

    hand: jax.Array
    lag: jax.Array
    """From the hand to where it was sent."""
    closure: jax.Array
    """How far the gripper was told to close, from 0 to 1."""
    box: jax.Array
    resting_height: jax.Array
    squareness: jax.Array
    """1 with the fingers square to the box, and -1 with them across its corners."""
    uprightness: jax.Array
    goal: jax.Array


def stage_costs(state: PickState, side: float, reach: float) -> Terms:
    """Unweighted. Lengths count against the box's `side`, and the arm's `reach`."""

    def far(distance: jax.Array) -> jax.Array:
        """One slope for the whole way, and a steeper one for its end."""
        return 0.7 * jnp.minimum(distance / reach, 1) + 0.3 * jnp.tanh(distance / side)

    # A hand that came straight at the box would knock it over.
    offset, height = state.box - state.hand, state.box[2]
    aside = jnp.linalg.norm(offset[:2])
    above = jnp.clip(3 * aside - side, 0, 1.5 * side)
    around = mdp.closeness(offset, 0.6 * side)
    holds = around * state.closure
    has_it, rest = jnp.minimum(2 * holds, 1), state.resting_height
    risen = (height - rest) / jnp.clip(state.goal[2] - rest, 0.1 * side, side)
    return {
        "reach": far(aside + jnp.abs(offset[2] + above)),
        "align": (1 - state.squareness) / 2,
        "grip": 1 - holds + 0.1 * (1 - around) * state.closure,
        "lift": 1 - has_it * jnp.clip(risen, 0, 1),
        "bring": 1 - has_it * (1 - far(jnp.linalg.norm(state.box - state.goal))),
        "topple": 1 - state.uprightness,
        "press": jnp.clip(-state.lag[2] / side - 0.5, 0, 2) * (height < 1.5 * side),
    }
