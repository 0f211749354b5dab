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
    """Keep it out of conditionals, or XLA copies it at every step."""

    rows: Any
    cursor: Array
    filled: Array

    @classmethod
    def empty(cls, batch: Any, batches: int) -> "Replay":
        """Room for `batches` additions shaped like `batch`, so that none straddles the end of the ring."""
        rows = jax.tree.map(lambda x: jnp.zeros((batches * x.shape[0], *x.shape[1:]), x.dtype), batch)
        return cls(rows, jnp.int32(0), jnp.int32(0))

    def add(self, batch: Any) -> "Replay":
        size, count = _length(self.rows), _length(batch)
        rows = jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, self.cursor, 0), self.rows, batch
        )
        return Replay(rows, (self.cursor + count) % size, jnp.minimum(self.filled + count, size))

    def sample(self, draws: Array) -> Any:
        """One row for each of `draws`, which are uniform in [0, 1)."""
        picks = jnp.minimum((draws * self.filled).astype(jnp.int32), self.filled - 1)
        return jax.tree.map(lambda rows: rows.at[picks].get(mode="promise_in_bounds"), self.rows)


def _length(rows: Any) -> int:
    return len(jax.tree.leaves(rows)[0])
