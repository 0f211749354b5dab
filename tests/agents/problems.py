"""Small problems with known answers. None is a market, so solving them takes only the protocol."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from tradewind.agents.episodes import play
from tradewind.agents.protocol import Observation, Outcome, Spec

MENU = ((0.0,), (-1.0,), (1.0,))


class State(NamedTuple):
    x: Array
    """[slot]"""
    time: Array


def _first(x):
    return State(x.astype(jnp.float32), jnp.int32(0))


def _seen(*inputs):
    slots = jnp.stack(inputs, axis=1, dtype=jnp.float32)
    return Observation(slots, jnp.zeros(1, jnp.float32), jnp.ones(len(slots), bool))


def _outcome(credit, *, terminated=False, truncated=False):
    return Outcome(credit.mean(), credit, jnp.asarray(terminated), jnp.asarray(truncated))


class Target(eqx.Module):
    """A contextual bandit. Each slot sees x and earns 1 - 2·(action - best(x))², which is 1 at best.

    Doing nothing earns 0.57, or -0.33 if discrete.
    """

    slots: int = eqx.field(default=3, static=True)
    discrete: bool = eqx.field(default=False, static=True)

    @property
    def spec(self):
        return Spec(self.slots, 1, 1, 1, MENU, 8, self.discrete, differentiable=not self.discrete)

    def best(self, x):
        return -x if self.discrete else -0.8 * x

    def reset(self, key):
        if self.discrete:
            return _first(jax.random.randint(key, (self.slots,), -1, 2))
        return _first(jax.random.uniform(key, (self.slots,), minval=-1))

    def observe(self, state):
        return _seen(state.x)

    def step(self, state, action, key):
        credit = 1 - 2 * (action[:, 0] - self.best(state.x)) ** 2
        time = state.time + 1
        return State(self.reset(key).x, time), _outcome(credit, truncated=time >= self.spec.horizon)


class Harvest(eqx.Module):
    """Sowing costs 0.5 now and pays 2 on the next step, but every episode is one step long.

    If the clock cut it short, the best action is +1 (for any discount over 0.25), and only an agent that
    bootstraps from the state it reached can know. If the task itself `ends`, the best action is -1.
    """

    ends: Array | bool = False
    discrete: bool = eqx.field(default=False, static=True)

    @property
    def spec(self):
        return Spec(1, 1, 1, 1, MENU, 1, self.discrete, own=(1, 0))

    def value(self, sown, discount):
        """Of the best policy."""
        return 2 * sown + (0.5 if self.ends else (2 * discount - 0.5) / (1 - discount))

    def reset(self, key):
        return _first(jax.random.uniform(key, (1,), minval=-1))

    def observe(self, state):
        return _seen(state.x)

    def step(self, state, action, key):
        credit = 2 * state.x - 0.5 * action[:, 0]
        outcome = _outcome(credit, terminated=self.ends, truncated=jnp.logical_not(self.ends))
        return State(action[:, 0], state.time + 1), outcome


class Recall(eqx.Module):
    """A cue of ±1 is shown on the first step alone. The last step pays cue × action.

    An episode earns 1 at best, and 0 on average without memory.
    """

    steps: int = eqx.field(default=6, static=True)
    discrete: bool = eqx.field(default=False, static=True)

    @property
    def spec(self):
        return Spec(1, 2, 1, 1, MENU, self.steps, self.discrete, differentiable=not self.discrete)

    def reset(self, key):
        return _first(jax.random.rademacher(key, (1,)))

    def observe(self, state):
        return _seen(state.x * (state.time == 0), (state.time == self.steps - 1)[None])

    def step(self, state, action, key):
        last = state.time == self.steps - 1
        return State(state.x, state.time + 1), _outcome(last * state.x * action[:, 0], terminated=last)


@eqx.filter_jit
def episodes(env, policy, count=256):
    """Episodes with no exploration, each field [episode, step, ...]."""
    return jax.vmap(lambda key: play(env, policy, key))(jax.random.split(jax.random.key(99), count))


def mean_reward(env, policy):
    """For each step."""
    return float(episodes(env, policy).rewards.mean())


def mean_action(env, policy):
    return float(episodes(env, policy).actions.mean())
