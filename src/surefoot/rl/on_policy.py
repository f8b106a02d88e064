"""What PPO and distillation share: the actor, and learning from fresh rollouts in minibatches."""

import dataclasses
import math
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from surefoot.core.errors import require
from surefoot.core.options import require_positive, require_widths, require_within
from surefoot.envs.env import EnvSpec, Observation
from surefoot.rl.learner import Hyperparameters, LearnerConfig
from surefoot.rl.networks import (
    MLP,
    Activation,
    Normalizer,
    PixelNetwork,
    RecurrentNetwork,
    final_grid,
    weight_count,
)
from surefoot.rl.own_network import OwnNetwork
from surefoot.rl.policies import (
    HistoryPolicy,
    PixelPolicy,
    Policy,
    RecurrentPolicy,
    StatePolicy,
    pixel_normalizer,
)

Actor = MLP | PixelNetwork | RecurrentNetwork | OwnNetwork

_FEWEST_WORLDS = 32
# With fewer, waking the physics threads and the kernels between steps take most of the time.
_WORLDS_FOR_A_CORE = 64
_SHORTEST_HORIZON = 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class OnPolicyConfig(LearnerConfig):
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
    max_gradient_norm: float = 1.0
    """Each network's gradient is clipped to this."""
    actor_layers: tuple[int, ...] = (64, 64)
    """Widths of the actor's hidden layers."""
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

    _architecture: ClassVar[tuple[str, ...]] = (
        *("actor_layers", "activation", "normalize", "symmetry", "gru_layers", "history"),
        *("encoder_kernels", "encoder_channels", "actor_network"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            not (self.actor_network and self.gru_layers),
            "learner.actor_network replaces the whole actor, so leave learner.gru_layers empty. "
            "learner.history gives your network a memory.",
        )
        require_positive(self, "learner.", "worlds", "horizon", "epochs", "minibatches")
        require_positive(self, "learner.", "max_gradient_norm", "time_limit")
        require_widths(self, "learner.", "actor_layers", "gru_layers")
        require_within(self, "learner.", 1, 1000, "history")
        require(
            not (self.gru_layers and self.history > 1),
            "learner.gru_layers and learner.history are two kinds of memory. Choose one. "
            'For no GRU, give --learner.gru-layers "".',
        )
        require(
            not (self.gru_layers and self.worlds % self.minibatches),
            f"A GRU learns from whole worlds, and {self.worlds} of them do not divide among "
            f"{self.minibatches} minibatches. Change learner.worlds or learner.minibatches.",
        )
        require(
            self.worlds * self.horizon >= 2 * self.minibatches,
            f"{self.worlds} worlds x {self.horizon} steps are too few samples for "
            f"{self.minibatches} minibatches. Lower learner.minibatches, or raise learner.worlds.",
        )

    def memory_needed(self, spec: EnvSpec) -> int:
        samples = self.worlds * self.horizon
        sizes = spec.observation_sizes
        per_sample = 3 * sum(sizes.values()) + 3 * spec.action_size
        per_sample += (self.history - 1) * sizes["actor"] + sum(self.gru_layers)
        hidden = sum(self.actor_layers) + 3 * sum(self.gru_layers)
        weights = weight_count((self.history * sizes["actor"], *self.actor_layers))
        weights += sum(3 * width**2 for width in self.gru_layers)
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

    def _worlds_for_a_gpu(self, *, cameras: bool) -> int:
        return 1024 if cameras else 4096

    def _widened(self, worlds: int) -> tuple[Self, float]:
        """With more worlds, and how many times as many steps then learn as well."""
        factor, minibatches = worlds / self.worlds, self.minibatches
        # A step of few worlds takes a GPU nearly as long as one of many, so what costs time is the
        # number of updates. With batches this large, half as many take the same gradient steps.
        if factor >= 4 and worlds % (2 * minibatches) == 0:
            minibatches, factor = 2 * minibatches, factor / 2
        return dataclasses.replace(self, worlds=worlds, minibatches=minibatches), factor

    def _for_cores(self, cores: int) -> Self:
        """The minibatches keep their size, so the same steps take as many gradient steps."""
        wanted = min(_WORLDS_FOR_A_CORE * cores, self._worlds_for_a_gpu(cameras=False))
        if 2 * self.worlds > wanted:
            return self
        wider = dataclasses.replace(self, worlds=2 * self.worlds)
        if self.horizon // 2 >= _SHORTEST_HORIZON and not (self.horizon % 2 or self.gru_layers):
            return dataclasses.replace(wider, horizon=self.horizon // 2)._for_cores(cores)
        return dataclasses.replace(wider, minibatches=2 * self.minibatches)._for_cores(cores)

    def _with_half_the_worlds(self) -> Self | None:
        if self.worlds // 2 < max(_FEWEST_WORLDS, 2 * self.minibatches):
            return None
        spare = self.worlds // 2 % self.minibatches if self.gru_layers else 0
        return dataclasses.replace(self, worlds=self.worlds // 2 - spare)

    def _require_fit(self, spec: EnvSpec) -> None:
        require(
            spec.image is None or not (self.gru_layers or self.history > 1),
            "A policy with cameras remembers only frames. Use task.pixels.history, in place of "
            "learner.gru_layers or learner.history.",
        )
        super()._require_fit(spec)

    def _new_actor(self, spec: EnvSpec, rng: np.random.Generator) -> Actor:
        """Its outputs start near zero."""
        sizes = spec.observation_sizes
        shared: dict[str, Any] = {"activation": self.activation, "output_gain": 0.01, "rng": rng}
        widths = [self.history * sizes["actor"], *self.actor_layers]
        if self.actor_network:
            return OwnNetwork.create(self.actor_network, widths[0], spec.action_size, rng)
        if self.gru_layers:
            return RecurrentNetwork.create(self.gru_layers, [*widths, spec.action_size], **shared)
        if spec.image is None:
            return MLP.create([*widths, spec.action_size], **shared)
        encoder = spec.image, self.encoder_kernels, self.encoder_channels
        return PixelNetwork.create(
            *encoder, [*widths, spec.action_size + sizes["critic"]], **shared
        )

    def _new_policy(self, spec: EnvSpec, actor: Actor, scale: jax.Array) -> Policy:
        """With outputs in units of the noise, a gradient step means the same at any `scale`."""
        normalizer = Normalizer.create((spec.observation_sizes["actor"],), active=self.normalize)
        if isinstance(actor, PixelNetwork):
            return PixelPolicy(
                normalizer, actor, pixel_normalizer(actor, spec), spec.action_size, scale
            )
        mirror = spec.action_mirror if self.symmetry else None
        parts = normalizer, actor, scale, jax.tree.map(jnp.float32, mirror)
        if isinstance(actor, RecurrentNetwork):
            return RecurrentPolicy(*parts, self.horizon)
        if self.history > 1:
            return HistoryPolicy(*parts, self.history)
        return StatePolicy(*parts)

    def _blank_policy(self, spec: EnvSpec) -> Policy:
        return self._new_policy(spec, self._new_actor(spec, np.random.default_rng(0)), jnp.ones(()))


def with_memory(observation: Observation, **memories: jax.Array) -> Observation:
    """A policy's memory travels, and is saved, with what it is about to see."""
    return observation | {name: memory for name, memory in memories.items() if memory.size}


def clipped_adam(hyperparameters: Hyperparameters) -> optax.GradientTransformation:
    return optax.chain(
        optax.clip_by_global_norm(hyperparameters["max_gradient_norm"]), optax.scale_by_adam()
    )


def split_minibatches(rows: jax.Array, count: int) -> jax.Array:
    """Give each minibatch every `count`th row. Worlds are independent, so no shuffle is needed.

    If the worlds divide among the minibatches, each gets whole worlds, in the order of time.
    """
    size = len(rows) // count
    return rows[: size * count].reshape(size, count, *rows.shape[1:]).swapaxes(0, 1)
