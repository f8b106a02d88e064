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
    """One control step of all worlds. Apart from `worlds`, each value is a mean over them."""

    worlds: int
    """How many steps this adds to the run's count."""
    lasted: jax.Array
    """The share that succeeded, or came to the end of a whole episode."""
    failed: jax.Array
    endings: dict[str, jax.Array]
    reward_terms: dict[str, jax.Array]
    measures: dict[str, jax.Array]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Curriculum:
    """An episode finds the state with which it began in `world.curriculum[NAME]`.

    Args:
        start: The state when training begins: a number, or a pytree of floats.
        final: The state for evaluations, videos and play, which keeps scores comparable.
        update: Gives the next state after each step.
    """

    start: Any = 0.0
    final: Any = 1.0
    update: Callable[[Any, StepStatistics], Any]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class WorldCurriculum:
    """Like `Curriculum`, but each world has its own state, which it hands on to its next episode.

    Args:
        update: Gives the next episode's state, from this one's and its last world. On a GPU, that
            world may be from up to one update before the episode's end.
    """

    start: Any = 0.0
    final: Any = 1.0
    update: Callable[[Any, World], Any]


def survival(lasting_per_failure: float = 2.0) -> Curriculum:
    """A curriculum that rises while more episodes than this last for each that fails.

    Declared as "level", it is `world.level`, which scales the toolkit's noise and randomization.
    """

    def update(level: jax.Array, step: StepStatistics) -> jax.Array:
        balance = step.lasted - lasting_per_failure * step.failed
        return jnp.clip(level + _LEVEL_PER_ROUND * balance, 0, 1)

    return Curriculum(update=update)


def ramp(steps: float) -> Curriculum:
    """A curriculum that rises evenly from 0 to 1 over so many training steps."""
    return Curriculum(update=lambda share, step: jnp.minimum(share + step.worlds / steps, 1))
