"""Networks that map an observation to a few outputs for each slot."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from tradewind.agents.protocol import Observation, Spec

Kind = Literal["shared", "flat"]


class Dense(eqx.Module):
    weight: Array
    bias: Array

    def __init__(self, inputs: int, outputs: int, key: Array, gain: float = 1.0) -> None:
        limit = gain * (3 / max(inputs, 1)) ** 0.5
        self.weight = jax.random.uniform(key, (inputs, outputs), jnp.float32, -limit, limit)
        self.bias = jnp.zeros(outputs, jnp.float32)

    def __call__(self, x: Array) -> Array:
        if len(self.bias) <= 2:  # on a CPU, so narrow a product is quicker a column at a time
            return jnp.stack([x @ column for column in self.weight.T], axis=-1) + self.bias
        return x @ self.weight + self.bias


class MLP(eqx.Module):
    layers: tuple[Dense, ...]

    def __init__(self, sizes: Sequence[int], key: Array, gain: float) -> None:
        shapes = list(itertools.pairwise(sizes))
        gains = [1.0] * (len(shapes) - 1) + [gain]
        keys = jax.random.split(key, len(shapes))
        self.layers = tuple(Dense(*shape, k, g) for shape, k, g in zip(shapes, keys, gains, strict=True))

    def __call__(self, x: Array, activation: Callable[[Array], Array] = jnp.tanh) -> Array:
        for layer in self.layers[:-1]:
            x = activation(layer(x))
        return self.layers[-1](x)


class Network(eqx.Module):
    """Maps memory and an observation to new memory and [slot, outputs]. `key` turns dropout on."""

    def start(self, slots: int) -> Any:
        return None

    def __call__(self, memory: Any, observation: Observation, key: Array | None = None) -> tuple[Any, Array]:
        raise NotImplementedError


class Shared(Network):
    """One MLP for every slot, so that each slot's experience trains all, and any number of slots fits."""

    mlp: MLP

    def __call__(self, memory: Any, observation: Observation, key: Array | None = None) -> tuple[Any, Array]:
        shared = jnp.broadcast_to(observation.shared, (len(observation.slots), len(observation.shared)))
        # Unlike tanh, a rectifier is not an odd function, so it finds even and product signals from the start.
        return memory, self.mlp(jnp.concatenate([observation.slots, shared], axis=1), jax.nn.relu)


class Flat(Network):
    """A plain MLP over all slots at once. It fits only the slots that it was trained on."""

    mlp: MLP

    def __call__(self, memory: Any, observation: Observation, key: Array | None = None) -> tuple[Any, Array]:
        outputs = self.mlp(jnp.concatenate([observation.slots.ravel(), observation.shared]))
        return memory, outputs.reshape(len(observation.slots), -1)


def network(
    kind: Kind,
    spec: Spec,
    hidden: Sequence[int],
    outputs: int,
    key: Array,
    gain: float = 0.01,
    dropout: float = 0.0,
) -> Network:
    """A new network. `gain` scales its last layer; a small one starts a policy near the zero action."""
    if kind == "flat":
        return Flat(MLP([spec.slots * spec.features + spec.shared, *hidden, spec.slots * outputs], key, gain))
    return Shared(MLP([spec.features + spec.shared, *hidden, outputs], key, gain))
