import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import tradewind
from tests.markets import small
from tradewind.study import ledger

MARKET = small()


def trials(market=MARKET, **options):
    return tradewind.backtest(market, **{"baseline": "momentum"} | options).verdict["trials"]["total"]


def test_each_new_attempt_counts_and_a_rerun_does_not():
    assert [trials(), trials(), trials(rebalance="3mo"), trials(baseline="min_variance"), trials()] == [
        1,
        1,
        2,
        3,
        3,
    ]
    assert trials(prior_trials=10) == 13
    trials(baseline="equal_weight")  # the anchor is no trial
    assert trials() == 3


def test_only_attempts_on_shared_symbols_and_dates_count():
    assert trials(end="2000-12-29") == 1
    assert trials(start="2000-12-29") == 1
    assert trials(replace(MARKET, symbols=("W", "X", "Y", "Z"))) == 1
    assert trials(replace(small(seed=1), symbols=("A003", "B", "C", "D"))) == 3


def test_picking_among_backtests_afterwards_pays_for_all_of_them():
    first, *_ = (tradewind.backtest(MARKET, baseline="momentum", fee_bps=fee) for fee in range(1, 6))
    assert first.verdict["trials"]["earlier"] == 4


def test_declared_trials_can_take_an_edge_away():
    market = small(strength=0.13)
    alone, searched = (
        tradewind.backtest(market, baseline="signal:f0", prior_trials=n).verdict for n in (0, 10**9)
    )
    assert (alone["label"], searched["label"]) == ("edge", "inconclusive")
    assert (searched["gain"], searched["upper"]) == (alone["gain"], alone["upper"])


def test_runs_that_finish_together_are_all_counted():
    def attempt(key):
        return ledger.Attempt(ledger.location(), {key: "direct"}, ("A",), "2020-01-01", "2020-12-31")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda k: attempt(str(k % 20)).record(), range(40)))
    assert attempt("new").others() == 20


def test_a_damaged_or_newer_ledger_is_refused_and_left_alone():
    path = ledger.location()
    connection = sqlite3.connect(path)
    connection.execute(f"PRAGMA user_version = {ledger.FORMAT + 1}")
    connection.close()
    with pytest.raises(tradewind.UserError, match="newer Tradewind"):
        trials()
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(tradewind.UserError, match="--prior-trials"):
        trials()
    assert path.read_bytes() == b"not a database" * 100
