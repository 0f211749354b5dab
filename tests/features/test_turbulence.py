from dataclasses import replace

import numpy as np
import pytest

from tests.features.markets import without
from tradewind.data import synthetic
from tradewind.features.turbulence import turbulence


def from_returns(returns):
    return synthetic.from_closes(np.cumprod(np.vstack([np.ones_like(returns[:1]), 1 + returns]), axis=0))


def normal(bars, assets):
    rng = np.random.default_rng(0)
    return 0.01 * (rng.standard_normal((bars, assets)) + rng.standard_normal((bars, 1)))


@pytest.mark.parametrize(("last", "expected"), [((0.02, 0.01), 1.25), ((0.02, -0.01), 5.0)])
def test_two_assets_give_the_worked_values(last, expected):
    # A window with mean 0, volatilities of 2% and 1%, and a correlation of 0.6.
    white = np.tile([[1, 1], [1, -1], [-1, 1], [-1, -1]], (63, 1)) * np.sqrt(251 / 252)
    window = white @ np.array([[0.02, 0.006], [0, 0.008]])
    index = turbulence(from_returns(np.vstack([window, last])))
    assert np.isnan(index[:-1]).all()
    assert index[-1] == pytest.approx(expected, rel=1e-6)


def test_each_bar_is_measured_against_the_window_before_it():
    returns = normal(1400, 6)
    index = turbulence(from_returns(returns))
    for bar in (252, 763, 764, 765, 1399):
        window = returns[bar - 252 : bar]
        gap = returns[bar] - window.mean(axis=0)
        assert index[bar + 1] == pytest.approx(gap @ np.linalg.inv(np.cov(window.T)) @ gap, rel=1e-5)


def test_normal_returns_follow_the_scaled_f_distribution():
    index = turbulence(from_returns(normal(8000, 30)))[253:]
    assert index.mean() == pytest.approx(34.3631, rel=0.01)
    assert np.quantile(index, [0.75, 0.9]) == pytest.approx([40.0983, 46.9457], rel=0.02)


@pytest.mark.parametrize("assets", [1, 50, 640])
def test_a_crash_stands_out_at_any_width(assets):
    returns = normal(600, assets)
    returns[500] = -np.abs(returns[500])
    returns[500] -= 0.1
    index = turbulence(from_returns(returns), per_asset=True)
    assert np.nanargmax(index) == 501
    assert 0.8 < np.delete(index, 501)[253:].mean() < 1.5


def test_listings_pauses_twins_and_flat_prices_raise_no_alarm():
    returns = normal(900, 10)
    returns[:, 0], returns[:, 1] = 0, returns[:, 2]
    returns[500:560, 3] = 0.02  # it triples while paused
    market = without(without(from_returns(returns), slice(500, 561), 3), slice(400), 4)
    index = turbulence(market, per_asset=True)[253:]
    assert np.isfinite(index).all() and index.max() < 5


def test_later_listings_leave_earlier_values_alone_even_past_the_pooling_limit():
    market = without(from_returns(normal(700, 120)), slice(500), slice(20, None))
    before = turbulence(market.take(slice(500), slice(20)))
    np.testing.assert_array_equal(turbulence(market)[:500], before)


def test_only_members_count():
    market = from_returns(normal(400, 4))
    members = replace(market, member=np.tile([True, True, False, False], (401, 1)))
    np.testing.assert_array_equal(turbulence(members), turbulence(market.take(assets=slice(2))))
