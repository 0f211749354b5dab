"""An agent of your own: evolution strategies (Salimans et al. 2017), in a whole study.

    python examples/own_agent.py

Register it in every program that trains it or opens its model files.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
from jax.flatten_util import ravel_pytree

import tradewind
from tradewind.agents import optimise, registry
from tradewind.agents.episodes import play
from tradewind.agents.networks import network
from tradewind.agents.params import param
from tradewind.agents.policies import Squashed
from tradewind.data import synthetic


class State(NamedTuple):
    policy: Squashed
    optimiser: Any


class Evolution(eqx.Module):
    iterations: int = param(200, "Generations.", traced=True, gt=0)
    pairs: int = param(32, "Pairs of opposite changes tried in a generation.", gt=0)
    spread: float = param(0.1, "Size of the changes.", search=(0.02, 0.3), gt=0)
    learning_rate: float = param(0.03, "First step size.", search=(0.003, 0.1), gt=0)

    def updates(self):
        return self.iterations

    def policy(self, spec, key):
        if spec.discrete:
            raise tradewind.UserError("evolution needs continuous actions.")
        return Squashed(network("shared", spec, (8,), spec.actions, key))

    def init(self, env, policy, key):
        return State(policy, optimise.start(policy))

    def update(self, env, state, key, progress):
        weights, rebuild = ravel_pytree(state.policy)

        def try_pair(key):
            change_key, episode_key = jax.random.split(key)
            change = self.spread * jax.random.normal(change_key, weights.shape)
            up, down = (
                play(env, rebuild(weights + c), episode_key).rewards.mean() for c in (change, -change)
            )
            return (down - up) * change, (up + down) / 2

        slopes, rewards = jax.vmap(try_pair)(jax.random.split(key, self.pairs))
        rate = self.learning_rate * (1 - progress)
        learned = optimise.descend(state.policy, rebuild(slopes.mean(axis=0)), state.optimiser, rate)
        return State(*learned), {"reward": rewards.mean(), "loss": -rewards.mean()}


registry.register("evolution", Evolution())

if __name__ == "__main__":
    results = tradewind.run(synthetic.noisy_cosine(1000), agent="evolution", seeds=2, retrain="never")
    print(results.metrics)
