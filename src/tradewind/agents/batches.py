"""How a rollout is laid out and dealt into batches. Arrays are [row, step, ...]; a batch takes whole rows."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from tradewind.agents.networks import Flat
from tradewind.agents.protocol import Observation, Spec


def to_rows(tree: Any, twins: int | None) -> Any:
    """From [time, copy, ...] to a row for each set of twins at each time or, with None, for each copy."""
    if twins is None:
        return jax.tree.map(lambda x: x.swapaxes(0, 1), tree)
    return jax.tree.map(lambda x: x.reshape(len(x) * x.shape[1] // twins, twins, *x.shape[2:]), tree)


def deal(key: Array, rows: int, size: int, epochs: int) -> Array:
    """[batch, size] row numbers. An epoch uses no row twice, and leaves out fewer than `size`.

    Each run of neighbouring rows is dealt across the batches from a random start. That mixes them as well
    as a shuffle does, without its sort.
    """
    count = rows // size
    draws = jax.random.randint(key, (epochs, 1, size + 1), 0, rows)
    dealt = jnp.arange(size) * count + (jnp.arange(count)[:, None] + draws[..., 1:]) % count
    return ((dealt + draws[..., :1]) % rows).reshape(-1, size)


class Pooled(eqx.Module):
    """A flat network's inputs, with those that twins have in common kept, and multiplied, only once."""

    common: Array
    """[row, 1, input]"""
    own: Array
    """[row, twin, input]"""
    active: Array
    spec: Spec = eqx.field(static=True)

    @classmethod
    def of(cls, observation: Observation, spec: Spec) -> "Pooled":
        """From observations of shape [row, twin, ...]."""
        slots, shared, active = observation
        # A problem that names no inputs as its own has promised nothing about the rest.
        if active.shape[1] == 1 or not any(spec.own):
            spec = replace(spec, own=(spec.features, spec.shared))
        return cls(_split(spec, slots[:, :1], shared[:, :1])[0], _split(spec, slots, shared)[1], active, spec)

    def through(self, network: Flat) -> Array:
        """The network's outputs, [row, twin, slot, outputs]."""
        first, spec = network.mlp.layers[0], self.spec
        if self.common.size:
            slots, shared = jnp.split(first.weight, [spec.slots * spec.features], axis=1)
            common, own = _split(spec, slots.reshape(-1, spec.slots, spec.features), shared)
            x = jnp.inner(self.common, common) + first.bias + jnp.inner(self.own, own)
        else:
            x = first(self.own)
        return network.mlp.after_first(x).reshape(*x.shape[:2], network.slots, -1)


def _split(spec: Spec, slots: Array, shared: Array) -> tuple[Array, Array]:
    """The inputs that do not depend on earlier actions and those that do, each flattened."""
    a, b = spec.features - spec.own[0], spec.shared - spec.own[1]
    return (
        jnp.concatenate([jax.lax.collapse(slots[..., :a], -2), shared[..., :b]], axis=-1),
        jnp.concatenate([jax.lax.collapse(slots[..., a:], -2), shared[..., b:]], axis=-1),
    )
