"""Many copies of a problem, stepped together. A copy whose episode ends starts another.

Neighbouring copies may be *twins*: they get the same random draws, and so differ only by their actions.
"""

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


def _keys(key: Array, copies: int, twins: int) -> Array:
    return jnp.repeat(jax.random.split(key, copies // twins), twins)


def reset(env: Env, key: Array, copies: int, twins: int = 1) -> Any:
    return jax.vmap(env.reset)(_keys(key, copies, twins))


def step(env: Env, states: Any, actions: Array, key: Array, twins: int = 1) -> Step:
    """Apply actions of shape [copy, slot, actions]. When a twin's episode ends, the others' are cut short."""
    reached, outcome = jax.vmap(env.step)(
        states, actions, _keys(jax.random.fold_in(key, 0), len(actions), twins)
    )
    ended = (outcome.terminated | outcome.truncated).reshape(-1, twins).any(axis=1).repeat(twins)
    outcome = outcome._replace(truncated=ended & ~outcome.terminated)

    def restart() -> Any:
        return where(ended, reset(env, jax.random.fold_in(key, 1), len(actions), twins), reached)

    # A reset draws random numbers and can cost more than a step, and most steps need none.
    return Step(jax.lax.cond(ended.any(), restart, lambda: reached), reached, outcome)
