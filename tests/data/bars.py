"""Made-up bars for the tests of reading."""

import numpy as np
import pandas as pd

from tradewind.data.load import load
from tradewind.settings.data import DataSettings

PRICES = ["open", "high", "low", "close"]
GRIDS = [*PRICES, "volume", "split", "dividend"]


def walk(times=60, symbols=("AAA",), seed=0, level=100.0):
    """A long table of calm bars, in cents. `times` is an index, or a count of weekdays."""
    rng = np.random.default_rng(seed)
    times = pd.bdate_range("2021-01-04", periods=times) if isinstance(times, int) else times
    tables = []
    for symbol in symbols:
        path = level * np.exp(rng.normal(0, [0.002, 0.008], (len(times), 2)).cumsum()).reshape(-1, 2)
        prices = np.c_[path[:, 0], path.max(axis=1) * 1.003, path.min(axis=1) * 0.997, path[:, 1]].round(2)
        volume = rng.integers(100, 200, len(times)) * 10_000
        columns = dict(zip(PRICES, prices.T, strict=True))
        tables.append(pd.DataFrame({"date": times, "tic": symbol, **columns, "volume": volume}))
    return pd.concat(tables, ignore_index=True)


def scaled(bars, start, factor):
    """`bars` with every price from row `start` on multiplied by `factor`."""
    bars = bars.copy()
    bars.loc[start:, PRICES] *= factor
    return bars


def read(data, **settings):
    return load(data, DataSettings.resolve(**settings))


def assert_same(left, right, grids=GRIDS):
    assert list(left.times) == list(right.times)
    assert left.periods_per_year == right.periods_per_year
    for name in grids:
        np.testing.assert_array_equal(getattr(left, name), getattr(right, name), err_msg=name)


def warned(market, words):
    return any(words in warning for warning in market.warnings)
