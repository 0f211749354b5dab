"""The one gradient step. Its rates are arguments, so that they can be traced and scheduled."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

_ADAM = optax.scale_by_adam()


def start(weights: Any) -> optax.OptState:
    return _ADAM.init(weights)


def descend(
    weights: Any,
    gradients: Any,
    state: optax.OptState,
    rate: Array | float,
    *,
    decay: Any = None,
    max_norm: Array | float | None = None,
) -> tuple[Any, optax.OptState]:
    """One step of AdamW, after clipping the gradient's norm. `decay` is a number, or a tree prefix of them."""
    if max_norm is not None:
        shrink = jnp.minimum(1, max_norm / (optax.tree.norm(gradients) + 1e-12))
        gradients = optax.tree.scale(shrink, gradients)
    steps, state = _ADAM.update(gradients, state)
    if decay is not None:
        steps = jax.tree.map(lambda s, d, w: s + d * w, steps, jax.tree.broadcast(decay, weights), weights)
    return jax.tree.map(lambda weight, step: weight - rate * step, weights, steps), state
