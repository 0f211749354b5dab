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
    squares = pd.DataFrame(market.returns**2, copy=False).rolling(window, min_periods=max(2, window // 3))
    means = np.maximum(squares.mean().to_numpy(), _CALM**2, order="C")
    return np.sqrt(means, out=means)


def _risk(market: Market) -> np.ndarray:
    """Every trend divides by it, so it is kept for as long as the market is."""
    if market not in _risks:
        _risks[market] = volatility(market, RISK_WINDOW)
    return _risks[market]


def log_return(market: Market, window: int) -> np.ndarray:
    """Log total return over the last `window` bars."""
    index = market.total_return_index
    change = np.empty(index.shape)
    change[:window] = np.nan
    np.divide(index[window:], index[:-window], out=change[window:])
    return np.log(change, out=change)


def trend(market: Market, window: int) -> np.ndarray:
    """The return over `window` bars, in standard deviations of such a return."""
    deviation = _risk(market) * np.sqrt(window)
    return np.divide(log_return(market, window), deviation, out=deviation)
