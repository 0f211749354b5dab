"""Whole episodes under a policy, for scoring it and for learning through the environment."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tradewind.agents.protocol import Env


class Episode(NamedTuple):
    """Each field has time first. `states` are those in which the actions were taken."""

    states: Any
    actions: Array
    rewards: Array
    """Zero after the episode has ended."""
    last: Any
    """The state after the last step."""


def play(env: Env, policy: Any, key: Array, *, dropout: bool = False) -> Episode:
    """One episode of `env.spec.horizon` steps, with no exploration.

    A vector of keys plays one for each, along a second axis. The policy must then take a batch, as ours do.
    """

    def each(function: Any) -> Any:
        return jax.vmap(function) if key.ndim else function

    def advance(carry: Any, keys: Array) -> tuple[Any, Any]:
        state, memory, running = carry
        memory, action = policy(memory, each(env.observe)(state), *([keys.ravel()[0]] if dropout else []))
        following, outcome = each(env.step)(state, action, keys[..., 1])
        reward = each(lambda on, earned: jnp.where(on, earned, 0))(running, outcome.reward)
        running &= ~(outcome.terminated | outcome.truncated)
        return (following, memory, running), (state, action, reward)

    def begin(key: Array) -> tuple[Any, Array]:
        keys = jax.random.split(key, (env.spec.horizon + 1, 2))
        return (env.reset(keys[0, 0]), policy.start(env.spec.slots), jnp.array(True)), keys[1:]

    first, keys = each(begin)(key)
    (last, _, _), (states, actions, rewards) = jax.lax.scan(advance, first, keys.swapaxes(0, key.ndim))
    return Episode(states, actions, rewards, last)
