"""Choosing from the menu: what `dqn` and `q_table` share."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from tradewind.agents.bellman import outputs
from tradewind.agents.offpolicy import OffPolicy
from tradewind.agents.params import param
from tradewind.agents.protocol import Observation, Spec
from tradewind.errors import UserError

_EXPLORING = 0.3  # of the training


def taken(scores: Array, choice: Array) -> Array:
    """The score of each choice. Unlike indexing, its gradient needs no scatter, which is slow."""
    return jnp.where(choice[..., None] == jnp.arange(scores.shape[-1]), scores, 0).sum(axis=-1)


class Chooser(OffPolicy):
    """An agent whose policy is `Greedy`, and which explores by choosing at random."""

    epsilon: float = param(0.3, "The chance of a random choice, once it has fallen from 1.", ge=0, le=1)

    def menu(self, spec: Spec) -> tuple[tuple[float, ...], ...]:
        if len(spec.menu) < 2:
            raise UserError("This agent picks from a menu of actions, and the task has none.")
        return spec.menu

    def explore(self, learner: Any, observation: Observation, key: Array, progress: Array) -> Array:
        scores = outputs(learner.policy.network, observation)
        chance = jnp.maximum(1 - progress / _EXPLORING, self.epsilon)
        gamble, pick = jax.random.uniform(key, (2, *scores.shape[:-1]), jnp.float32)
        return jnp.where(gamble < chance, (pick * scores.shape[-1]).astype(jnp.int32), scores.argmax(axis=-1))

    def action(self, spec: Spec, choice: Array) -> Array:
        return jnp.array(spec.menu, jnp.float32)[choice]
