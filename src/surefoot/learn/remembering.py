"""Policies with a memory: of the last few observations, or a GRU's."""

import equinox as eqx
import jax
import jax.numpy as jnp

from surefoot.envs.env import Observation
from surefoot.learn.policy import Inputs, StatePolicy


class HistoryPolicy(StatePolicy):
    """Sees its last `length` observations. Those from before the episode read as the mean."""

    length: int = eqx.field(static=True)

    @property
    def memory_size(self) -> int:
        return len(self.groups) * (self.length - 1) * self.normalizer.mean.size

    def advance(
        self, observation: Observation, memory: jax.Array
    ) -> tuple[Inputs, jax.Array, jax.Array]:
        earlier = jnp.split(memory, len(self.groups), axis=-1)
        inputs = tuple(
            jnp.concatenate(pair, axis=-1)
            for pair in zip(self.inputs(observation), earlier, strict=True)
        )
        kept = [stack[..., : earlier[0].shape[-1]] for stack in inputs]
        return inputs, self.outputs(inputs)[0], jnp.concatenate(kept, axis=-1)


class RecurrentPolicy(StatePolicy):
    """With a mirror, the mirrored world has a state of its own."""

    horizon: int = eqx.field(static=True)

    @property
    def memory_size(self) -> int:
        return len(self.groups) * self.network.state_size

    def advance(
        self, observation: Observation, memory: jax.Array
    ) -> tuple[Inputs, jax.Array, jax.Array]:
        seen, states = self.inputs(observation), jnp.split(memory, len(self.groups), axis=-1)
        outputs, after = zip(*map(self.network, seen, states), strict=True)
        return (*seen, memory), self._action(outputs), jnp.concatenate(after, axis=-1)

    def outputs(self, inputs: Inputs) -> tuple[jax.Array, None]:
        """For the rows of `horizon` steps of some worlds, in the order of time."""
        *seen, memory = (rows.reshape(self.horizon, -1, rows.shape[-1]) for rows in inputs)
        carried = (memory != 0).any(-1, keepdims=True)  # only a new episode has none
        firsts = jnp.split(memory[0], len(seen), axis=-1)
        outputs = [
            self.network.over_time(*pair, carried) for pair in zip(seen, firsts, strict=True)
        ]
        return jax.lax.collapse(self._action(outputs), 0, 2), None
