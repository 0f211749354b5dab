"""A problem's slots as the flat observations and actions that Gymnasium agents expect."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax import Array

from tradewind.agents.protocol import Observation, Spec
from tradewind.errors import UserError

BOUND = 10.0
"""Observations are of order 1, and are clipped to this."""


def observation_space(spec: Spec) -> spaces.Box:
    return spaces.Box(-BOUND, BOUND, (spec.slots * spec.features + spec.shared,), np.float32)


def action_space(spec: Spec) -> spaces.Space:
    if not spec.discrete:
        return spaces.Box(-1.0, 1.0, (spec.slots * spec.actions,), np.float32)
    if spec.slots == 1:
        return spaces.Discrete(len(spec.menu))
    return spaces.MultiDiscrete([len(spec.menu)] * spec.slots)


def flatten(observation: Observation) -> Array:
    """Each slot's inputs in turn, then the shared ones."""
    parts = [observation.slots.ravel(), observation.shared]
    return jnp.concatenate(parts, dtype=jnp.float32).clip(-BOUND, BOUND)


def action_size(spec: Spec) -> int:
    return spec.slots * (1 if spec.discrete else spec.actions)


def as_numbers(action: Any, shape: tuple[int, ...]) -> np.ndarray:
    """An action of any of the spaces, as a float32 array of its own: JAX may go on reading the memory."""
    try:
        return np.array(action, np.float32).reshape(shape)
    except (TypeError, ValueError):
        raise UserError(f"An action must be numbers of shape {shape}, not {action!r:.80}.") from None


def decode(spec: Spec, numbers: Array) -> Array:
    """The action of shape [slot, actions]. Numbers beyond the Box are clipped to it."""
    if spec.discrete:
        return jnp.asarray(spec.menu, jnp.float32)[numbers.astype(jnp.int32)]
    return numbers.reshape(spec.slots, spec.actions).clip(-1, 1)


def valid(spec: Spec, numbers: Any) -> Any:
    """For NumPy or JAX numbers. NaN would spread through an account, and JAX would clamp a wrong choice."""
    if spec.discrete:
        return ((numbers >= 0) & (numbers < len(spec.menu)) & (numbers == numbers.round())).all()
    return (numbers == numbers).all()


def invalid(spec: Spec) -> UserError:
    if spec.discrete:
        return UserError(f"Each choice in an action must be a whole number from 0 to {len(spec.menu) - 1}.")
    return UserError("The action holds NaN. The policy has probably diverged.")
