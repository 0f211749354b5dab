"""The two ways in which a network's outputs become an action."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from tradewind.agents.networks import Network
from tradewind.agents.protocol import Observation


class Squashed(eqx.Module):
    """The action is the tanh of the outputs."""

    network: Network

    def start(self, slots: int) -> Any:
        return self.network.start(slots)

    def __call__(self, memory: Any, observation: Observation, key: Array | None = None) -> tuple[Any, Array]:
        memory, outputs = self.network(memory, observation, key)
        return memory, jnp.tanh(outputs)


class Greedy(eqx.Module):
    """The outputs score the menu, and the best entry is the action."""

    network: Network
    menu: tuple[tuple[float, ...], ...] = eqx.field(static=True)

    def start(self, slots: int) -> Any:
        return self.network.start(slots)

    def __call__(self, memory: Any, observation: Observation) -> tuple[Any, Array]:
        memory, scores = self.network(memory, observation)
        return memory, jnp.array(self.menu, jnp.float32)[scores.argmax(axis=-1)]
