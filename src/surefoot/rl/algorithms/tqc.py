"""Truncated quantile critics (Kuznetsov et al., 2020): SAC whose critics predict distributions."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from surefoot.core.options import require_within
from surefoot.rl.algorithms.sac import SAC, SACConfig
from surefoot.rl.learner import Hyperparameters


@dataclasses.dataclass(frozen=True, kw_only=True)
class TQCConfig(SACConfig):
    """The settings of TQC, which is soft actor-critic with truncated quantile critics."""

    quantiles: int = 15
    """Quantiles of the return that each critic predicts."""
    dropped_quantiles: int = 1
    """How many of the highest are left out of the targets, for each critic."""

    _algo: ClassVar[str] = "tqc"
    _traced: ClassVar[tuple[str, ...]] = (*SACConfig._traced, "dropped_quantiles")
    _architecture: ClassVar[tuple[str, ...]] = (*SACConfig._architecture, "quantiles")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, "learner.", 1, 1000, "quantiles")
        require_within(self, "learner.", 0, self.quantiles - 1, "dropped_quantiles")

    @property
    def _critic_outputs(self) -> int:
        return self.quantiles


class TQC(SAC):
    def _futures(
        self, predictions: jax.Array, hyperparameters: Hyperparameters
    ) -> tuple[jax.Array, jax.Array]:
        """All critics' quantiles, pooled. The highest have no share."""
        batch, critics, quantiles = predictions.shape
        pooled = predictions.reshape(batch, -1)
        kept = critics * (quantiles - hyperparameters["dropped_quantiles"])
        return pooled, (_ranks(pooled) < kept) / kept

    def _loss_slope(
        self, predictions: jax.Array, targets: jax.Array, shares: jax.Array
    ) -> jax.Array:
        """Of the quantile Huber loss."""
        batch, critics, quantiles = predictions.shape
        levels = np.tile((np.arange(quantiles, dtype=np.float32) + 0.5) / quantiles, critics)
        excess = jnp.clip(predictions.reshape(batch, -1, 1) - targets[:, None], -1, 1)
        slopes = excess * jnp.where(excess > 0, 1 - levels[:, None], levels[:, None])
        # As a product, since XLA takes over ten times as long for the same sum on a CPU.
        return jnp.einsum("bqt,bt->bq", slopes, shares).reshape(predictions.shape)

    def _value(self, predictions: jax.Array) -> jax.Array:
        return predictions.mean((1, 2))


def _ranks(rows: jax.Array) -> jax.Array:
    """Each value's place in its row, from 0. For short rows, comparing all pairs beats sorting."""
    ours, others = rows[:, None, :], rows[:, :, None]
    earlier = np.tri(rows.shape[1], k=-1, dtype=bool).T
    return jnp.where(earlier, others <= ours, others < ours).sum(1, dtype=jnp.float32)
