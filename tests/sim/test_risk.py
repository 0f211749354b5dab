"""Each risk rule against a ledger worked out here, beside the same decisions without it."""

import math

import numpy as np
import pytest

from tests.sim.ledger import GAP, HOLD, market, near, run
from tradewind.sim.records import Reason

FLAT = market(A=[100, 100])
TARGETS = {"A": 0.5, "B": 0.3, "C": -0.2}


@pytest.mark.parametrize(
    ("settings", "units", "reason"),
    [
        ({}, [50, 30, -20], Reason(0)),
        ({"max_position": 0.15}, [15, 15, -15], Reason.POSITION_LIMIT),
        ({"max_position": "A=0.1"}, [10, 30, -20], Reason.POSITION_LIMIT),
        ({"groups": "A=x,C=x,B=y", "max_group": 0.35}, [25, 30, -10], Reason.GROUP_LIMIT),
        ({"groups": "A=x,B=y", "max_group": "x=0.4,y=0"}, [40, 0, -20], Reason.GROUP_LIMIT),
        ({"max_gross": 0.6}, [30, 18, -12], Reason.GROSS_LIMIT),
        ({"max_turnover": 0.2}, [10, 6, -4], Reason.TURNOVER_LIMIT),
    ],
)
def test_a_limit_cuts_the_target_and_says_so(settings, units, reason):
    (row,) = run(FLAT, TARGETS, short=True, **settings)
    assert row.wanted == near([50, 30, -20])
    assert row.units == pytest.approx(units, abs=1e-9)
    assert row.why[0] == reason


@pytest.mark.parametrize(
    "settings", [{"max_position": 0.5}, {"max_gross": 0.5}, {"groups": "A=x", "max_group": 0.5}]
)
def test_a_limit_trims_a_holding_that_drifts_past_it(settings):
    rows = run(market(A=[100, 150, 150]), {"A": 0.5}, HOLD, **settings)
    assert rows[1].units[0] == near(0.5 * 12_500 / 150)


def test_a_frozen_holding_uses_up_its_groups_limit():
    settings = {"groups": "A=x,B=x", "max_group": 0.5, "held": (40, 0, 0), "cash": 6_000}
    assert run(market(A=[100, GAP, GAP]), {"B": 0.5}, first=1, **settings)[0].units == near([40, 10, 0])


def test_the_turnover_limit_counts_both_sides_but_never_delays_a_cut_in_risk():
    invested = {"held": (80, 0, 0), "cash": 2_000, "max_turnover": 0.1}
    assert run(FLAT, {"A": 0, "B": 0.8}, **invested)[0].filled == near([-5, 5, 0])
    assert run(FLAT, HOLD, max_position=0.3, **invested)[0].filled == near([-50, 0, 0])


@pytest.mark.parametrize(("wait", "again"), [(0, 3), (2, 5)])
def test_a_stop_sells_at_the_open_after_the_loss_and_then_waits(wait, again):
    sliding = market(A=[100, 91, 89, 85, 85, 85, 85], open_A=[100, 100, 91, 84, 85, 85, 85])
    decisions = [{"A": 0.5}, HOLD, HOLD] + [{"A": 0.5}] * 3
    rows = run(sliding, *decisions, stop_loss=0.1, stop_loss_wait=wait)
    assert rows[1].filled[0] == 0
    assert (rows[2].filled[0], rows[2].cash, rows[2].why[0]) == (-50, near(9_200), Reason.STOP_LOSS)
    assert [row.units[0] for row in rows[2 : again + 1]] == near([0] * (again - 2) + [4_600 / 85])
    assert run(sliding, *decisions[:3])[2].filled[0] == 0


@pytest.mark.parametrize(("last", "stopped"), [(100, False), (98, True)])
def test_a_stop_is_measured_from_the_mean_price_paid(last, stopped):
    added = market(A=[100, 120, last, last])  # 20 at 100, then 20 at 120: the stop is at 99
    rows = run(added, {"A": 0.2}, {"A": 40 * 120 / 10_400}, HOLD, stop_loss=0.1)
    assert rows[2].units[0] == near(0 if stopped else 40)


def test_a_short_is_stopped_by_a_rise():
    rows = run(market(A=[100, 111, 111]), {"A": -0.5}, HOLD, short=True, stop_loss=0.1)
    assert [rows[1].units[0], rows[1].equity] == near([0, 10_000 - 550])


def test_the_drawdown_limit_is_measured_from_the_peak_and_halts_for_good():
    peaked = market(A=[100, 150, 121, 119, 200, 200], open_A=[100, 100, 150, 121, 118, 200])
    rows = run(peaked, {"A": 1}, HOLD, HOLD, HOLD, {"A": 1}, max_drawdown=0.2)
    assert [row.halted for row in rows] == [False, False, True, True, True]
    assert [row.equity for row in rows] == near([15_000, 12_100, 11_900, 11_800, 11_800])
    assert rows[3].why[0] == rows[4].why[0] == Reason.HALTED


@pytest.mark.parametrize(
    ("targets", "scale"),
    [
        ({"A": 1}, 0.1 / (0.02 * math.sqrt(252))),
        ({"A": 0.5, "B": -0.5}, 1),  # the hedge leaves 7.9% a year, and the rule never scales up
        ({"A": 0.5, "B": 0.5}, 0.1 / (0.015 * math.sqrt(252))),
    ],
)
def test_the_volatility_target_scales_the_book_by_its_recent_risk(targets, scale):
    a, b = (100 * np.cumprod([1] + [1 + move, 1 - move] * 5) for move in (0.02, 0.01))
    (row,) = run(market(A=[*a, 1], B=[*b, 1]), targets, first=10, short=True, target_volatility=0.1)
    units = [targets.get("A") * 10_000 / a[-1], targets.get("B", 0) * 10_000 / b[-1], 0]
    assert row.filled == near([scale * value for value in units])
    assert (Reason.VOLATILITY_TARGET in row.why[0]) == (scale < 1)


@pytest.mark.parametrize(("sell", "kept"), [(1, 0), (0.25, 30), (0, 40)])
def test_a_turbulent_bar_stops_buying_and_sells_down(sell, kept):
    returns = np.random.default_rng(0).normal(0, 0.01, (270, 3))
    returns[268], returns[269] = [0.1, -0.1, 0.1], 0
    closes = 100 * np.cumprod(1 + returns, axis=0)
    made = market(**dict(zip("ABC", closes.T, strict=True)))
    settings = {"turbulence_quantile": 0.9, "turbulence_limit": 20.0, "turbulence_sell": sell}
    calm, rough = (
        run(made, {"A": 0.6, "B": 0.3}, first=bar, held=(40, 0, 0), **settings)[0] for bar in (266, 268)
    )
    assert calm.filled == near(calm.wanted)
    assert rough.units == near([kept, 0, 0])
    assert rough.why[:2] == [Reason.TURBULENCE] * 2
