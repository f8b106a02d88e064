"""Curricula: state that changes as training goes on, for all worlds together or for each."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from surefoot.mdp.world import World

# The level gains this much while every world lasts one episode.
_LEVEL_PER_ROUND = 0.25


class StepStatistics(NamedTuple):
    """A summary of one control step of all worlds, which a `Curriculum`'s `update` gets."""

    worlds: int
    """The number of worlds, which is how many steps this control step adds to the run's count."""
    lasted: jax.Array
    """The share of worlds that succeeded, or came to the end of a whole episode."""
    failed: jax.Array
    """The share of worlds whose episode ended in failure."""
    endings: dict[str, jax.Array]
    """The share of worlds whose episode ended by each cause."""
    reward_terms: dict[str, jax.Array]
    """The mean of each reward term over the worlds."""
    measures: dict[str, jax.Array]
    """The mean of each of the task's measures over the worlds."""


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Curriculum:
    """A state that all worlds share and that changes during training, such as a difficulty.

    An episode finds the state with which it began in `world.curriculum[NAME]`.

    Args:
        start: The state when training begins: a number, or a pytree of floats.
        final: The state for evaluations, videos and play, which keeps scores comparable.
        update: A function `update(state, statistics)` that returns the next state after each step.
    """

    start: Any = 0.0
    final: Any = 1.0
    update: Callable[[Any, StepStatistics], Any]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class WorldCurriculum:
    """A curriculum in which each world has its own state, updated between its episodes.

    Args:
        start: Each world's state when training begins.
        final: The state for evaluations, videos and play.
        update: A function `update(state, world)` that returns the next episode's state, given the
            last world of an episode. On the mjx and warp engines, that world may be from up to one
            update before the episode's end.
    """

    start: Any = 0.0
    final: Any = 1.0
    update: Callable[[Any, World], Any]


def survival(lasting_per_failure: float = 2.0) -> Curriculum:
    """Return a curriculum whose level, from 0 to 1, rises while few episodes fail.

    Declared as "level", it is `world.level`, which scales the toolkit's noise and randomization.

    Args:
        lasting_per_failure: The level rises while more than this many episodes last for each
            episode that fails, and falls otherwise.
    """

    def update(level: jax.Array, step: StepStatistics) -> jax.Array:
        balance = step.lasted - lasting_per_failure * step.failed
        return jnp.clip(level + _LEVEL_PER_ROUND * balance, 0, 1)

    return Curriculum(update=update)


def ramp(steps: float) -> Curriculum:
    """Return a curriculum that rises linearly from 0 to 1 over `steps` training steps."""
    return Curriculum(update=lambda share, step: jnp.minimum(share + step.worlds / steps, 1))
