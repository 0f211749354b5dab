"""On-policy experience: gather it, and estimate how much better than expected each action did."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tradewind.agents import rollout
from tradewind.agents.explorers import Explorer
from tradewind.agents.networks import Network
from tradewind.agents.pooling import Parts, Pooled, parts
from tradewind.agents.protocol import Env, Observation, Outcome


class Learner(NamedTuple):
    """All that gradients train."""

    actor: Explorer
    critic: Network | None
    """It gives a value for each slot, or one for them all."""


class Position(NamedTuple):
    """Where each copy of the problem has got to."""

    states: Any
    memory: tuple[Any, Any]
    """The actor's and the critic's."""


class Experience(NamedTuple):
    """Each field is [time, copy, ...]."""

    observation: Observation | Parts
    outputs: Array
    draw: Array
    outcome: Outcome
    bootstrap: Array | None
    """The value of the state that was reached, where time ran out or the rollout stopped; otherwise 0."""


def _blank(learner: Learner, slots: int) -> tuple[Any, Any]:
    return learner.actor.policy.start(slots), learner.critic and learner.critic.start(slots)


def start(env: Env, learner: Learner, key: Array, copies: int, twins: int) -> Position:
    memory = jax.tree.map(lambda x: jnp.repeat(x[None], copies, axis=0), _blank(learner, env.spec.slots))
    return Position(rollout.reset(env, key, copies, twins), memory)


def gather(
    env: Env, learner: Learner, at: Position, key: Array, steps: int, twins: int
) -> tuple[Position, Experience]:
    actor, critic = learner
    copies, slots = len(jax.tree.leaves(at.states)[0]), env.spec.slots

    def observe(states: Any) -> Any:
        observation = jax.vmap(env.observe)(states)
        return (
            parts(observation, env.spec, twins) if isinstance(actor.policy.network, Pooled) else observation
        )

    def advance(at: Position, given: tuple[Array, Array, Array]) -> tuple[Position, Experience]:
        noise, key, last = given
        observation = observe(at.states)
        actor_memory, outputs = actor.policy.network(at.memory[0], observation)
        draw = actor.draw(outputs, noise)
        step = rollout.step(env, at.states, actor.action(draw), key, twins)

        critic_memory = bootstrap = None
        if critic is not None:
            critic_memory, values = critic(at.memory[1], observation)
            cut = (step.outcome.truncated | last) & ~step.outcome.terminated

            def look_ahead() -> Array:
                _, values = critic(critic_memory, observe(step.reached))
                return jnp.where(cut[:, None], values[..., 0], 0)

            bootstrap = jax.lax.cond(cut.any(), look_ahead, lambda: jnp.zeros_like(values[..., 0]))

        memory = rollout.where(step.ended, _blank(learner, slots), (actor_memory, critic_memory))
        return Position(step.states, memory), Experience(observation, outputs, draw, step.outcome, bootstrap)

    noise_key, step_key = jax.random.split(key)
    noise = actor.noise(noise_key, (steps, copies, slots))
    return jax.lax.scan(
        advance, at, (noise, jax.random.split(step_key, steps), jnp.arange(steps) == steps - 1)
    )


def unroll(network: Any, memory: Any, observation: Observation | Parts, ended: Array) -> Array:
    """The outputs for observations of shape [row, step, ...], from each row's memory at its first step."""
    if memory is None:
        return network(None, observation)[1]

    def advance(memory: Any, given: tuple[Observation, Array]) -> tuple[Any, Array]:
        memory, outputs = network(memory, given[0])
        return rollout.where(given[1], network.start(outputs.shape[1]), memory), outputs

    steps = jax.tree.map(lambda x: x.swapaxes(0, 1), (observation, ended))
    return jax.lax.scan(advance, memory, steps)[1].swapaxes(0, 1)


def advantages(
    rewards: Array, values: Array, bootstrap: Array, ended: Array, discount: Any, trace: Any
) -> Array:
    """Generalised advantage estimates (Schulman et al. 2016). All arrays have time first, and broadcast.

    `values` are of the states in which the actions were taken. Nothing flows back across the end of an
    episode, or of the rollout, except `bootstrap`.
    """
    following = jnp.concatenate([values[1:], jnp.zeros_like(values[:1])])
    surprises = rewards + discount * (jnp.where(ended, 0, following) + bootstrap) - values

    def back(later: Array, given: tuple[Array, Array]) -> tuple[Array, Array]:
        advantage = given[0] + discount * trace * jnp.where(given[1], 0, later)
        return advantage, advantage

    return jax.lax.scan(back, jnp.zeros_like(surprises[0]), (surprises, ended), reverse=True)[1]
