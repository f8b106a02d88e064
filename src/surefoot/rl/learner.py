"""What the training loop needs from an algorithm, and what the algorithms share."""

import abc
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from surefoot.core.errors import require
from surefoot.core.options import require_widths, require_within
from surefoot.envs.env import Env, EnvSpec, Observation
from surefoot.jax_utils import shards
from surefoot.jax_utils.programs import Program
from surefoot.rl.policies import Policy
from surefoot.rl.replay import Replay

T = TypeVar("T")
Metrics = dict[str, jax.Array]

# Settings that compiled programs take as arguments. Runs that differ only in these share programs.
Hyperparameters = dict[str, jax.Array]


@dataclasses.dataclass(frozen=True, kw_only=True)
class LearnerConfig(abc.ABC):
    """The settings that every algorithm has. Each adds its own."""

    _algo: ClassVar[str]
    _traced: ClassVar[tuple[str, ...]]
    _architecture: ClassVar[tuple[str, ...]]
    """The options that decide what the weights mean, which --init-from takes over."""

    worlds: int = 1
    time_limit: int | None = None
    linear_decay: bool = False
    """Let the learning rates fall in a straight line to 0 at the run's end."""
    actor_groups: tuple[str, ...] = ("actor",)
    """The task's observation groups that the actor reads."""
    critic_groups: tuple[str, ...] = ("critic",)
    """Those that the critic reads. A task with no "critic" group gives it the actor's."""
    actor_network: str | None = None
    """Your own Equinox module, as FILE.py:CLASS, in place of the actor's layers."""
    critic_network: str | None = None
    """Your own, in place of the critic's layers."""
    encoder_kernels: tuple[int, ...] = (4, 4)
    """With cameras: the side, and the stride, of each convolution."""
    encoder_channels: tuple[int, ...] = (16, 32)
    """With cameras: the channels that each convolution puts out."""
    state_loss_weight: float = 1.0
    """With cameras: how much the actor is also trained to guess what the critic sees."""

    def __post_init__(self) -> None:
        for name in ("actor_groups", "critic_groups"):
            require(getattr(self, name), f"learner.{name} must name an observation group.")
        require_within(self, "learner.", 0, math.inf, "state_loss_weight")
        require_widths(self, "learner.", "encoder_kernels", "encoder_channels")
        require(
            len(self.encoder_kernels) == len(self.encoder_channels) > 0,
            "learner.encoder_kernels and learner.encoder_channels need one value for each layer, "
            f"not {self.encoder_kernels} and {self.encoder_channels}.",
        )

    def _require_fit(self, spec: EnvSpec) -> None:
        require(
            spec.image is None or not self.actor_network,
            "learner.actor_network takes a vector, and this task's actor sees images. Use "
            "learner.encoder_kernels and learner.encoder_channels.",
        )

    @abc.abstractmethod
    def memory_needed(self, spec: EnvSpec) -> int:
        """A low estimate, in bytes, of what an update holds at once."""

    @abc.abstractmethod
    def _blank_policy(self, spec: EnvSpec) -> Policy:
        """A policy of the right form for stored weights to fill."""

    @abc.abstractmethod
    def _size_in_words(self) -> tuple[str, str]:
        """What takes the memory, and how to make it less."""

    @abc.abstractmethod
    def _with_half_the_worlds(self) -> Self | None:
        """For a machine that ran out of memory. None if too few would be left."""

    @abc.abstractmethod
    def _worlds_for_a_gpu(self, *, cameras: bool) -> int:
        """About as many as keep a card busy."""

    @abc.abstractmethod
    def _with_more_worlds(self, worlds: int, steps: int) -> tuple[Self, int]:
        """The settings and the budget that learn as well as these do in so many steps."""

    def _for_cores(self, cores: int) -> Self:
        """With enough worlds to keep so many cores busy, where more worlds can do that."""
        return self

    def _for_budget(self, steps: int) -> Self:
        """With any schedules spread over so many steps."""
        return self

    @abc.abstractmethod
    def _warnings(self, steps: int, worlds: int) -> Iterator[str]:
        """Of settings that do nothing in a run so long, with so many worlds on each device."""

    def _hyperparameters(self) -> Hyperparameters:
        return jax.device_put({name: np.float32(getattr(self, name)) for name in self._traced})


class LearnerState(eqx.Module):
    """Everything that the next update depends on."""

    agent: Any
    """What has been learned, with its optimizer. A rollback replaces this and nothing else."""
    env: Any
    observation: Observation
    key: jax.Array
    replay: Replay | None = None


