"""SAC's and TQC's settings."""

import dataclasses
import math
from collections.abc import Iterator
from typing import ClassVar, Self

from surefoot.base.errors import require
from surefoot.base.options import require_positive, require_widths, require_within
from surefoot.envs.env import EnvSpec
from surefoot.learn.learner import LearnerConfig
from surefoot.learn.networks import Activation, weight_count

_MOST_CRITICS = 32


@dataclasses.dataclass(frozen=True, kw_only=True)
class SACConfig(LearnerConfig):
    """Soft actor-critic."""

    worlds: int = 16
    """Worlds simulated side by side."""
    horizon: int = 1
    """Steps of each world between bouts of learning."""
    updates_per_step: float = 0.25
    """Gradient steps for each step of one world."""
    time_limit: int | None = None
    """Time out training episodes after this many steps, to see more of how they start."""
    warmup_steps: int = 1000
    """Steps with random actions before learning starts."""
    buffer_size: int = 250_000
    """Steps kept for replay, over all worlds."""
    batch_size: int = 128
    """Samples in each gradient step."""
    n_step: int = 3
    """Observed rewards in each return, before the critics take over."""
    discount: float = 0.98
    """What a reward one step later is worth."""
    learning_rate: float = 1e-3
    """Of the actor, the critics and the temperature."""
    tau: float = 0.02
    """How far the target critics move towards the critics at each gradient step."""
    actor_every: int = 2
    """The actor and the temperature learn at one in this many gradient steps."""
    initial_std: float = 1.0
    """The actor's noise at the start, before tanh brings actions within -1 to 1."""
    initial_temperature: float = 0.1
    """The first weight of the entropy. It then adapts to reach target_entropy."""
    target_entropy: float = -1.0
    """For each action. Uniform noise has 0.69."""
    actor_layers: tuple[int, ...] = (128, 128)
    """Widths of the actor's hidden layers."""
    critic_layers: tuple[int, ...] = (128, 128)
    """Widths of each critic's hidden layers."""
    critics: int = 2
    """How many critics there are."""
    activation: Activation = "relu"
    """The hidden layers' nonlinearity."""
    layer_norm: bool = True
    """Normalize the critics' hidden layers."""
    normalize: bool = True
    """Scale observations and rewards by their running statistics."""

    _algo: ClassVar[str] = "sac"
    _knobs: ClassVar[tuple[str, ...]] = (
        *("updates_per_step", "warmup_steps", "discount", "learning_rate", "tau"),
        *("actor_every", "initial_temperature", "target_entropy"),
    )

    def __post_init__(self) -> None:
        require_positive(self, "learner.", "worlds", "horizon", "batch_size", "actor_every", "tau")
        require_positive(self, "learner.", "learning_rate", "initial_temperature", "n_step")
        require_positive(self, "learner.", "updates_per_step", "time_limit", "initial_std")
        require_within(self, "learner.", 0, 1, "discount", "tau")
        require_within(self, "learner.", 0, math.inf, "warmup_steps")
        require_within(self, "learner.", 1, _MOST_CRITICS, "critics")
        require_within(self, "learner.", 1, 2**31 - 1, "buffer_size")
        require_widths(self, "learner.", "actor_layers", "critic_layers")
        require(
            self.target_entropy < math.log(2),
            f"learner.target_entropy is {self.target_entropy}, and no policy has more than 0.69 "
            "for each action. Lower it.",
        )
        least = self.worlds * max(self.horizon, self.n_step)
        require(
            self.buffer_size >= least,
            f"learner.buffer_size is {self.buffer_size:,}, and {self.worlds:,} worlds need at "
            f"least {least:,}. Raise it, or lower learner.worlds.",
        )

    def memory_needed(self, spec: EnvSpec) -> int:
        actor, critic = spec.observation_sizes["actor"], spec.observation_sizes["critic"]
        replay = self.buffer_size * (2 * (actor + critic) + spec.action_size + 2)
        weights = weight_count((actor, *self.actor_layers))
        weights += self.critics * weight_count((critic, *self.critic_layers, self._critic_outputs))
        hidden = sum(self.actor_layers) + self.critics * sum(self.critic_layers)
        # Each weight has two moments, in the old state, the new and the best, and a gradient.
        return 4 * (replay + 10 * weights + self.batch_size * (2 * hidden + self.n_step))

    @property
    def _critic_outputs(self) -> int:
        return 1

    def _size_in_words(self) -> tuple[str, str]:
        return (
            f"Replaying {self.buffer_size:,} steps in batches of {self.batch_size:,} through "
            f"layers {self.actor_layers} and {self.critic_layers}",
            "Lower learner.buffer_size, learner.batch_size or the layers' widths",
        )

    def _warnings(self, steps: int, worlds: int) -> Iterator[str]:
        if (warmup := self.warmup_steps) >= steps:
            yield f"Learning starts after {warmup:,} steps (learner.warmup_steps). Raise --steps."

    def _with_half_the_worlds(self) -> Self | None:
        if self.worlds < 2:
            return None
        worlds, length = self.worlds // 2, self.buffer_size // self.worlds
        return dataclasses.replace(self, worlds=worlds, buffer_size=worlds * length)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TQCConfig(SACConfig):
    """Soft actor-critic with truncated quantile critics."""

    quantiles: int = 15
    """Quantiles of the return that each critic predicts."""
    dropped_quantiles: int = 1
    """How many of the highest are left out of the targets, for each critic."""

    _algo: ClassVar[str] = "tqc"
    _knobs: ClassVar[tuple[str, ...]] = (*SACConfig._knobs, "dropped_quantiles")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, "learner.", 1, 1000, "quantiles")
        require_within(self, "learner.", 0, self.quantiles - 1, "dropped_quantiles")

    @property
    def _critic_outputs(self) -> int:
        return self.quantiles
