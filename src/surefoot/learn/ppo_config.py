"""PPO's settings."""

import dataclasses
import math
from collections.abc import Iterator
from typing import ClassVar, Self

from surefoot.base.errors import require
from surefoot.base.options import require_positive, require_widths, require_within
from surefoot.envs.env import EnvSpec
from surefoot.learn.encoder import final_grid
from surefoot.learn.learner import LearnerConfig
from surefoot.learn.networks import Activation, weight_count

# Below this the KL divergence is so sensitive that the learning rate collapses.
MIN_STD = 0.01
_FEWEST_WORLDS = 32


@dataclasses.dataclass(frozen=True, kw_only=True)
class PPOConfig(LearnerConfig):
    """Proximal policy optimization."""

    worlds: int = 256
    """Worlds simulated side by side."""
    horizon: int = 32
    """Steps of each world between updates."""
    time_limit: int | None = None
    """Time out training episodes after this many steps, to see more of how they start."""
    epochs: int = 4
    """Passes over each batch."""
    minibatches: int = 4
    """Gradient steps in each pass."""
    discount: float = 0.98
    """What a reward one step later is worth."""
    gae_lambda: float = 0.95
    """How far advantages trust observed rewards over the critic."""
    clip: float = 0.2
    """How far an action's probability ratio may move from 1 and still be rewarded."""
    learning_rate: float = 1e-3
    """The critic's learning rate, and the actor's first."""
    target_kl: float = 0.01
    """The actor's learning rate adapts to keep each update's KL divergence near this, unless 0."""
    entropy_bonus: float = 0.0
    """Weight of the entropy, summed over actions, in the objective."""
    anneal_steps: int = 0
    """If above 0, over this many steps the entropy bonus falls to 0, target_kl falls to a fifth,
    and smoothness rises from 0."""
    smoothness: float = 0.0
    """Weight of the actions' second differences in time."""
    max_gradient_norm: float = 1.0
    """The actor's and the critic's gradients are each clipped to this."""
    initial_std: float = 0.5
    """Exploration noise at the start, where actions span -1 to 1."""
    actor_layers: tuple[int, ...] = (64, 64)
    """Widths of the actor's hidden layers."""
    critic_layers: tuple[int, ...] = (64, 64)
    """Widths of the critic's hidden layers."""
    activation: Activation = "elu"
    """The hidden layers' nonlinearity."""
    normalize: bool = True
    """Scale observations by their running statistics."""
    symmetry: bool = True
    """Make the policy left-right symmetric, where the task has a mirror."""
    gru_layers: tuple[int, ...] = ()
    """Widths of stacked GRUs, which give the actor a memory."""
    history: int = 1
    """How many of its latest observations the actor sees: a cheaper, shorter memory."""
    encoder_kernels: tuple[int, ...] = (4, 4)
    """With cameras: the side, and the stride, of each convolution."""
    encoder_channels: tuple[int, ...] = (16, 32)
    """With cameras: the channels that each convolution puts out."""
    state_loss_weight: float = 1.0
    """With cameras: how much the actor is also trained to guess what the critic sees."""

    _algo: ClassVar[str] = "ppo"
    _knobs: ClassVar[tuple[str, ...]] = (
        *("discount", "gae_lambda", "clip", "learning_rate", "target_kl", "entropy_bonus"),
        *("anneal_steps", "max_gradient_norm", "initial_std", "state_loss_weight", "smoothness"),
    )

    def __post_init__(self) -> None:
        require_positive(self, "learner.", "worlds", "horizon", "epochs", "minibatches", "clip")
        require_positive(self, "learner.", "learning_rate", "max_gradient_norm")
        require_within(self, "learner.", 0, 1, "discount", "gae_lambda")
        require_within(self, "learner.", MIN_STD, 1, "initial_std")
        require_within(self, "learner.", 0, math.inf, "entropy_bonus", "anneal_steps")
        require_within(
            self, "learner.", 0, math.inf, "target_kl", "state_loss_weight", "smoothness"
        )
        require_positive(self, "learner.", "time_limit")
        require_widths(self, "learner.", "actor_layers", "critic_layers", "gru_layers")
        require_within(self, "learner.", 1, 1000, "history")
        require(
            not (self.gru_layers and self.history > 1),
            "learner.gru_layers and learner.history are two kinds of memory. Choose one.",
        )
        require(
            not (self.gru_layers and self.worlds % self.minibatches),
            f"A GRU learns from whole worlds, and {self.worlds} of them do not divide among "
            f"{self.minibatches} minibatches. Change learner.worlds or learner.minibatches.",
        )
        require_widths(self, "learner.", "encoder_kernels", "encoder_channels")
        require(
            len(self.encoder_kernels) == len(self.encoder_channels) > 0,
            "learner.encoder_kernels and learner.encoder_channels need one value for each layer, "
            f"not {self.encoder_kernels} and {self.encoder_channels}.",
        )
        require(
            self.worlds * self.horizon >= 2 * self.minibatches,
            f"{self.worlds} worlds x {self.horizon} steps are too few samples for "
            f"{self.minibatches} minibatches. Lower learner.minibatches, or raise learner.worlds.",
        )

    def memory_needed(self, spec: EnvSpec) -> int:
        samples = self.worlds * self.horizon
        sizes = spec.observation_sizes
        per_sample = (
            3 * sum(sizes.values()) + 3 * spec.action_size + max(self.critic_layers, default=0)
        )
        per_sample += (self.history - 1) * sizes["actor"] + sum(self.gru_layers)
        hidden = sum(self.actor_layers) + sum(self.critic_layers) + 3 * sum(self.gru_layers)
        weights = weight_count((self.history * sizes["actor"], *self.actor_layers))
        weights += sum(3 * width**2 for width in self.gru_layers)
        weights += weight_count((sizes["critic"], *self.critic_layers))
        images = 0
        if spec.image is not None:
            cells = math.prod(final_grid(spec.image, self.encoder_kernels))
            values = cells * math.prod(self.encoder_kernels) ** 2 * spec.image[2]
            # As bytes in the rollout and in the minibatches, and as floats in one minibatch.
            images = 2 * samples * values + 4 * values * samples // self.minibatches
            weights += cells * self.encoder_channels[-1] * (*self.actor_layers, 1)[0]
        # Each weight has a gradient and two moments, in the old state, the new and the best.
        floats = samples * per_sample + 2 * hidden * samples // self.minibatches + 10 * weights
        return 4 * floats + images

    def _size_in_words(self) -> tuple[str, str]:
        return (
            f"Training {self.worlds:,} worlds x {self.horizon:,} steps with layers "
            f"{self.actor_layers} and {self.critic_layers}",
            "Lower learner.worlds, learner.horizon or the layers' widths",
        )

    def _whole_worlds(self, worlds: int) -> int:
        """How many of a device's worlds each minibatch holds; 0 if smoothness cannot be taken."""
        each, spare = divmod(worlds, self.minibatches)
        return 0 if spare or self.horizon < 3 else each

    def _warnings(self, steps: int, worlds: int) -> Iterator[str]:
        if self.smoothness and not self._whole_worlds(worlds):
            yield (
                f"learner.smoothness is left out: it needs a horizon of 3, and a device's worlds "
                f"({worlds:,}) to divide among the minibatches ({self.minibatches})."
            )

    def _with_half_the_worlds(self) -> Self | None:
        if self.worlds // 2 < max(_FEWEST_WORLDS, 2 * self.minibatches):
            return None
        spare = self.worlds // 2 % self.minibatches if self.gru_layers else 0
        return dataclasses.replace(self, worlds=self.worlds // 2 - spare)
