"""Each reward against published values or a ledger worked out here."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.sim.episodes import play
from tests.sim.ledger import market, near
from tradewind.runtime import exact
from tradewind.sim.rewards import REWARDS, Moments, Tick, differential_sharpe

TICK = Tick(
    net=-0.02,
    anchor=0.01,
    equity=900.0,
    first_equity=800.0,
    peak=1_000.0,
    moments=Moments(0.001, 1e-4, 5e-5),
    turnover=0.1,
    exposure=0.75,
    unrealised=0.05,
    last=True,
    volatility=0.01,
    recent_volatility=0.025,
    risk_aversion=2.0,
    tracking_aversion=6.0,
)
EXPECTED = {
    "utility": -0.03 - (2 * (0.0004 - 0.0001) + 6 * 0.0009) / 2,
    "value_change": -18,
    "log_return": math.log(0.98),
    "excess_return": -0.03,
    "sharpe": -0.02 / math.sqrt(0.000103 - 0.00079**2),
    "differential_sharpe": (1e-4 * -0.021 - 0.001 * 3e-4 / 2) / 99e-6**1.5,
    "sortino": -0.02 / math.sqrt(0.0000535),
    "drawdown_penalty": math.log(0.98) - 0.018 / 2,
    "volatility_scaled": -0.008,
    "shaped": -0.02 - 0.02 * 0.01 * 0.25 + 0.01 * 0.05 + (882 / 800 - 1),
}
SWINGS = market(A=[100, 110, 99, 104, 95], open_A=[100, 102, 108, 97, 105], B=[50, 49, 52, 51, 55])
ACTIONS = [[0.3, -0.2, 0], [-0.5, 0.4, 0.1], [0.2, 0.2, -1], [0, 0, 0]]


def rewards(*arguments, **settings):
    return [float(outcome.reward) for outcome in play(*arguments, **settings)[1]]


@pytest.mark.parametrize("name", REWARDS)
def test_each_reward_matches_its_formula(name):
    with exact():
        assert float(REWARDS[name](TICK)) == near(EXPECTED[name])


def test_the_differential_sharpe_ratio_follows_moody_and_saffell():
    moments, seen = TICK.moments, []
    with exact():
        for net in (0.01, -0.02, 0.005, 0):
            seen.append(float(differential_sharpe(TICK._replace(net=net, moments=moments))))
            moments = moments.after(net)
    assert seen == near([0.9136707411, -2.3136092748, 0.4438280506, -0.0460846083])
    assert moments[:2] == pytest.approx((0.00091110591, 0.0001011978), rel=1e-9)


@pytest.mark.parametrize("name", REWARDS)
def test_a_book_with_no_risk_gets_a_finite_reward_and_gradient(name):
    idle = TICK._replace(moments=Moments(0.0, 0.0, 0.0), volatility=1e-5, recent_volatility=0.0)
    assert np.isfinite(jax.value_and_grad(lambda net: REWARDS[name](idle._replace(net=net)))(0.0)).all()


def test_log_returns_add_up_to_the_net_log_return():
    accounts, outcomes = play(SWINGS, *ACTIONS, task="scores", reward="log_return", fee_bps=25, spread_bps=10)
    assert sum(outcome.reward for outcome in outcomes) == near(math.log(accounts[-1].equity / 10_000))


def test_a_fee_lowers_reward_and_equity_by_exactly_itself():
    def first(fee_bps):
        accounts, outcomes = play(SWINGS, [0.5, 0, 0], task="shares", reward="value_change", fee_bps=fee_bps)
        return [float(accounts[0].equity), float(outcomes[0].reward)]

    assert first(0) == near([10_400, 400])
    assert first(10) == near([10_400 - 5.1, 400 - 5.1])


def test_the_step_reproduces_the_worked_reward_of_zhang_zohren_and_roberts():
    # Their positions of -1/2.5 and 1/2, ten times over: 0.75 of profit less 0.18 of costs.
    rising = market(A=[100, 100, 101.5])
    settings = {"task": "shares", "max_shares": 16, "reward": "value_change", "short": True, "fee_bps": 20}
    assert rewards(rising, [-4 / 16, 0, 0], [9 / 16, 0, 0], **settings)[1] / 10 == near(0.57)


def test_volatility_scaling_follows_the_market_and_not_the_books_own_past():
    def last(*earlier):
        actions = *earlier, [0.5, 0, 0]
        scaled, plain = (
            rewards(SWINGS, *actions, task="shares", reward=reward)[-1]
            for reward in ("volatility_scaled", lambda tick: tick.net)
        )
        return scaled / plain

    equal = np.array([0.1 - 0.02, -0.1 + 3 / 49, 5 / 99 - 1 / 52, -9 / 104 + 4 / 51]) / 3
    variance = equal.var()
    for value in equal[:2]:
        variance += 2 / 61 * (value**2 - variance)
    assert last([0, 0, 0], [0, 0, 0]) == near(equal.std() / math.sqrt(variance))
    assert last([0.3, 0.5, 0], [0, 0, 0]) == near(equal.std() / math.sqrt(variance))


def test_holding_the_anchor_earns_no_excess():
    settings = {"task": "scores", "fill_at": "same_close"}
    for name in ("excess_return", "utility"):
        assert rewards(SWINGS, *[[0, 0, 0]] * 4, reward=name, **settings) == near([0] * 4)


def test_a_users_reward_is_one_function_of_the_tick():
    def churn(tick):
        return jnp.where(tick.last, tick.exposure, -tick.turnover)

    assert rewards(SWINGS, [0.5, 0, 0], [0, 0, 0], task="shares", reward=churn) == near(
        [-0.51, 4_950 / 9_850]
    )
