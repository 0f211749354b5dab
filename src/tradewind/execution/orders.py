"""Intraday bars, cut into orders to work: one for each symbol and horizon.

All that an order expects, of volume and volatility, comes from earlier sessions.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tradewind.data import clock
from tradewind.data.market import Market
from tradewind.errors import UserError
from tradewind.settings.execution import ExecutionSettings
from tradewind.splits import Span

MEMORY = 20
"""Sessions behind the volume curve and the volatility."""
_USUAL_STEPS = 24
_THIN = 0.1  # a bar always offers this share of its usual volume, so an order can finish through a halt


class Sessions(NamedTuple):
    """Arrays are [symbol, day, bar]. A missing bar has the last close and no volume."""

    symbols: tuple[str, ...]
    days: np.ndarray
    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray
    volume: np.ndarray
    usual_volume: np.ndarray
    usual_variance: np.ndarray
    bar: pd.Timedelta
    left_out: int

    @property
    def quote(self) -> np.ndarray:
        """The last price known as each bar begins: the close before it, or the session's first trade."""
        return np.concatenate([self.open[..., :1], self.close[..., :-1]], axis=-1)


class Orders(NamedTuple):
    """Each is [order, step] or [order]. Prices are gains over the arrival price, as shares of it, on the
    order's own side. Volumes are in orders."""

    price: np.ndarray
    """The mean open of the step's bars, over which the aggressive part is spread."""
    limit: np.ndarray
    mark: np.ndarray
    """The step's last close."""
    room: np.ndarray
    """The most that a limit order would get."""
    volume: np.ndarray
    usual: np.ndarray
    """The expected volume."""
    side: np.ndarray
    """1 to sell and -1 to buy. It is [order], like the rest."""
    spread: np.ndarray
    """Half of it."""
    root: np.ndarray
    """Y·σ, with σ over the horizon, so that trading in step with volume pays the square-root law's cost."""
    linear: np.ndarray
    permanent: np.ndarray
    variance: np.ndarray
    """Expected, of one step's move."""
    risk: np.ndarray
    """The charge for holding the whole order over a step."""


class Labels(NamedTuple):
    symbol: np.ndarray
    day: np.ndarray
    start: np.ndarray
    """The order's first bar in its session."""
    shares: np.ndarray
    arrival: np.ndarray


