"""Small markets and budgets that tests share, so that they also share compiled programs."""

from dataclasses import replace

import numpy as np

from tradewind.data import synthetic

TEST_START = "2001-01-01"
QUICK = {"features": "f0,trend_5", "seeds": 2, "blocks": 2, "param": {"iterations": 20}, "quiet": True}
QUICK_FLAGS = ["--features", "f0,trend_5", "--seeds", "2", "--blocks", "2", "--param", "iterations=20"]


def small(seed=0, strength=0.5):
    """Four assets from 2000-01-03 to 2002-04-19, with a signal in `f0` that is strong enough to open the gate."""
    market = synthetic.planted(bars=600, assets=4, seed=seed, strength=strength)
    return replace(market, columns={"f0": market.columns["f0"]})


def spliced(market, other, bar):
    """`market` before `bar`, and from it on the prices and columns of `other`."""

    def join(ours, theirs):
        return np.concatenate([ours[:bar], theirs[bar:]])

    prices = {
        name: join(getattr(market, name), getattr(other, name)) for name in ("open", "high", "low", "close")
    }
    columns = {name: join(values, other.columns[name]) for name, values in market.columns.items()}
    return replace(market, **prices, columns=columns)