class Learner(abc.ABC):
    env: Env
    """One device's share of the `worlds`."""
    worlds: int
    steps_per_update: int
    runs_ahead = False
    """Whether the next update should be sent before this one's metrics are read."""

    @abc.abstractmethod
    def init(self, seed: int) -> LearnerState: ...

    @abc.abstractmethod
    def update(
        self, state: LearnerState, step: ArrayLike, update_scale: ArrayLike
    ) -> tuple[LearnerState, Metrics]:
        """Gather `steps_per_update` steps and learn from them. Pure, but it may use up the state.

        Only its agent is sure to last. `step` counts the steps so far, for schedules.
        `update_scale` scales the learning rates: rollbacks and `linear_decay` lower it from 1.
        """

    def prepare(self, *, init: bool) -> None:  # noqa: B027
        """Start to compile what `update` and, if asked, `init` will need."""

    def policy(self, agent: Any) -> Policy:
        return agent.policy

    def template(self) -> LearnerState:
        """The shapes and types of a state, at no cost in compilation or memory."""
        return jax.eval_shape(lambda: self.init(0))

    def resume(self, state: LearnerState) -> tuple[LearnerState, str | None]:
        """Make ready to go on from a stored state. The text says why that will not be exact."""
        restarted = self._restarted(state)
        if restarted is None:
            return self.placed(state), None
        env, observation, why = restarted
        # The policy's memory travels with the observation, and is blank in a new episode.
        observation = jax.tree.map(np.zeros_like, state.observation) | observation
        replay = state.replay and state.replay.with_episodes_ended()
        state = dataclasses.replace(state, env=env, observation=observation, replay=replay)
        return self.placed(state), why

    def _restarted(self, state: LearnerState) -> tuple[Any, Observation, str] | None:
        return self.env.restore(state.env, state.observation)

    def placed(self, state: LearnerState) -> LearnerState:
        """A state from the host, put where `update` wants it."""
        return dataclasses.replace(state, replay=jax.device_put(state.replay, may_alias=False))


class DeviceLearner(Learner):
    """An algorithm on one device, which may be one of several shards.

    On its own, it compiles gathering and learning apart. The second then depends on shapes alone,
    not on the task, and has no host callback, which would keep it out of JAX 0.10's cache.
    """

    has_replay = False

    def __init__(self, config: LearnerConfig, env: Env, devices: int) -> None:
        self.env, self.worlds, self.hyperparameters = (
            env,
            env.worlds * devices,
            config._hyperparameters(),
        )
        self._start = Program(self.start, "least" if env._is_light else "full")

    def init(self, seed: int) -> LearnerState:
        # What depends on the seed is an argument, so that all seeds share one compilation.
        return self._start(np.uint32(seed), self.networks(seed), self.hyperparameters)

    def prepare(self, *, init: bool) -> None:
        if init:
            self._start.prepare(*self._start_shapes)

    def template(self) -> LearnerState:
        return self._start.shapes(*self._start_shapes)

    @functools.cached_property
    def _start_shapes(self) -> tuple[Any, ...]:
        return np.uint32(0), self.networks(0), self.hyperparameters

    def update(
        self, state: LearnerState, step: ArrayLike, update_scale: ArrayLike
    ) -> tuple[LearnerState, Metrics]:
        return self.iterate(state, step, update_scale, self.hyperparameters)

    @abc.abstractmethod
    def networks(self, seed: int) -> Any:
        """First weights, drawn in NumPy."""

    @abc.abstractmethod
    def start(
        self, seed: jax.Array, networks: Any, hyperparameters: Hyperparameters
    ) -> LearnerState: ...

    @abc.abstractmethod
    def iterate(
        self,
        state: LearnerState,
        step: ArrayLike,
        update_scale: ArrayLike,
        hyperparameters: Hyperparameters,
    ) -> tuple[LearnerState, Metrics]:
        """`update`, in a form that can be compiled as one program."""


def descend(
    optimizer: optax.GradientTransformation,
    parameters: T,
    gradient: T,
    moments: optax.OptState,
    learning_rate: jax.Array,
) -> tuple[T, optax.OptState]:
    """One step along the mean of all shards' gradients."""
    direction, moments = optimizer.update(shards.mean(gradient), moments)
    return jax.tree.map(lambda p, d: p - learning_rate * d, parameters, direction), moments


def keep_if_finite(new: T, old: T) -> tuple[T, Metrics]:
    # In one piece, since every operation on every array would be a kernel to compile.
    finite = jnp.isfinite(jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(new)])).all()
    return jax.lax.cond(finite, lambda: new, lambda: old), {"train/skipped": ~finite}


def as_rows(array: jax.Array) -> jax.Array:
    """Merge the time and world axes."""
    return jax.lax.collapse(array, 0, 2)