def sessions(market: Market, zone: str | None) -> Sessions:
    instants = market.times.tz_localize(None).to_numpy()
    bar = clock.spacing(instants)
    if bar >= 20 * clock.HOUR:
        raise UserError(f"execute needs intraday bars, and these are {clock.bar_size(market.times)}.")
    if not (market.volume > 0).any():
        raise UserError("execute needs the bars' volume, and this data has none.")
    days, first, day = np.unique(clock.session_dates(market.times, zone), True, True)
    # Counted from each session's first bar, a time of day keeps its place when the clocks change.
    place = np.rint((instants - instants[first][day]) / bar).astype(int)
    lengths = np.maximum.reduceat(place, first) + 1
    whole = np.abs(lengths / np.sort(lengths)[len(lengths) // 2] - 1) <= 0.1
    rows = np.full((len(days), lengths.max()), -1)
    rows[day, place] = np.arange(len(market))
    rows = rows[whole]
    rows = rows[:, (rows >= 0).mean(axis=0) > 0.2]  # drops a break for lunch

    there = np.moveaxis(market.tradable[rows] & (rows >= 0)[..., None], -1, 0)

    def grid(values: np.ndarray) -> np.ndarray:
        return np.where(there, np.moveaxis(values[rows], -1, 0), np.nan)

    known = np.maximum.accumulate(np.where(there, np.arange(rows.shape[1]), 0), axis=-1)
    close = np.take_along_axis(grid(market.close), known, axis=-1)
    # Until its first trade a session stands at the close before it.
    starts = first[whole]
    earlier = np.where(starts[:, None] > 0, market.total_return_index[starts - 1], np.nan)
    earlier = (earlier / market.adjustment[np.append(first[1:], len(market))[whole] - 1]).T
    close = np.where(np.isnan(close), earlier[..., None], close)
    open_, high, low = (
        np.where(there, grid(values), close) for values in (market.open, market.high, market.low)
    )
    volume = np.nan_to_num(grid(market.volume))
    found = Sessions(
        market.symbols, days[whole], open_, high, low, close, volume, volume, volume, pd.Timedelta(bar), 0
    )

    traded = (volume > 0).any(axis=-1, keepdims=True)
    units = np.cumprod(market.split, axis=0)[np.append(first[1:], len(market))[whole] - 1].T[..., None]
    return found._replace(
        usual_volume=np.where(traded, _recent(volume / units, traded) * units, np.nan),
        usual_variance=_recent(np.nan_to_num(np.log(close / found.quote)) ** 2, traded),
        left_out=int((~whole).sum()),
    )


def _recent(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The mean over the counted ones among the sessions before each; NaN if there are none."""
    days = np.arange(values.shape[1])

    def total(x: np.ndarray) -> np.ndarray:
        running = np.pad(x.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
        return running[:, days] - running[:, np.maximum(days - MEMORY, 0)]

    count = total(counted)
    return total(values * counted) / np.where(count > 0, count, np.nan)


def slices(found: Sessions, settings: ExecutionSettings) -> np.ndarray:
    """The edges of the steps, in bars from an order's start."""
    session = bars = found.close.shape[-1]
    if settings.horizon is not None:
        length, unit = Span.parse(settings.horizon)
        if unit in ("hours", "minutes"):
            bars = pd.Timedelta(**{unit: length}) // found.bar
        else:
            bars = length * {"bars": 1, "days": session}.get(unit, session + 1)
        if not 1 <= bars <= session:
            raise UserError(
                f"The horizon {settings.horizon} must be from one bar to one session ({session} bars)."
            )
    even = [steps for steps in range(_USUAL_STEPS // 2, 31) if bars % steps == 0]
    steps = settings.steps or min(even, key=lambda n: abs(n - _USUAL_STEPS), default=min(bars, _USUAL_STEPS))
    if steps > bars:
        raise UserError(f"The horizon has {bars} bars, too few for {steps} steps.")
    return np.linspace(0, bars, steps + 1).round().astype(int)


def windows(found: Sessions, days: np.ndarray, bars: int, stride: int) -> np.ndarray:
    """Symbol, day and first bar of each order on `days` that has a past to go by: [3, order]."""
    starts = np.arange(0, found.close.shape[-1] - bars + 1, stride)
    usual = np.pad(found.usual_volume.cumsum(axis=-1), ((0, 0), (0, 0), (1, 0)))
    usable = (usual[..., starts + bars] > usual[..., starts]) & np.isfinite(found.quote[..., starts])
    usable &= (found.usual_variance.sum(axis=-1, keepdims=True) > 0) & days[:, None]
    symbol, day, start = np.nonzero(usable)
    return np.stack([symbol, day, starts[start]])


def cut(
    found: Sessions, where: np.ndarray, edges: np.ndarray, side: int, settings: ExecutionSettings
) -> tuple[Orders, Labels]:
    """The orders at `where`. `side` is 1 to sell and -1 to buy."""
    symbol, day, start = where
    bars, steps, widths = edges[-1], len(edges) - 1, np.diff(edges)

    def take(values: np.ndarray) -> np.ndarray:
        return values[symbol[:, None], day[:, None], start[:, None] + np.arange(bars)]

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, edges[:-1], axis=1)

    quotes, volume, usual = take(found.quote)[:, edges[:-1]], take(found.volume), take(found.usual_volume)
    arrival, zeros = quotes[:, :1], np.zeros(len(day))
    shares = zeros + (settings.shares or settings.size * usual.sum(axis=1))
    usual = np.maximum(usual, usual.mean(axis=1, keepdims=True) / 100)
    spread = zeros + (
        settings.spread_bps / 2e4 if settings.half_spread is None else settings.half_spread / arrival[:, 0]
    )
    limit = quotes * (1 + side * (spread[:, None] + settings.limit_bps / 1e4))
    # A touch is not enough, since others are ahead in the queue. The margin is for rounding.
    reach = take(found.high if side > 0 else found.low) / np.repeat(limit, widths, axis=1)
    through = side * (reach - 1) > 1e-9

    variance = take(found.usual_variance).sum(axis=1)
    variance = np.where(variance > 0, variance, found.usual_variance[symbol, day].mean(axis=-1) * bars)
    per_share, step_days = shares / arrival[:, 0], bars / steps / found.close.shape[-1]
    orders = Orders(
        price=side * (total(take(found.open)) / widths / arrival - 1),
        limit=side * (limit / arrival - 1),
        mark=side * (take(found.close)[:, edges[1:] - 1] / arrival - 1),
        room=settings.fill_share * total(volume * through) / shares[:, None],
        volume=np.maximum(total(volume), _THIN * total(usual)) / shares[:, None],
        usual=total(usual) / shares[:, None],
        side=zeros + side,
        spread=spread,
        root=settings.impact * np.sqrt(variance) if settings.temporary_impact is None else zeros,
        linear=(settings.temporary_impact or 0) * per_share / step_days,
        permanent=(settings.permanent_impact or 0) * per_share,
        variance=variance / steps,
        risk=(settings.risk_aversion or 0) * shares * arrival[:, 0] * variance / steps,
    )
    return orders, Labels(np.array(found.symbols)[symbol], found.days[day], start, shares, arrival[:, 0])
