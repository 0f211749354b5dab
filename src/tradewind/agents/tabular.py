"""Small exact references for a finite problem whose rules are known (Sutton and Barto, chapters 4 and 12)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tradewind.errors import UserError

_TOLERANCE = 1e-13


class Finite(NamedTuple):
    moves: np.ndarray
    """[state, action, state]: the chance of going on from each state. What is short of 1 ends the episode."""
    rewards: np.ndarray
    """[state, action]: the mean reward."""

    @classmethod
    def from_gymnasium(cls, env: Any) -> "Finite":
        """From an environment that lists its outcomes in `P`, as FrozenLake does. Time limits are left out."""
        shape = env.observation_space.n, env.action_space.n
        moves, rewards = np.zeros((*shape, shape[0])), np.zeros(shape)
        for state, action in np.ndindex(shape):
            for chance, reached, reward, ended in env.unwrapped.P[state][action]:
                moves[state, action, reached] += chance * (not ended)
                rewards[state, action] += chance * reward
        return cls(moves, rewards)

    def action_values(self, values: np.ndarray, discount: float) -> np.ndarray:
        return self.rewards + discount * self.moves @ values


class Solution(NamedTuple):
    values: np.ndarray
    """[state]"""
    policy: np.ndarray
    """[state]: a best first action."""


def value_iteration(problem: Finite, discount: float, steps: int | None = None) -> Solution:
    """The best values with `steps` left, or else with no time limit."""
    best = Solution(np.zeros(len(problem.rewards)), np.zeros(len(problem.rewards), int))
    for _ in range(100_000 if steps is None else steps):
        choices = problem.action_values(best.values, discount)
        before, best = best.values, Solution(choices.max(axis=1), choices.argmax(axis=1))
        if steps is None and np.allclose(best.values, before, rtol=_TOLERANCE, atol=_TOLERANCE):
            return best
    if steps is None:
        raise UserError("The values do not settle. Lower the discount, or give a number of steps.")
    return best


def evaluate(problem: Finite, policy: np.ndarray, discount: float, steps: int | None = None) -> np.ndarray:
    """The exact values of `policy`, which gives an action for each state."""
    states = np.arange(len(policy))
    moves, rewards = problem.moves[states, policy], problem.rewards[states, policy]
    if steps is not None:
        return value_iteration(Finite(moves[:, None], rewards[:, None]), discount, steps).values
    if not discount < 1:
        raise UserError("With no time limit, the discount must be under 1.")
    return np.linalg.solve(np.eye(len(states)) - discount * moves, rewards)


def policy_iteration(problem: Finite, discount: float) -> Solution:
    policy = np.zeros(len(problem.rewards), int)
    while True:
        values = evaluate(problem, policy, discount)
        choices = problem.action_values(values, discount)
        # Changing only for a clear gain stops rounding from swapping equal actions for ever.
        better = choices.max(axis=1) - values > 1e-10 * np.abs(values).max()
        if not better.any():
            return Solution(values, policy)
        policy = np.where(better, choices.argmax(axis=1), policy)


def td_lambda(
    env: Any,
    policy: Callable[[int], int],
    discount: float,
    trace_decay: float,
    *,
    episodes: int = 2000,
    rate: float = 0.1,
    seed: int = 0,
) -> np.ndarray:
    """Estimate the values of `policy` by playing a Gymnasium environment with numbered states.

    `trace_decay` is λ: 0 learns from one step, and 1 from whole returns. Traces accumulate, the step size
    falls linearly from `rate` to 0, and an episode cut by a time limit is bootstrapped.
    """
    values = np.zeros(env.observation_space.n)
    for episode in range(episodes):
        state, _ = env.reset(seed=None if episode else seed)
        traces, terminated, truncated = np.zeros_like(values), False, False
        while not (terminated or truncated):
            reached, reward, terminated, truncated, _ = env.step(policy(state))
            error = reward + discount * values[reached] * (not terminated) - values[state]
            traces *= discount * trace_decay
            traces[state] += 1
            values += rate * (1 - episode / episodes) * error * traces
            state = reached
    return values
