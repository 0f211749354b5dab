"""Small markets with the faults of real ones."""

from dataclasses import replace

import numpy as np

from tradewind.data import synthetic

PRICES = ("open", "high", "low", "close")


def smooth(bars=700, assets=5, seed=0):
    market = synthetic.planted(bars, assets, seed)
    rng = np.random.default_rng(seed)
    return replace(
        market,
        high=market.high * (1 + 0.01 * rng.random((bars, assets))),
        low=market.low * (1 - 0.01 * rng.random((bars, assets))),
        volume=rng.lognormal(13, 0.5, (bars, assets)),
    )


def without(market, bars, asset):
    """`market` with no bars for `asset` over the slice `bars`."""
    grids = {name: getattr(market, name).copy() for name in (*PRICES, "volume")}
    for grid in grids.values():
        grid[bars, asset] = np.nan
    return replace(market, **grids)


def ragged(bars=700):
    """One asset lists late, one pauses and one is delisted."""
    market = without(without(smooth(bars), slice(150), 1), slice(400, 410), 2)
    return without(market, slice(bars - 50, None), 3)


def scaled(market, factor):
    """The same market in other units. `factor` is a number or a grid."""
    money = {name: getattr(market, name) * factor for name in (*PRICES, "dividend")}
    return replace(market, **money, volume=market.volume / factor)
