"""Shorts, leverage, interest, funding, margin calls and ruin, against ledgers worked out here."""

import pytest

from tests.sim.ledger import GAP, HOLD, market, near, run
from tradewind.sim.records import Reason


def test_a_long_only_account_sells_no_more_than_it_holds():
    (row,) = run(market(A=[100, 90]), {"A": -0.5}, held=(10, 0, 0), cash=9_000)
    assert (row.wanted[0], row.filled[0], row.why[0]) == (near(-60), -10, Reason.LONG_ONLY)


def test_a_short_profits_from_a_fall_and_pays_borrow_at_each_close():
    falling = market(A=[100, 90, 80, 85])
    opened, kept, covered = run(falling, {"A": -0.5}, HOLD, {"A": 0}, short=True, borrow_bps=504, fee_bps=10)
    cash = 10_000 + 5_000 - 5 - 0.0002 * 50 * 90
    assert [opened.units[0], opened.cash, opened.equity] == near([-50, cash, cash - 4_500])
    cash -= 0.0002 * 50 * 80
    assert [kept.cash, kept.equity] == near([cash, cash - 4_000])
    assert [covered.units[0], covered.equity] == near([0, cash - 4_000 - 4])


def test_a_reversal_is_one_order_with_one_fee():
    (row,) = run(market(A=[100, 90]), {"A": -0.3}, held=(50, 0, 0), cash=5_000, short=True, fixed_fee=3)
    assert [row.filled[0], row.fee[0], row.equity] == near([-80, 3, 10_000 - 3 + 300])


@pytest.mark.parametrize(
    ("leverage", "units"), [(1, [75, -25, 0]), (1.5, [112.5, -37.5, 0]), (3, [150, -50, 0])]
)
def test_targets_beyond_the_leverage_keep_their_proportions(leverage, units):
    (row,) = run(market(A=[100, 100]), {"A": 1.5, "B": -0.5}, short=True, leverage=leverage)
    assert row.units == near(units)
    assert (Reason.LEVERAGE in row.why[0]) == (leverage < 2)


def test_leverage_is_measured_on_the_equity_left_after_costs():
    (row,) = run(market(A=[100, 100]), {"A": 2}, leverage=2, fee_bps=10)
    assert row.units[0] == near(20_000 / 100.2)
    assert row.units[0] * 100 / row.equity == near(2)


def test_borrowed_cash_pays_the_cash_rate_and_the_margin():
    rows = run(market(A=[100, 110, 110]), {"A": 1.5}, HOLD, leverage=2, interest_bps=252, margin_bps=504)
    assert [row.cash for row in rows] == near([-5_000 * 1.0003, -5_000 * 1.0003**2])
    assert rows[0].equity == near(150 * 110 - 5_001.5)


def test_cash_earns_the_rate_known_at_the_close_before():
    rates = market(A=[100] * 4, columns={"rate": [GAP, 5.04, GAP, 99]})
    rows = run(rates, HOLD, HOLD, HOLD, interest_column="rate", interest_bps=252)
    assert [row.cash for row in rows] == near([10_001, 10_001 * 1.0002, 10_001 * 1.0002**2])


def test_longs_pay_funding_and_shorts_receive_it():
    swaps = market(A=[100, 110, 110], B=[100, 90, 90], columns={"funding": [0.5, 0.001, -0.002]})
    first, second = run(swaps, {"A": 0.5, "B": -0.2}, HOLD, short=True, funding_column="funding")
    net = 50 * 110 - 20 * 90
    assert [first.cash, second.cash] == near([7_000 - 0.001 * net, 7_000 + 0.001 * net])


def test_a_neutral_book_cuts_its_larger_side():
    (row,) = run(market(A=[100, 100]), {"A": 0.4, "B": 0.2, "C": -0.3}, neutral=True)
    assert row.units == near([20, 10, -30])
    assert row.why == [Reason.NEUTRAL, Reason.NEUTRAL, Reason(0)]


def test_a_neutral_book_is_balanced_around_a_frozen_holding():
    paused = market(A=[100, GAP, GAP])
    (row,) = run(paused, {"B": 0.3, "C": -0.3}, first=1, held=(20, 0, 0), cash=8_000, neutral=True)
    assert row.units == near([20, 10, -30])


def test_a_margin_call_cuts_the_book_back_to_its_leverage():
    crash = market(A=[100, 70, 60, 60])
    _, above, called = run(crash, {"A": 2}, HOLD, HOLD, leverage=2)
    assert above.filled[0] == 0  # equity was 4,000 of 14,000, and is now 2,000 of 12,000
    assert [called.units[0], called.equity] == near([2 * 2_000 / 60, 2_000])
    assert called.why[0] == Reason.MARGIN_CALL
    assert run(crash, {"A": 2}, HOLD, HOLD, leverage=2, maintenance=0.1)[2].filled[0] == 0


def test_adding_to_one_asset_of_a_book_that_drifted_over_its_leverage_does_not_sell_it():
    drifted = {"held": (210, 10, 0), "cash": -12_000, "leverage": 2}
    (row,) = run(market(A=[100, 100]), {"B": 0.11}, **drifted)
    assert row.filled == near([0, 0, 0])
    assert Reason.LEVERAGE in row.why[1]


def test_ruin_closes_the_book_and_ends_trading_even_if_the_price_comes_back():
    squeeze = market(A=[100, 250, 100, 100], open_A=[100, 100, 150, 100])
    ruined, closed, after = run(squeeze, {"A": -1}, HOLD, {"A": 0.5}, short=True)
    assert (ruined.equity, ruined.halted) == (near(-5_000), True)
    assert (closed.units[0], closed.equity, closed.why[0]) == (0, near(5_000), Reason.HALTED)
    assert (after.filled[0], after.why[0], after.halted) == (0, Reason.HALTED, True)


def test_a_long_only_account_that_funding_ruined_stays_halted():
    drained = market(A=[100, 100, 300, 300], open_A=[100, 100, 300, 300], columns={"funding": [0, 1.5, 0, 0]})
    ruined, closed, after = run(drained, {"A": 1}, HOLD, {"A": 1}, funding_column="funding")
    assert ruined.halted
    assert closed.equity > 0
    assert after.filled[0] == 0
