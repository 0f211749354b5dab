from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest

from tests.agents.problems import MENU, Harvest, Recall, Target, episodes, mean_reward
from tradewind.agents import registry, training
from tradewind.agents.protocol import Observation, Outcome, Spec
from tradewind.errors import UserError

OPTIMAL_REWARD = 0.309924


class Book(NamedTuple):
    signal: jax.Array
    position: jax.Array
    time: jax.Array


class GarleanuPedersen(eqx.Module):
    """Gârleanu and Pedersen 2013, with γ = σ = b = 1, λ = 10 and φ = 0.1. The position is 4 × the action."""

    horizon: int = eqx.field(static=True)

    @property
    def spec(self):
        return Spec(1, 2, 0, 1, MENU, self.horizon, differentiable=True, own=(1, 0))

    def reset(self, key):
        return Book(jax.random.normal(key, (1,)), jnp.zeros(1), jnp.int32(0))

    def observe(self, book):
        return Observation(jnp.stack([book.signal, book.position], axis=1), jnp.zeros(0), jnp.ones(1, bool))

    def step(self, book, action, key):
        position, (noise, shock) = 4 * action[:, 0], jax.random.normal(key, (2,))
        reward = position * (book.signal + noise) - position**2 / 2 - 10 * (position - book.position) ** 2 / 2
        book = Book(0.9 * book.signal + (1 - 0.9**2) ** 0.5 * shock, position, book.time + 1)
        return book, Outcome(reward[0], reward, jnp.array(False), book.time >= self.horizon)


class ClosedForm(eqx.Module):
    def start(self, slots):
        return None

    def __call__(self, memory, observation):
        signal, position = observation.slots[:, :1], observation.slots[:, 1:]
        return None, (position + 0.2701562119 * (0.7873047352 * signal - position)) / 4


def trained(env, **params):
    return training.train(registry.make("direct", params), env, jax.random.key(0)).policy


def test_defaults_earn_nine_tenths_of_the_garleanu_pedersen_optimum():
    long_run = GarleanuPedersen(4000)
    assert mean_reward(long_run, ClosedForm()) == pytest.approx(OPTIMAL_REWARD, abs=0.004)
    assert mean_reward(long_run, trained(GarleanuPedersen(32))) > 0.9 * OPTIMAL_REWARD


@pytest.mark.parametrize("network", ["shared", "flat", "lstm", "attention"])
def test_every_network_learns_with_dropout(network):
    assert mean_reward(Target(), trained(Target(), network=network, dropout=0.1)) > 0.97


def test_gradients_reach_back_through_memory():
    earned = episodes(Recall(), trained(Recall(), network="lstm")).rewards.sum(axis=1)
    assert earned.min() > 0  # with no memory, what one cue earns the other loses


@pytest.mark.parametrize("env", [Target(discrete=True), Harvest()])
def test_a_problem_without_gradients_is_refused(env):
    with pytest.raises(UserError, match="direct needs"):
        trained(env)
