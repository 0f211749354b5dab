import numpy as np
import pandas as pd
import pytest

import tradewind
from tests.markets import QUICK, TEST_START, small

CHANGE = 300


def bars(freq):
    market = small()
    later = pd.date_range(market.times[CHANGE], periods=len(market) - CHANGE, freq=freq)
    return market.to_frame().assign(time=market.times[:CHANGE].append(later).repeat(len(market.symbols)))


def test_a_later_calendar_changes_no_earlier_trade_but_sets_the_year_of_the_figures(study):
    changed = tradewind.run(bars("D"), test_start=TEST_START, workers=1, **QUICK)
    early = [run.trades[run.trades["time"] < small().times[CHANGE]] for run in (study[0], changed)]
    assert len(early[0]) > 20
    pd.testing.assert_frame_equal(*(trades.reset_index(drop=True) for trades in early), check_exact=True)
    assert changed.summary["periods_per_year"] == pytest.approx(340 / (40 / 252 + 300 / 365), rel=0.03)


def test_borrow_follows_the_calendar():
    data = bars("D").assign(open=100.0, high=100.0, low=100.0, close=100.0)
    weights = pd.DataFrame({"time": data["time"][:1], "symbol": "A000", "weight": -1.0})
    equity = tradewind.backtest(data, weights=weights, short=True, borrow_bps=100, fee_bps=0).equity
    charged = -np.diff(equity["weights"])
    np.testing.assert_allclose(charged[[5, -1]], [1e4 / 252, 1e4 / 365])
