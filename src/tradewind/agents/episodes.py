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
    """One episode of `env.spec.horizon` steps, with no exploration."""

    def advance(carry: Any, keys: Array) -> tuple[Any, Any]:
        state, memory, running = carry
        memory, action = policy(memory, env.observe(state), *([keys[0]] if dropout else []))
        following, outcome = env.step(state, action, keys[1])
        reward = jnp.where(running, outcome.reward, 0)
        running &= ~(outcome.terminated | outcome.truncated)
        return (following, memory, running), (state, action, reward)

    keys = jax.random.split(key, (env.spec.horizon + 1, 2))
    first = env.reset(keys[0, 0]), policy.start(env.spec.slots), jnp.array(True)
    (last, _, _), (states, actions, rewards) = jax.lax.scan(advance, first, keys[1:])
    return Episode(states, actions, rewards, last)
