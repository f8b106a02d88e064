"""Gated recurrent units (Cho et al., 2014), in front of an MLP."""

from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from surefoot.learn.networks import MLP, Activation


class GRU(eqx.Module):
    """Each map gives the reset gate, the update gate and the candidate, side by side."""

    from_input: MLP
    from_state: MLP

    @property
    def width(self) -> int:
        return len(self.from_state.weights[0])

    def advance(self, mapped: jax.Array, state: jax.Array) -> jax.Array:
        """`mapped` is `from_input`'s result, which a whole sequence can get in one product."""
        new, old = jnp.split(mapped, 3, axis=-1), jnp.split(self.from_state(state), 3, axis=-1)
        reset, keep = jax.nn.sigmoid(new[0] + old[0]), jax.nn.sigmoid(new[1] + old[1])
        return keep * state + (1 - keep) * jnp.tanh(new[2] + reset * old[2])

    def over_time(self, inputs: jax.Array, first: jax.Array, carried: jax.Array) -> jax.Array:
        def step(state: jax.Array, now: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            state = self.advance(now[0], now[1] * state)
            return state, state

        return jax.lax.scan(step, first, (self.from_input(inputs), carried))[1]


class RecurrentNetwork(eqx.Module):
    """The head also sees the input itself, so what needs no memory is learned as fast as ever."""

    cells: tuple[GRU, ...]
    head: MLP

    @classmethod
    def create(
        cls,
        widths: Sequence[int],
        sizes: Sequence[int],
        activation: Activation,
        *,
        output_gain: float,
        rng: np.random.Generator,
    ) -> Self:
        """`widths` are the cells'. `sizes` are the head's, with the first counting the input."""

        def linear(before: int, width: int) -> MLP:
            return MLP.create([before, 3 * width], activation, output_gain=1.0, rng=rng)

        cells = tuple(
            GRU(linear(before, width), linear(width, width))
            for before, width in zip((sizes[0], *widths), widths, strict=False)
        )
        sizes = [sizes[0] + widths[-1], *sizes[1:]]
        return cls(cells, MLP.create(sizes, activation, output_gain=output_gain, rng=rng))

    @property
    def state_size(self) -> int:
        return sum(cell.width for cell in self.cells)

    def __call__(self, x: jax.Array, state: jax.Array) -> tuple[jax.Array, jax.Array]:
        """One step: the output, and the next state."""
        below, states = x, []
        for cell, own in zip(self.cells, self._by_cell(state), strict=True):
            below = cell.advance(cell.from_input(below), own)
            states.append(below)
        return self.head(jnp.concatenate([x, below], axis=-1)), jnp.concatenate(states, axis=-1)

    def over_time(self, x: jax.Array, first: jax.Array, carried: jax.Array) -> jax.Array:
        """The outputs for a sequence. The state is cleared wherever `carried` is false."""
        below = x
        for cell, own in zip(self.cells, self._by_cell(first), strict=True):
            below = cell.over_time(below, own, carried)
        return self.head(jnp.concatenate([x, below], axis=-1))

    def _by_cell(self, state: jax.Array) -> list[jax.Array]:
        return jnp.split(state, np.cumsum([cell.width for cell in self.cells[:-1]]), axis=-1)
