"""The built-in price features. Each is causal, has a finite window, and is free of price scale."""

from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from tradewind.data.market import Market

RISK_WINDOW = 63
_CALM = 1e-6  # a floor on volatility, for flat prices
_risks: WeakKeyDictionary[Market, np.ndarray] = WeakKeyDictionary()


def volatility(market: Market, window: int) -> np.ndarray:
    """Root mean square of the last `window` returns, per bar."""
    squares = pd.DataFrame(market.returns**2).rolling(window, min_periods=max(2, window // 3)).mean()
    return np.sqrt(squares.to_numpy().clip(_CALM**2))


def _risk(market: Market) -> np.ndarray:
    """Every trend divides by it, so it is kept for as long as the market is."""
    if market not in _risks:
        _risks[market] = volatility(market, RISK_WINDOW)
    return _risks[market]


def log_return(market: Market, window: int) -> np.ndarray:
    """Log total return over the last `window` bars."""
    index = market.total_return_index
    change = np.full_like(index, np.nan)
    change[window:] = np.log(index[window:] / index[:-window])
    return change


def trend(market: Market, window: int) -> np.ndarray:
    """The return over `window` bars, in standard deviations of such a return."""
    return log_return(market, window) / (_risk(market) * np.sqrt(window))
