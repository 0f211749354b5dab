"""FrozenLake's values were computed apart from this code, and match Gymnasium's noted optima of 0.74 and 0.91."""

import gymnasium
import numpy as np
import pytest

from tradewind.agents.tabular import Finite, evaluate, policy_iteration, td_lambda, value_iteration
from tradewind.errors import UserError

VALUES = [
    *(0.542026, 0.498803, 0.470696, 0.456852),
    *(0.558451, 0, 0.358348, 0),
    *(0.591799, 0.643080, 0.615208, 0),
    *(0, 0.741720, 0.862837, 0),
]
BEST = {0: 0, 1: 3, 2: 3, 3: 3, 4: 0, 8: 3, 9: 1, 10: 0, 13: 2, 14: 1}


def lake(name="4x4", **settings):
    return Finite.from_gymnasium(gymnasium.make("FrozenLake-v1", map_name=name, **settings))


@pytest.mark.parametrize("solve", [value_iteration, policy_iteration])
def test_finds_the_best_values_and_actions(solve):
    values, policy = solve(lake(), 0.99)
    np.testing.assert_allclose(values, VALUES, atol=1e-6)
    assert {state: policy[state] for state in BEST} == BEST
    assert policy[6] in (0, 2)


@pytest.mark.parametrize("solve", [value_iteration, policy_iteration])
@pytest.mark.parametrize(
    ("discount", "small", "large", "tolerance"),
    [
        (0.9, 0.068891, 0.006411, 1e-6),
        (0.95, 0.180472, 0.048250, 1e-6),
        (0.99, 0.5420259320, 0.4146403618, 1e-10),
    ],
)
def test_start_values(solve, discount, small, large, tolerance):
    assert solve(lake(), discount).values[0] == pytest.approx(small, abs=tolerance)
    assert solve(lake("8x8"), discount).values[0] == pytest.approx(large, abs=tolerance)
    assert solve(lake(is_slippery=False), discount).values[0] == pytest.approx(discount**5)


@pytest.mark.parametrize(
    ("name", "limit", "unlimited", "best", "discounted", "random"),
    [("4x4", 100, 14 / 17, 0.744190, 0.740165, 0.013940), ("8x8", 200, 1, 0.913220, 0.862955, 0.001901)],
)
def test_success_rates_with_and_without_the_time_limit(name, limit, unlimited, best, discounted, random):
    problem = lake(name)
    policy = value_iteration(problem, 0.99).policy
    averaged = Finite(*(table.mean(axis=1, keepdims=True) for table in problem))
    assert value_iteration(problem, 1).values[0] == pytest.approx(unlimited, abs=1e-6)
    assert value_iteration(problem, 1, limit).values[0] == pytest.approx(best, abs=1e-6)
    assert evaluate(problem, policy, 1, limit)[0] == pytest.approx(discounted, abs=1e-6)
    assert value_iteration(averaged, 1, limit).values[0] == pytest.approx(random, abs=1e-6)


@pytest.mark.parametrize("trace_decay", [0, 0.8])
def test_td_lambda_finds_the_values_that_a_time_limit_hides(trace_decay):
    policy = value_iteration(lake(), 0.99).policy
    env = gymnasium.make("FrozenLake-v1", max_episode_steps=30)
    estimate = td_lambda(env, policy.item, 0.99, trace_decay, episodes=1500)
    np.testing.assert_allclose(
        estimate[[0, 4, 8, 9, 13, 14]], np.take(VALUES, [0, 4, 8, 9, 13, 14]), atol=0.08
    )


def test_traces_carry_a_reward_back_along_the_path():
    route = {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2}
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    estimate = td_lambda(env, route.get, 0.9, 0.5, episodes=1, rate=1.0)
    np.testing.assert_allclose(estimate[list(route)], 0.45 ** np.arange(5, -1, -1))


def test_endless_undiscounted_rewards_are_refused():
    with pytest.raises(UserError, match="discount"):
        policy_iteration(Finite(np.ones((1, 1, 1)), np.ones((1, 1))), 1)
