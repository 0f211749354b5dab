"""The one gradient step. Its rates are arguments, so that they can be traced and scheduled."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

_MEMORY = 0.9, 0.999


def start(weights: Any) -> optax.OptState:
    return optax.scale_by_adam().init(weights)


def descend(
    weights: Any,
    gradients: Any,
    state: Any,
    rate: Array | float,
    *,
    decay: Any = None,
    max_norm: Array | float | None = None,
) -> tuple[Any, optax.OptState]:
    """One step of AdamW, after clipping the gradient's norm. `decay` is a number, or a tree prefix of them."""
    if max_norm is not None:
        shrink = jnp.minimum(1, max_norm / (optax.tree.norm(gradients) + 1e-12))
        gradients = optax.tree.scale(shrink, gradients)
    # Optax's own update divides three times for each weight, which is a tenth of a small batch's time.
    count = state.count + 1
    mean = optax.tree.update_moment(gradients, state.mu, _MEMORY[0], 1)
    square = optax.tree.update_moment(gradients, state.nu, _MEMORY[1], 2)
    first, second = (1 / (1 - jnp.float32(memory) ** count) for memory in _MEMORY)
    steps = jax.tree.map(lambda m, v: first * m * jax.lax.rsqrt(second * v + 1e-16), mean, square)
    state = optax.ScaleByAdamState(count, mean, square)
    if decay is not None:
        steps = jax.tree.map(lambda s, d, w: s + d * w, steps, jax.tree.broadcast(decay, weights), weights)
    return jax.tree.map(lambda weight, step: weight - rate * step, weights, steps), state
