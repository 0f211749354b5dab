"""The parts of networks. Their weights are float32 wherever they run."""

import itertools
from collections.abc import Callable, Sequence
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

Activation = Literal["relu", "tanh"]

KEEP = 0.9
"""The most of an LSTM cell that outlasts a step. Cells then settle within a short training episode."""


class Dense(eqx.Module):
    weight: Array
    """[output, input]: on a CPU its gradient is quicker this way round."""
    bias: Array

    def __init__(self, inputs: int, outputs: int, key: Array, gain: float = 1.0) -> None:
        limit = gain * (3 / max(inputs, 1)) ** 0.5
        self.weight = jax.random.uniform(key, (inputs, outputs), jnp.float32, -limit, limit).T
        self.bias = jnp.zeros(outputs, jnp.float32)

    def __call__(self, x: Array) -> Array:
        if len(self.bias) <= 2:  # on a CPU, so narrow a product is quicker an output at a time
            return jnp.stack([x @ row for row in self.weight], axis=-1) + self.bias
        return jnp.inner(x, self.weight) + self.bias

    def of_columns(self, x: Array) -> Array:
        return self.weight @ x + self.bias[:, None]


class MLP(eqx.Module):
    layers: tuple[Dense, ...]
    activation: Activation = eqx.field(static=True)
    dropout: float = eqx.field(static=True)

    def __init__(
        self, sizes: Sequence[int], key: Array, gain: float, activation: Activation, dropout: float = 0.0
    ) -> None:
        shapes = list(itertools.pairwise(sizes))
        gains = [1.0] * (len(shapes) - 1) + [gain]
        keys = jax.random.split(key, len(shapes))
        self.layers = tuple(Dense(*shape, k, g) for shape, k, g in zip(shapes, keys, gains, strict=True))
        self.activation, self.dropout = activation, dropout

    def __call__(self, x: Array, key: Array | None = None) -> Array:
        """`key` turns dropout on."""
        return self.after_first(self.layers[0](x), key)

    def by_column(self, x: Array, key: Array | None = None) -> Array:
        """The same with the rows along the last axis, which on a CPU is twice as quick for many short rows."""
        first = self.layers[0]
        hidden = jnp.inner(first.weight, x.reshape(-1, x.shape[-1])) + first.bias[:, None]
        return self.after_first(hidden, key, Dense.of_columns).T.reshape(*x.shape[:-1], -1)

    def after_first(
        self, x: Array, key: Array | None = None, apply: Callable[[Dense, Array], Array] = Dense.__call__
    ) -> Array:
        """The outputs, from those of the first layer."""
        for depth, layer in enumerate(self.layers[1:]):
            x = getattr(jax.nn, self.activation)(x)
            if key is not None and self.dropout:
                x = eqx.nn.Dropout(self.dropout)(x, key=jax.random.fold_in(key, depth))
            x = apply(layer, x)
        return x


class Cell(eqx.Module):
    """An LSTM cell whose input gate is one less its forget gate (Greff et al. 2017).

    The cell is then a moving average of numbers in [-1, 1], and cannot drift however long it runs.
    """

    gates: Dense

    def __init__(self, inputs: int, width: int, key: Array) -> None:
        self.gates = Dense(inputs + width, 3 * width, key)

    def start(self, rows: int) -> tuple[Array, Array]:
        blank = jnp.zeros((rows, len(self.gates.bias) // 3), jnp.float32)
        return blank, blank

    def __call__(self, memory: tuple[Array, Array], x: Array) -> tuple[Array, Array]:
        """The new output and cell."""
        output, cell = memory
        forget, show, new = jnp.split(self.gates(jnp.concatenate([x, output], axis=-1)), 3, axis=-1)
        # The offsets spread the cells over short and long spans, and weight decay cannot undo them.
        keep = KEEP * jax.nn.sigmoid(forget + jnp.linspace(0, 4, cell.shape[-1], dtype=jnp.float32))
        cell = keep * cell + (1 - keep) * jnp.tanh(new)
        return jax.nn.sigmoid(show) * jnp.tanh(cell), cell


class SelfAttention(eqx.Module):
    """One head of scaled dot-product attention (Vaswani et al. 2017)."""

    projection: Dense

    def __init__(self, inputs: int, width: int, key: Array) -> None:
        self.projection = Dense(inputs, 3 * width, key)

    def __call__(self, x: Array, visible: Array) -> Array:
        """For each row, a weighted mean over the `visible` rows."""
        queries, keys, values = jnp.split(self.projection(x), 3, axis=-1)
        scores = queries @ keys.mT / keys.shape[-1] ** 0.5
        return jax.nn.softmax(jnp.where(visible[..., None, :], scores, -1e9)) @ values
