"""Networks. Each takes any number of leading batch axes."""

import itertools
from collections.abc import Callable, Sequence
from typing import Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from surefoot import shards

Activation = Literal["relu", "elu", "swish", "tanh"]


class MLP(eqx.Module):
    weights: tuple[jax.Array, ...]
    biases: tuple[jax.Array, ...]
    activation: Activation = eqx.field(static=True)
    layer_norm: bool = eqx.field(static=True, default=False)

    @classmethod
    def create(
        cls,
        sizes: Sequence[int],
        activation: Activation,
        *,
        output_gain: float,
        rng: np.random.Generator,
        layer_norm: bool = False,
    ) -> Self:
        shapes = list(itertools.pairwise(sizes))
        gains = [*[np.sqrt(2)] * (len(shapes) - 1), output_gain]
        weights = [
            gain * _orthogonal(shape, rng) for gain, shape in zip(gains, shapes, strict=True)
        ]
        return cls(
            jax.device_put(tuple(weight.astype(np.float32) for weight in weights)),
            jax.device_put(tuple(np.zeros(width, np.float32) for width in sizes[1:])),
            activation,
            layer_norm,
        )

    def __call__(self, x: jax.Array) -> jax.Array:
        activate: Callable[[jax.Array], jax.Array] = getattr(jax.nn, self.activation)
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            x = x @ weight + bias
            x = activate(jax.nn.standardize(x) if self.layer_norm else x)
        return x @ self.weights[-1] + self.biases[-1]


def weight_count(widths: Sequence[int]) -> int:
    return sum(a * b for a, b in itertools.pairwise(widths))


def _orthogonal(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    # In NumPy, because JAX's QR decomposition needs cuSolver on a GPU.
    q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
    q *= np.sign(np.diag(r))
    return q if shape[0] >= shape[1] else q.T


class Normalizer(eqx.Module):
    """The running mean and variance of everything that it has been shown."""

    count: jax.Array
    mean: jax.Array
    variance: jax.Array
    active: bool = eqx.field(static=True, default=True)
    """If not, it learns nothing and changes nothing."""

    @classmethod
    def create(cls, shape: tuple[int, ...], *, active: bool = True) -> Self:
        mean, variance = jnp.zeros(shape, jnp.float32), jnp.ones(shape, jnp.float32)
        return cls(jnp.float32(0), mean, variance, active)

    @property
    def scale(self) -> jax.Array:
        # The floor keeps a nearly constant input from being blown up into noise.
        return jnp.sqrt(self.variance) + 1e-2

    def __call__(self, x: jax.Array) -> jax.Array:
        return jnp.clip((x - self.mean) / self.scale, -10, 10) if self.active else x

    def restore(self, normalized: jax.Array) -> jax.Array:
        return self.mean + self.scale * normalized

    def update(self, samples: jax.Array, weights: jax.Array) -> Self:
        """Merge in all shards' batches (Chan et al.). Samples with weight 0 are left out."""
        if not self.active:
            return self
        added = shards.total(weights.sum())
        shares = weights / jnp.maximum(added, 1)
        mean = shards.total(jnp.tensordot(shares, samples, 1))
        variance = shards.total(jnp.tensordot(shares, jnp.square(samples - mean), 1))
        new = added / jnp.maximum(self.count + added, 1)
        shift = mean - self.mean
        return type(self)(
            self.count + added,
            self.mean + new * shift,
            (1 - new) * self.variance + new * variance + new * (1 - new) * shift**2,
        )
