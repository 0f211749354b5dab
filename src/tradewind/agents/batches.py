"""How a rollout is laid out and dealt into batches. Arrays are [row, step, ...]; a batch takes whole rows."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def to_rows(tree: Any, sets: int | None) -> Any:
    """From [time, copy, ...] to a row for each of the `sets` of twins at each time or, with None, for each copy."""
    if sets is None:
        return jax.tree.map(lambda x: x.swapaxes(0, 1), tree)
    return jax.tree.map(lambda x: x.reshape(len(x) * sets, x.shape[1] // sets, *x.shape[2:]), tree)


def deal(key: Array, rows: int, size: int, epochs: int) -> Array:
    """[batch, size] row numbers. An epoch uses no row twice, and leaves out fewer than `size`.

    Each run of neighbouring rows is dealt across the batches from a random start. That mixes them as well
    as a shuffle does, without its sort.
    """
    count = rows // size
    draws = jax.random.randint(key, (epochs, 1, size + 1), 0, rows)
    dealt = jnp.arange(size) * count + (jnp.arange(count)[:, None] + draws[..., 1:]) % count
    return ((dealt + draws[..., :1]) % rows).reshape(-1, size)


def take(tree: Any, rows: Array) -> Any:
    """Those rows of each array. They must exist."""

    def of(x: Array) -> Array:
        flat = jax.lax.collapse(x, 1).at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return flat.reshape(len(rows), *x.shape[1:])

    return jax.tree.map(of, tree)
