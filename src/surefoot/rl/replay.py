"""Past steps, kept on the device, and n-step samples of them."""

import dataclasses
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from surefoot.envs.env import EnvSpec, Observation, Transition

GROUPS = ("actor", "critic")


class Steps(eqx.Module):
    """Arrays of shape (time, worlds, ...)."""

    observation: Observation
    action: jax.Array
    reward: jax.Array
    outcome: Observation
    """What the step led to, before any reset."""
    terminated: jax.Array
    ended: jax.Array
    """The next step in this world belongs to another episode."""
    usable: jax.Array
    frame: jax.Array | None = None
    """With cameras, the observation's newest frame. Its others, and the outcome's, are in the
    steps before and after."""

    @classmethod
    def of(
        cls, observation: Observation, action: jax.Array, transition: Transition, history: int = 1
    ) -> Self:
        pixels = observation.get("pixels")
        return cls(
            observation={group: observation[group] for group in GROUPS},
            action=action,
            reward=transition.reward.astype(jnp.float32),
            outcome={group: transition.final_observation[group] for group in GROUPS},
            terminated=transition.terminated,
            ended=transition.done,
            usable=~transition.diverged,
            frame=None if pixels is None else pixels[..., : pixels.shape[-1] // history],
        )


class Batch(NamedTuple):
    """An action's value is `reward`, plus `discount` times the value of `outcome`."""

    observation: Observation
    action: jax.Array
    reward: jax.Array
    outcome: Observation
    discount: jax.Array
    weight: jax.Array


class Replay(eqx.Module):
    """A ring in time. Moment `t` of the run is kept at `t % length`, for all worlds."""

    steps: Steps
    now: jax.Array
    """The number of moments ever added."""

    @classmethod
    def empty(cls, spec: EnvSpec, length: int, worlds: int) -> Self:
        def zeros(*shape: int, dtype: DTypeLike = jnp.float32) -> jax.Array:
            return jnp.zeros((length, worlds, *shape), dtype)

        def observation() -> Observation:
            return {group: zeros(spec.observation_sizes[group]) for group in GROUPS}

        flags = (zeros(dtype=bool) for _ in range(3))
        steps = Steps(observation(), zeros(spec.action_size), zeros(), observation(), *flags)
        if spec.image:
            height, width, channels = spec.image
            frame = zeros(height, width, channels // spec.image_history, dtype=jnp.uint8)
            steps = dataclasses.replace(steps, frame=frame)
        return cls(steps, jnp.int32(0))

    @property
    def length(self) -> int:
        return len(self.steps.reward)

    def add(self, fresh: Steps) -> Self:
        places = (self.now + jnp.arange(len(fresh.reward))) % self.length
        steps = jax.tree.map(lambda ring, new: ring.at[places].set(new), self.steps, fresh)
        return type(self)(steps, self.now + len(places))

    def with_episodes_ended(self) -> Self:
        """For when the worlds do not go on from where the newest steps left them."""
        ended = jnp.asarray(self.steps.ended).at[(self.now - 1) % self.length].set(True)
        return dataclasses.replace(self, steps=dataclasses.replace(self.steps, ended=ended))

    def sample(
        self, key: jax.Array, size: int, n_step: int, discount: jax.Array, history: int = 1
    ) -> Batch:
        """A return stops short of `n_step` at an episode's end, a blow-up, or the present.

        With cameras, it also stops before a step whose outcome's frame is not kept: the last one
        before a time-out, and the newest.
        """
        steps, worlds = self.steps, self.steps.reward.shape[1]
        stored = jnp.minimum(self.now, self.length) * worlds
        drawn = jax.random.bits(key, (size,)) % stored.astype(jnp.uint32)  # half randint's cost
        age, world = jnp.divmod(drawn.astype(jnp.int32), worlds)
        ahead = jnp.arange(n_step)
        places = (self.now - 1 - age[:, None] + ahead) % self.length
        chain = places, world[:, None]

        usable = steps.usable[chain]
        if steps.frame is not None:
            usable &= steps.terminated[chain] | (~steps.ended[chain] & (ahead < age[:, None]))
            usable &= (self.now <= self.length) | (age[:, None] + history <= self.length)
        broken = steps.ended[chain][:, :-1] | ~usable[:, 1:]
        broken |= ahead[1:] > age[:, None]
        count = 1 + jnp.argmax(jnp.pad(broken, ((0, 0), (0, 1)), constant_values=True), axis=1)
        rewards = jnp.where(ahead < count[:, None], discount**ahead * steps.reward[chain], 0)
        first, last = (places[:, 0], world), ((places[:, 0] + count - 1) % self.length, world)
        observation = {group: steps.observation[group][first] for group in GROUPS}
        outcome = {group: steps.outcome[group][last] for group in GROUPS}
        if steps.frame is not None:
            observation["pixels"] = self._pixels(self.now - 1 - age, world, history)
            outcome["pixels"] = self._pixels(self.now - 1 - age + count, world, history)
        return Batch(
            observation=observation,
            action=steps.action[first],
            reward=rewards.sum(1),
            outcome=outcome,
            discount=jnp.where(steps.terminated[last], 0, discount**count),
            weight=usable[:, 0].astype(jnp.float32),
        )

    def _pixels(self, moment: jax.Array, world: jax.Array, history: int) -> jax.Array:
        """What was seen then. An episode's first frame stands in for those before it."""
        assert self.steps.frame is not None
        frames = []
        for _ in range(history):
            frames.append(self.steps.frame[moment % self.length, world])
            is_first = (moment == 0) | self.steps.ended[(moment - 1) % self.length, world]
            moment = jnp.where(is_first, moment, moment - 1)
        return jnp.concatenate(frames, axis=-1)
