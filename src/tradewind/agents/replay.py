"""A ring of past steps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tradewind.agents.protocol import Observation


class Transition(NamedTuple):
    """Steps of a problem. Each field has the step first."""

    observation: Observation
    choice: Array
    """[slot, actions], or for a discrete agent [slot]: an index into the menu."""
    reward: Array
    credit: Array
    terminated: Array
    reached: Observation
    """What the step led to, even if the episode then ended."""


class Replay(NamedTuple):
    """XLA may copy all of it if it passes through a conditional, or if one loop body both writes and samples it."""

    rows: Any
    cursor: Array
    filled: Array

    @classmethod
    def empty(cls, like: Any, size: int) -> "Replay":
        """Rows of zeros, in which no slot is active. `size` must be a multiple of the rows in an addition."""
        rows = jax.tree.map(lambda x: jnp.zeros((size, *x.shape[1:]), x.dtype), like)
        return cls(rows, jnp.int32(0), jnp.int32(0))

    def add(self, batch: Any) -> "Replay":
        size, count = _length(self.rows), _length(batch)
        rows = jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, self.cursor, 0), self.rows, batch
        )
        return Replay(rows, (self.cursor + count) % size, jnp.minimum(self.filled + count, size))

    def picks(self, key: Array, shape: tuple[int, ...]) -> Array:
        """Random rows among those filled."""
        return jax.random.randint(key, shape, 0, jnp.maximum(self.filled, 1), jnp.int32)

    def sample(self, picks: Array) -> Any:
        return jax.tree.map(lambda rows: rows.at[picks].get(mode="promise_in_bounds"), self.rows)


def _length(rows: Any) -> int:
    return len(jax.tree.leaves(rows)[0])
