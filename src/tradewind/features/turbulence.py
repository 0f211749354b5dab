"""The turbulence index of Kritzman and Li (2010): how unusual a bar's returns are, taken together."""

import zlib

import numpy as np
import pandas as pd

from tradewind.data.market import Market

WINDOW = 252
MOST_ASSETS = 50
"""Beyond this, a window is too short to estimate the covariance, so assets are pooled into portfolios."""
_PORTFOLIOS = 32
_CHUNK = 512
_FLAT = 1e-12  # the variance under which an asset counts as not moving
_RIDGE = 1e-9  # lets two copies of one asset be inverted


def turbulence(market: Market, window: int = WINDOW, *, per_asset: bool = False) -> np.ndarray:
    """(y − μ)ᵀ Σ⁻¹ (y − μ) for each bar's returns y, with μ and Σ from the `window` bars before it.

    A member counts once it has returns on half of the window. `per_asset` divides by the number that count,
    so that a threshold keeps its meaning as assets come and go. The result is [time], and NaN in warm-up.
    """
    returns = market.returns.copy()
    returns[1:][~market.tradable[:-1]] = np.nan  # a return across a pause is not one bar's
    counted = market.member & ~np.isnan(returns)
    crowded = counted.sum(axis=1) > MOST_ASSETS
    distance, count = _distances(returns, counted & ~crowded[:, None], window)
    if crowded.any():
        pooled = _pool(np.where(counted, returns, np.nan), market.symbols)
        distance[crowded], count[crowded] = (
            values[crowded] for values in _distances(pooled, ~np.isnan(pooled) & crowded[:, None], window)
        )
    index = np.where(count > 0, distance / (count.clip(1) if per_asset else 1), np.nan)
    # Single precision hides the rounding that depends on which other assets share a chunk.
    return index.astype(np.float32)


def _pool(returns: np.ndarray, symbols: tuple[str, ...]) -> np.ndarray:
    """Equal-weight portfolios. An asset's own name picks its portfolio, so no later listing can move it."""
    portfolio = np.array([zlib.crc32(symbol.encode()) % _PORTFOLIOS for symbol in symbols])
    return pd.DataFrame(returns.T).groupby(portfolio).mean().to_numpy().T


def _distances(returns: np.ndarray, counted: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Each bar's squared Mahalanobis distance over its counted assets, and how many those were."""
    distance, count = np.zeros(len(returns)), np.zeros(len(returns), int)
    pending = [(bar, min(bar + _CHUNK, len(returns))) for bar in range(window + 1, len(returns), _CHUNK)]
    while pending:
        start, stop = pending.pop()
        assets = np.flatnonzero(counted[start:stop].any(axis=0))
        if len(assets) > 2 * MOST_ASSETS:  # members turn over quickly; fewer bars hold fewer of them
            pending += [(start, (start + stop) // 2), ((start + stop) // 2, stop)]
        elif len(assets):
            distance[start:stop], count[start:stop] = _chunk(
                returns[start - window : stop, assets], counted[start:stop, assets], window
            )
    return distance, count


def _chunk(returns: np.ndarray, counted: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    def before(values: np.ndarray) -> np.ndarray:
        totals = np.cumsum(values[:-1], axis=0)
        return np.concatenate([totals[window - 1 : window], totals[window:] - totals[:-window]])

    known = ~np.isnan(returns)
    filled = np.where(known, returns, 0.0)
    seen, total = before(known).clip(1), before(filled)
    scatter = before(filled[:, :, None] * filled[:, None, :]) - total[:, :, None] * total[:, None, :] / window
    diagonal = np.arange(returns.shape[1])
    squares = scatter[:, diagonal, diagonal]
    variance = squares / (seen - 1).clip(1)
    counted = counted & (seen >= window / 2) & (variance > _FLAT)
    # Gaps enter the correlations as zero returns, which keeps the matrix positive; pairwise ones would not.
    weight = counted / np.sqrt(np.where(counted, squares, 1))
    correlation = scatter * weight[:, :, None] * weight[:, None, :]
    correlation[:, diagonal, diagonal] = 1 + _RIDGE
    score = (filled[window:] - total / seen) * weight * np.sqrt(seen - 1)
    solved = np.linalg.solve(correlation, score[:, :, None])[:, :, 0]
    return (score * solved).sum(axis=1), counted.sum(axis=1)
