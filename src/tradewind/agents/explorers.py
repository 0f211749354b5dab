"""A policy with chance added, for the agents that learn from the probabilities of their own actions.

An explorer turns noise and a network's [..., slot, outputs] into a *draw*, and a draw into an action. The
noise does not depend on the policy, so a whole rollout's is made at once.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from tradewind.agents.policies import Greedy, Squashed
from tradewind.agents.protocol import Spec


class Normal(eqx.Module):
    """Normal noise before the tanh. The tanh's Jacobian cancels in every ratio, so it is left out."""

    policy: Squashed
    log_deviation: Array
    """[actions]"""

    def noise(self, key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.normal(key, (*shape, len(self.log_deviation)), jnp.float32)

    def draw(self, outputs: Array, noise: Array) -> Array:
        return outputs + jnp.exp(self.log_deviation) * noise

    def action(self, draw: Array) -> Array:
        return jnp.tanh(draw)

    def log_probability(self, outputs: Array, draw: Array) -> Array:
        """[..., slot], up to a constant."""
        errors = jnp.unstack(draw - outputs, axis=-1)  # sums along so short an axis are slow
        first, *rest = (
            -((x * jnp.exp(-log)) ** 2) / 2 - log for x, log in zip(errors, self.log_deviation, strict=True)
        )
        return sum(rest, first)

    def entropy(self, outputs: Array) -> Array:
        """[..., slot], up to a constant."""
        return jnp.broadcast_to(self.log_deviation.sum(), outputs.shape[:-1])


class Softmax(eqx.Module):
    """An entry of the menu, with the outputs as log odds."""

    policy: Greedy

    def noise(self, key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.gumbel(key, (*shape, len(self.policy.menu)), jnp.float32)

    def draw(self, outputs: Array, noise: Array) -> Array:
        return (outputs + noise).argmax(axis=-1)

    def action(self, draw: Array) -> Array:
        return jnp.array(self.policy.menu, jnp.float32)[draw]

    def log_probability(self, outputs: Array, draw: Array) -> Array:
        return (jax.nn.log_softmax(outputs) * jax.nn.one_hot(draw, outputs.shape[-1])).sum(-1)

    def entropy(self, outputs: Array) -> Array:
        return -(jax.nn.softmax(outputs) * jax.nn.log_softmax(outputs)).sum(-1)


Explorer = Normal | Softmax


def explorer(policy: Squashed | Greedy, spec: Spec, deviation: Array | float) -> Explorer:
    if isinstance(policy, Greedy):
        return Softmax(policy)
    return Normal(policy, jnp.full(spec.actions, jnp.log(deviation), jnp.float32))
