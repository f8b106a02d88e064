"""The deterministic policy: what is evaluated, kept and exported."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp

from surefoot.envs.env import EnvSpec, Observation
from surefoot.rl.networks import Normalizer, PixelNetwork

Inputs = tuple[jax.Array, ...]

# Images are large and alike, so their statistics are taken from one in this many.
_IMAGE_STRIDE = 17
_LOG_STD_RANGE = (-10.0, 2.0)


class Policy(eqx.Module):
    """Maps observation groups to an action in [-1, 1]."""

    normalizer: Normalizer
    network: Any
    """All that gradients change."""

    def __call__(self, observation: Observation) -> jax.Array:
        """The action, for an episode's first step if the policy has a memory."""
        return self.act(observation, self.blank_memory(observation))[0]

    def act(self, observation: Observation, memory: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The action, and the next memory."""
        _, action, memory = self.advance(observation, memory)
        return jnp.clip(action, -1, 1), memory

    def advance(
        self, observation: Observation, memory: jax.Array
    ) -> tuple[Inputs, jax.Array, jax.Array]:
        """One step: what `outputs` needs to repeat it, the unclipped action, the next memory."""
        inputs = self.inputs(observation)
        return inputs, self.outputs(inputs)[0], memory

    @property
    def memory_size(self) -> int:
        return 0

    def blank_memory(self, observation: Observation) -> jax.Array:
        return jnp.zeros((*jnp.shape(observation["actor"])[:-1], self.memory_size), jnp.float32)

    @property
    @abc.abstractmethod
    def groups(self) -> tuple[str, ...]:
        """The observation groups that it reads."""

    @abc.abstractmethod
    def inputs(self, observation: Observation) -> Inputs:
        """As much of the work as does not depend on the network's weights."""

    @abc.abstractmethod
    def outputs(self, inputs: Inputs) -> tuple[jax.Array, jax.Array | None]:
        """The unclipped action, and a guess at the critic's input if the policy makes one."""

    def adapted(self, seen: Observation, inputs: Inputs, weights: jax.Array) -> Self:
        """With its normalizers updated from rows of observations, and their `inputs`."""
        return dataclasses.replace(self, normalizer=self.normalizer.update(seen["actor"], weights))


class StatePolicy(Policy):
    """With a mirror it is symmetric by construction.

    It then averages its own answer with the mirror image of what it would do in the mirrored world.
    """

    output_scale: jax.Array
    mirror: jax.Array | None

    @property
    def groups(self) -> tuple[str, ...]:
        return ("actor",) if self.mirror is None else ("actor", "mirrored")

    def inputs(self, observation: Observation) -> Inputs:
        return tuple(self.normalizer(observation[group]) for group in self.groups)

    def outputs(self, inputs: Inputs) -> tuple[jax.Array, None]:
        return self._action([self.network(view) for view in inputs]), None

    def _action(self, outputs: Sequence[jax.Array]) -> jax.Array:
        """From the network's output for each group."""
        output = outputs[0] if self.mirror is None else (outputs[0] + outputs[1] @ self.mirror) / 2
        return self.output_scale * output


class SquashedPolicy(Policy):
    """The network gives a Gaussian's mean and log deviation, and tanh bounds its draws."""

    @property
    def groups(self) -> tuple[str, ...]:
        return ("actor",)

    def inputs(self, observation: Observation) -> Inputs:
        return (self.normalizer(observation["actor"]),)

    def outputs(self, inputs: Inputs) -> tuple[jax.Array, jax.Array | None]:
        gaussian, guess = self._gaussian(inputs)
        return jnp.tanh(jnp.split(gaussian, 2, axis=-1)[0]), guess

    def sample(
        self, inputs: Inputs, noise: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array | None]:
        """The action for some standard normal noise, the log of its density, and any guess."""
        gaussian, guess = self._gaussian(inputs)
        mean, log_std = jnp.split(gaussian, 2, axis=-1)
        log_std = jnp.clip(log_std, *_LOG_STD_RANGE)
        unbounded = mean + jnp.exp(log_std) * noise
        density = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)
        # log(1 - tanh²), in a form that stays finite where tanh rounds to 1.
        squashing = 2 * (math.log(2) - unbounded - jax.nn.softplus(-2 * unbounded))
        return jnp.tanh(unbounded), (density - squashing).sum(-1), guess

    def _gaussian(self, inputs: Inputs) -> tuple[jax.Array, jax.Array | None]:
        return self.network(inputs[0]), None


class _CameraPolicy(Policy):
    """It also guesses the true state, which gives its encoder a signal at every step."""

    network: PixelNetwork
    pixel_normalizer: Normalizer
    actions: int = eqx.field(static=True)

    @property
    def groups(self) -> tuple[str, ...]:
        return "actor", "pixels"

    def inputs(self, observation: Observation) -> Inputs:
        # Images stay bytes until a minibatch needs them.
        return self.network.arrange(observation["pixels"]), self.normalizer(observation["actor"])

    def adapted(self, seen: Observation, inputs: Inputs, weights: jax.Array) -> Self:
        images = _brightness(inputs[0][::_IMAGE_STRIDE])
        normalizer = self.pixel_normalizer.update(images, weights[::_IMAGE_STRIDE])
        policy = super().adapted(seen, inputs, weights)
        return dataclasses.replace(policy, pixel_normalizer=normalizer)

    def _answer_and_guess(self, inputs: Inputs, width: int) -> tuple[jax.Array, jax.Array]:
        output = self.network(self.pixel_normalizer(_brightness(inputs[0])), inputs[1])
        return output[..., :width], output[..., width:]


class PixelPolicy(_CameraPolicy):
    output_scale: jax.Array

    def outputs(self, inputs: Inputs) -> tuple[jax.Array, jax.Array]:
        action, guess = self._answer_and_guess(inputs, self.actions)
        return self.output_scale * action, guess


class SquashedPixelPolicy(_CameraPolicy, SquashedPolicy):
    def _gaussian(self, inputs: Inputs) -> tuple[jax.Array, jax.Array]:
        return self._answer_and_guess(inputs, 2 * self.actions)


def pixel_normalizer(network: PixelNetwork, spec: EnvSpec) -> Normalizer:
    return Normalizer.create(network.arrange(jnp.zeros(spec.image)).shape)


def _brightness(pixels: jax.Array) -> jax.Array:
    return pixels.astype(jnp.float32) * (1 / 255)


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
