"""Turn the names in `--features` into a table of values."""

import numpy as np

from tradewind.data.market import Market
from tradewind.features import prices
from tradewind.features.table import Features
from tradewind.settings.features import FeatureSettings


def compute(market: Market, settings: FeatureSettings) -> Features:
    grids = {}
    for name in settings.features:
        if name == "default":
            grids |= {f"trend_{n}": prices.trend(market, n) for n in (1, 5, 21, 63, 252)}
            grids["volatility_21"] = np.log(prices.volatility(market, 21))
        else:
            grids[name] = market.column(name)
    values = np.stack(list(grids.values()), axis=-1, dtype=np.float32)
    warmup = 252 if "default" in settings.features else 0
    return Features(tuple(grids), values, (), np.zeros((len(market), 0), np.float32), warmup)
