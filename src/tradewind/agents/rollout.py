"""Many copies of a problem, stepped together. A copy whose episode ends starts another."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tradewind.agents.protocol import Env, Outcome


class Step(NamedTuple):
    """Each field has the copy first."""

    states: Any
    """Where the next actions are taken: `reached`, or a first state if the episode has ended."""
    reached: Any
    """Where the actions led. Values are bootstrapped from here, unless the outcome is `terminated`."""
    outcome: Outcome

    @property
    def ended(self) -> Array:
        return self.outcome.terminated | self.outcome.truncated


def where(condition: Array, chosen: Any, otherwise: Any) -> Any:
    """Choose between two pytrees, by a condition on their leading axes."""

    def choose(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, b.ndim)), a, b)

    return jax.tree.map(choose, chosen, otherwise)


def reset(env: Env, key: Array, copies: int) -> Any:
    return jax.vmap(env.reset)(jax.random.split(key, copies))


def step(env: Env, states: Any, actions: Array, key: Array) -> Step:
    """Apply actions of shape [copy, slot, actions]."""
    keys = jax.random.split(jax.random.fold_in(key, 0), len(actions))
    reached, outcome = jax.vmap(env.step)(states, actions, keys)
    ended = outcome.terminated | outcome.truncated

    def restart() -> Any:
        return where(ended, reset(env, jax.random.fold_in(key, 1), len(actions)), reached)

    # A reset draws random numbers and can cost more than a step, and most steps need none.
    return Step(jax.lax.cond(ended.any(), restart, lambda: reached), reached, outcome)
