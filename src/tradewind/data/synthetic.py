"""Markets whose answer is known, for lessons and for testing that agents learn."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from tradewind.data.market import Market

Signal = Callable[[np.ndarray], np.ndarray]


def from_closes(close: np.ndarray, columns: Mapping[str, np.ndarray] | None = None) -> Market:
    """Weekday bars that open at the previous close, from closes of shape [time] or [time, asset]."""
    close = np.asarray(close, dtype=float).reshape(len(close), -1)
    opens = np.concatenate([close[:1], close[:-1]])
    days = np.busday_offset(np.datetime64("2000-01-03"), np.arange(len(close)))
    return Market(
        times=pd.DatetimeIndex(days.astype("datetime64[us]")),
        symbols=tuple(f"A{asset:03d}" for asset in range(close.shape[1])),
        open=opens,
        high=np.maximum(opens, close),
        low=np.minimum(opens, close),
        close=close,
        volume=np.full_like(close, 1e6),
        split=np.ones_like(close),
        dividend=np.zeros_like(close),
        member=np.ones(close.shape, dtype=bool),
        periods_per_year=252.0,
        columns=dict(columns or {}),
    )


def _wave(bars: int, period: float, amplitude: float) -> np.ndarray:
    return amplitude * np.cos(2 * np.pi * np.arange(bars) / period)


def cosine(bars: int = 2000, period: float = 50, amplitude: float = 10) -> Market:
    """One asset that swings around 100."""
    return from_closes(100 + _wave(bars, period, amplitude))


def noisy_cosine(bars: int = 2000, noise: float = 0.3, seed: int = 0) -> Market:
    """The cosine with independent normal noise on each close."""
    return from_closes(100 + _wave(bars, 50, 10) + np.random.default_rng(seed).normal(0, noise, bars))


def summed_cosines(bars: int = 2000) -> Market:
    """Three waves whose periods share no factor."""
    return from_closes(100 + _wave(bars, 50, 8) + _wave(bars, 131, 6) + _wave(bars, 23, 2))


def planted(
    bars: int = 12_520,
    assets: int = 30,
    seed: int = 0,
    *,
    strength: float = 0.05,
    signal: Signal = lambda columns: columns[..., 0],
    rough: bool = False,
) -> Market:
    """A weak signal in noise: the next return is 0.0002 + 0.008·m + 0.015·(strength·signal + e).

    Columns `f0`…`f7` are AR(1) with coefficient 0.9 and unit variance. `signal` maps their
    [time, asset, 8] array to the signal. `m` is common to all assets. `m` and `e` are standard normal or,
    if `rough`, fat-tailed (Student's t with 4 degrees of freedom) with clustered volatility.
    """
    rng = np.random.default_rng(seed)
    columns = _autoregression(rng, (bars, assets, 8), 0.9)
    if rough:
        volatility = np.exp(0.4 * _autoregression(rng, (bars, 1), 0.98) - 0.4**2)
        shocks = volatility * rng.standard_t(4, (bars, assets + 1)) / np.sqrt(2)
    else:
        shocks = rng.standard_normal((bars, assets + 1))
    following = 0.0002 + 0.008 * shocks[:, :1] + 0.015 * (strength * signal(columns) + shocks[:, 1:])
    growth = np.concatenate([np.ones((1, assets)), 1 + following[:-1].clip(-0.35, 0.35)])
    return from_closes(100 * growth.cumprod(axis=0), {f"f{k}": columns[..., k] for k in range(8)})


def null(bars: int = 12_520, assets: int = 30, seed: int = 0, *, rough: bool = False) -> Market:
    """The planted market with no signal."""
    return planted(bars, assets, seed, strength=0.0, rough=rough)


def _autoregression(rng: np.random.Generator, shape: tuple[int, ...], coefficient: float) -> np.ndarray:
    values = rng.standard_normal(shape)
    for bar in range(1, len(values)):
        values[bar] = coefficient * values[bar - 1] + np.sqrt(1 - coefficient**2) * values[bar]
    return values
