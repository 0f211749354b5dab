"""The last year of a panel of US stocks through the live runner, with a new runner for each bar.

    python -m benchmarks.live_replay DATA

On paper, the orders must be the backtest's. At the Alpaca stand-in, a fully invested account must get through
every open with no refusal and no borrowing.
"""

import os
import sys
import tempfile
from dataclasses import replace

import numpy as np

import tradewind
from tests.live import standins
from tests.live.accounts import Account, closed
from tradewind.live.api import replay

YEAR = 252
BUDGETS = {"direct": "iterations=10", "ppo_lstm": "steps=4096"}


def on_paper(market, model, agent):
    live, backtest = replay(market, model=model), tradewind.backtest(market, model=model)
    ours = live.orders[live.orders["filled"] != 0].set_index(["time", "symbol"])["filled"].sort_index()
    theirs = backtest.trades[backtest.trades["strategy"] == "model"]
    theirs = theirs.set_index([theirs["time"].dt.strftime("%F"), theirs["symbol"].astype(str)])[
        "units"
    ].sort_index()
    assert list(ours.index) == list(theirs.index), "the orders differ"
    units, equity = (
        np.abs(ours.to_numpy() - theirs.to_numpy()),
        live.equity["equity"] - backtest.equity["model"].to_numpy(),
    )
    print(
        f"{agent}: {len(ours):,} orders on {len(live.equity)} bars, {(units == 0).sum():,} equal to the last bit. "
        f"Largest differences: {units.max():.1e} shares, and {equity.abs().max():.1e} in equity."
    )
    assert units.max() < 1e-6


def at_alpaca(market, model, bars=40):
    """Equal weight, rebalanced daily, with each open 0.5% to 3% above the close before."""
    gaps = np.random.default_rng(0).uniform(1.005, 1.03, market.close.shape)
    market = replace(market, open=np.roll(market.close, 1, axis=0) * gaps, dividend=0 * market.dividend)
    model = closed(model)
    with tempfile.TemporaryDirectory() as folder, standins.serve(standins.AlpacaVenue(cash=1e6)) as venue:
        os.environ.update(standins.ENVIRONMENT, TRADEWIND_DATA_DIR=folder)
        account, cash = Account(f"{folder}/account", model, venue, market, rebalance="1d"), []
        for bar in range(len(market) - bars - 1, len(market) - 1):
            equity = account.at(bar).run()["equity"]
            cash.append(venue.cash / equity)
        filled = sum(order.status == "filled" for order in account.orders())
        print(
            f"Alpaca stand-in: {filled:,} of {len(account.orders()):,} orders filled over {bars} gap-up opens, "
            f"{len(venue.refusals)} refused. Cash stayed within {min(cash):.3%} to {max(cash):.3%} of equity."
        )
        assert not venue.refusals and min(cash) >= 0


def main(data):
    market = tradewind.load(data)
    options = {"gate": False, "seeds": 5, "blocks": 2, "workers": 1, "quiet": True}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRADEWIND_DATA_DIR"] = folder  # these backtests are no trials of the user's
        for agent, budget in BUDGETS.items():
            model = tradewind.train(market.take(slice(-YEAR - 1)), agent=agent, param=budget, **options)
            on_paper(market, model, agent)
        at_alpaca(market, model)


if __name__ == "__main__":
    main(sys.argv[1])
