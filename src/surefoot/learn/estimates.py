"""The formulas of PPO that hold no state."""

from typing import Any

import jax
import jax.numpy as jnp

from surefoot.envs.env import Transition

# Beyond this, a change is a reaction or a restart rather than jitter, and costs no more.
_LARGE_JERK = 0.25


def advantages(
    transition: Transition,
    values: jax.Array,
    final_values: jax.Array,
    discount: jax.Array,
    gae_lambda: jax.Array,
) -> jax.Array:
    """Generalized advantage estimates for arrays of shape (horizon, worlds).

    A time-out bootstraps from the value of its true last observation, and a failure from nothing.
    A step that diverged has no advantage, so the step before it rests on the critic alone.
    """
    future = jnp.where(transition.terminated, 0, final_values)
    errors = jnp.where(transition.diverged, 0, transition.reward + discount * future - values)

    def accumulate(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> Any:
        error, done = step
        advantage = error + discount * gae_lambda * jnp.where(done, 0, later)
        return advantage, advantage

    start = jnp.zeros_like(values[0])
    return jax.lax.scan(accumulate, start, (errors, transition.done), reverse=True)[1]


def log_probability(action: jax.Array, mean: jax.Array, log_std: jax.Array) -> jax.Array:
    """Of a diagonal Gaussian, up to a constant."""
    return -0.5 * jnp.square((action - mean) * jnp.exp(-log_std)).sum(-1) - log_std.sum()


def kl_divergence(
    old_mean: jax.Array, old_log_std: jax.Array, mean: jax.Array, log_std: jax.Array
) -> jax.Array:
    spread = (jnp.exp(2 * old_log_std) + jnp.square(old_mean - mean)) * jnp.exp(-2 * log_std)
    return (log_std - old_log_std + (spread - 1) / 2).sum(-1)


def roughness(actions: jax.Array) -> jax.Array:
    """Of (horizon, worlds, actions).

    A reward for smoothness would mostly measure the exploration noise, which this leaves out.
    """
    jerks = jnp.abs(jnp.diff(actions, n=2, axis=0))
    return _LARGE_JERK * jnp.tanh(jerks / _LARGE_JERK).sum(-1).mean()
