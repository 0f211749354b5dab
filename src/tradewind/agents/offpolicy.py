"""The one off-policy loop: act, remember, and learn from a sample of what is remembered.

Sizes count *slot steps*: one slot's part in one step. So the same settings do about the same work, in the
same memory, on one slot and on many.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from tradewind.agents import rollout
from tradewind.agents.params import param
from tradewind.agents.protocol import Env, Metrics, Observation, Spec
from tradewind.agents.replay import Replay, Transition

ROUND = 20
"""Steps in one `update`."""


class State(NamedTuple):
    learner: Any
    """What the algorithm keeps: any pytree with a `policy`."""
    replay: Replay
    states: Any

    @property
    def policy(self) -> Any:
        return self.learner.policy


class OffPolicy(eqx.Module):
    """An algorithm adds `policy`, `learner`, `explore` and `learn`."""

    steps: int = param(10_000, f"Steps of each copy of the problem, in rounds of {ROUND}.", traced=True, gt=0)
    gather: int = param(512, "Slot steps gathered at once; this sets the number of copies.", gt=0, le=2**16)
    batch: int = param(1024, "Slot steps behind each gradient step.", gt=0, le=2**20)
    gradient_steps: int = param(1, "Gradient steps after each step.", gt=0)
    replay: int = param(131_072, "Slot steps remembered.", gt=0, le=2**24)
    discount: float = param(0.85, "Worth of a reward one step later.", search=(0.5, 0.97), ge=0, lt=1)

    def learner(self, spec: Spec, policy: Any, key: Array) -> Any:
        raise NotImplementedError

    def explore(self, learner: Any, observation: Observation, key: Array, progress: Array) -> Array:
        """The choice of each copy."""
        raise NotImplementedError

    def action(self, spec: Spec, choice: Array) -> Array:
        return choice

    def notice(self, learner: Any, latest: Transition) -> Any:
        """A look at each step as it happens."""
        return learner

    def learn(self, learner: Any, batch: Transition, key: Array, progress: Array) -> tuple[Any, Array]:
        """The learner after one gradient step, and its loss."""
        raise NotImplementedError

    def copies(self, spec: Spec) -> int:
        return -(-self.gather // spec.slots)

    def updates(self) -> int:
        return -(-self.steps // ROUND)

    def init(self, env: Env, policy: Any, key: Array) -> State:
        learner_key, reset_key = jax.random.split(key)
        copies = self.copies(env.spec)
        learner, states = self.learner(env.spec, policy, learner_key), rollout.reset(env, reset_key, copies)
        _, latest = jax.eval_shape(self._act, env, learner, states, key, jnp.float32(0))
        rounds = -(-self.replay // (ROUND * copies * env.spec.slots))
        return State(learner, Replay.empty(latest, rounds * ROUND * copies), states)

    def update(self, env: Env, state: State, key: Array, progress: Array) -> tuple[State, Metrics]:
        """A round of steps. They join the buffer at its end, so the first round has nothing to learn from."""

        def learn(learner: Any, lesson: tuple[Array, Array]) -> tuple[Any, Array]:
            return self.learn(learner, state.replay.sample(lesson[0]), lesson[1], progress)

        def advance(carry: Any, inputs: Any) -> tuple[Any, Any]:
            (learner, states), (act_key, lessons) = carry, inputs
            states, latest = self._act(env, learner, states, act_key, progress)
            learner, losses = jax.lax.scan(learn, self.notice(learner, latest), lessons)
            return (learner, states), (latest, losses)

        # Each call for random numbers has a fixed cost, so a round's keys and samples are drawn together.
        act_key, sample_key, learn_key = jax.random.split(key, 3)
        shape, rows = (ROUND, self.gradient_steps), -(-self.batch // env.spec.slots)
        lessons = state.replay.picks(sample_key, (*shape, rows)), jax.random.split(learn_key, shape)
        (learner, states), (gathered, losses) = jax.lax.scan(
            advance, (state.learner, state.states), (jax.random.split(act_key, ROUND), lessons)
        )
        replay = state.replay.add(jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), gathered))
        return State(learner, replay, states), {"reward": gathered.reward.mean(), "loss": losses.mean()}

    def _act(
        self, env: Env, learner: Any, states: Any, key: Array, progress: Array
    ) -> tuple[Any, Transition]:
        explore_key, step_key = jax.random.split(key)
        observe = jax.vmap(env.observe)
        observation = observe(states)
        choice = self.explore(learner, observation, explore_key, progress)
        step = rollout.step(env, states, self.action(env.spec, choice), step_key)
        reward, credit, terminated, _ = step.outcome
        return step.states, Transition(observation, choice, reward, credit, terminated, observe(step.reached))
