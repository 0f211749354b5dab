"""What the market does to an account: splits, dividends, pauses, delistings and changes of membership."""

from dataclasses import replace

import jax
import pytest

from tests.sim.ledger import GAP, HOLD, market, near, run
from tradewind.sim.records import Reason
from tradewind.sim.step import step


def test_a_split_changes_units_and_open_orders_and_earns_nothing():
    split = market(A=[100, 25], open_A=[100, 25], split_A=[1, 4])
    (row,) = run(split, {"A": 0.5}, held=(20, 0, 0), cash=8_000, stop_loss=0.1)
    assert [row.filled[0], row.units[0], row.cash, row.equity] == near([120, 200, 5_000, 10_000])


def test_a_split_does_not_trigger_a_stop():
    split = market(A=[100, 25, 25], open_A=[100, 25, 25], split_A=[1, 4, 1])
    assert run(split, HOLD, HOLD, held=(20, 0, 0), stop_loss=0.1)[1].units[0] == 80


def test_closing_across_a_split_leaves_no_dust_in_compiled_code():
    odd = market(A=[100, 70], split_A=[1, 1.37], split_B=[1, 1 / 3], split_C=[1, 1.05])
    (row,) = run(odd, dict.fromkeys("ABC", 0), held=(10.1, 20.3, 30.7), by=jax.jit(step))
    assert row.units == [0, 0, 0]


def test_a_dividend_goes_to_those_who_held_before_the_open_and_shorts_pay_it():
    paying = {f"{field}{s}": v for s in "ABC" for field, v in [("", [100, 98]), ("open_", [100, 98])]}
    paying |= {f"dividend_{symbol}": [0, 2] for symbol in "ABC"}
    (row,) = run(market(**paying), {"A": 0, "C": 0.1}, held=(30, -20, 0), cash=9_000, short=True)
    assert [row.cash, row.equity] == near([9_000 + 60 - 40 + 30 * 98 - 10 * 98, 10_000])


def test_a_dividend_on_the_day_of_a_split_is_for_each_new_unit():
    both = market(A=[100, 49], open_A=[100, 49], split_A=[1, 2], dividend_A=[0, 1])
    (row,) = run(both, HOLD, held=(10, 0, 0), cash=0)
    assert [row.cash, row.equity] == near([20, 1_000])


def test_a_paused_holding_is_frozen_at_its_last_close_and_its_orders_lapse():
    paused = market(A=[100, GAP, GAP, 80, 80])
    rows = run(paused, *[{"A": 0}] * 4, held=(50, 0, 0), cash=5_000)
    assert [row.equity for row in rows] == near([10_000, 10_000, 9_000, 9_000])
    assert [row.filled[0] for row in rows] == [0, 0, 0, -50]
    assert [row.why[0] for row in rows] == [Reason.NO_BAR] * 3 + [Reason(0)]


def test_a_frozen_holding_cannot_pay_for_other_assets():
    (row,) = run(market(A=[100, GAP, GAP]), {"A": 0, "B": 1}, first=1, held=(40, 0, 0), cash=6_000)
    assert row.units == near([40, 60, 0])


def test_a_sale_that_a_new_pause_blocks_does_not_overdraw_the_cash():
    (row,) = run(market(A=[100, GAP]), {"A": 0, "B": 1}, held=(40, 0, 0), cash=6_000)
    assert row.units == near([40, 60, 0])
    assert row.why[:2] == [Reason.NO_BAR, Reason.CASH]


def test_an_asset_cannot_be_bought_before_its_first_close():
    rows = run(market(A=[GAP, 50, 50]), {"A": 0.5}, {"A": 0.5})
    assert [row.filled[0] for row in rows] == near([0, 100])


@pytest.mark.parametrize(("units", "proceeds"), [(50, 50 * 70), (-50, -50 * 100)])
def test_a_delisting_is_cashed_out_only_once_it_is_known_and_the_haircut_never_pays_a_short(units, proceeds):
    settings = {"delist_after": 2, "delist_haircut": 0.3, "short": True, "fee_bps": 10, "fixed_fee": 5}
    waiting, cashed, later = run(market(A=[100, GAP, GAP, GAP]), *[HOLD] * 3, held=(units, 0, 0), **settings)
    assert waiting.equity == near(10_000 + 100 * units)
    assert (cashed.units[0], cashed.cash, cashed.why[0]) == (0, near(10_000 + proceeds), Reason.DELISTED)
    assert (later.cash, later.why[0]) == (cashed.cash, Reason(0))


def test_by_default_a_holding_is_cashed_out_after_a_month_of_missing_bars():
    gone = market(A=[100] + [GAP] * 21)
    assert [row.units[0] for row in run(gone, HOLD, HOLD, first=19, held=(50, 0, 0))] == [50, 0]


def test_an_asset_that_leaves_the_universe_is_sold_and_cannot_be_bought():
    leaving = market(A=[100, 100, 90, 90], open_A=[100, 100, 95, 90], member_A=[1, 0, 0, 0])
    _, sold, refused = run(leaving, {"A": 0.5}, HOLD, {"A": 0.5}, fee_bps=10)
    assert [sold.filled[0], sold.cash] == near([-50, 10_000 - 5_005 + 4_750 - 4.75])
    assert refused.filled[0] == 0
    assert sold.why[0] == refused.why[0] == Reason.NOT_A_MEMBER


def test_an_asset_that_leaves_during_a_pause_is_sold_at_its_next_bar():
    leaving = market(A=[100, GAP, 60], member_A=[1, 0, 0])
    (row,) = run(leaving, HOLD, first=1, held=(50, 0, 0))
    assert (row.units[0], row.cash, row.why[0]) == (0, near(13_000), Reason.NOT_A_MEMBER)


def test_data_with_no_open_fills_at_the_next_close():
    closes = market(A=[100, 110])
    (row,) = run(replace(closes, open=closes.close), {"A": 0.5})
    assert [row.price[0], row.equity] == near([110, 10_000])


def test_same_close_fills_earn_the_whole_next_bar():
    (row,) = run(market(A=[100, 110], open_A=[100, 108]), {"A": 0.5}, fill_at="same_close", fee_bps=10)
    assert [row.price[0], row.equity] == near([100, 10_000 + 500 - 5])


def test_a_same_close_buyer_gets_the_next_split_and_dividend():
    both = market(A=[100, 54], open_A=[100, 50], split_A=[1, 2], dividend_A=[0, 1])
    (row,) = run(both, {"A": 0.5}, fill_at="same_close")
    assert [row.units[0], row.equity] == near([100, 5_000 + 100 * 54 + 100])
