"""How many bars make a year. Later bars never change the answer that an earlier decision was given."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd

from tradewind.data import clock
from tradewind.data.market import Market

_DAILY_STRETCH = 24
"""Trading days that show a calendar of daily or coarser bars. Intraday ones take `clock.OPENING_DAYS`."""
_ALIKE = 1.1
_CHANGE = "The calendar changes"


def measured(market: Market, fixed: float | None = None) -> Market:
    """`market` with the user's `fixed` year, or that of its first bars for as long as the calendar keeps to it."""
    warnings = tuple(text for text in market.warnings if not text.startswith(_CHANGE))
    market = replace(market, changing_periods=None, warnings=warnings)
    if fixed:
        return replace(market, periods_per_year=fixed)
    edges, periods = _stretches(market.times)
    known = _followed(periods)
    shown = np.append(known[2:], periods[-2:])  # It takes two runs to confirm a change.
    if not (_differ(shown, known[0])[:-2].any() or _differ(shown[-1], known[0])):
        return replace(market, periods_per_year=float(known[0]))
    run = int(_differ(shown, known[0]).argmax())
    warning = (
        f"{_CHANGE} from {known[0]:,g} to {shown[run]:,g} bars a year near {market.times[edges[run]]:%Y-%m-%d}. "
        "Features count bars, so their meaning changes too. --resample or --symbols can give one calendar."
    )
    return replace(
        market,
        periods_per_year=_average(edges, periods),
        changing_periods=known.repeat(np.diff(edges)),
        warnings=(*warnings, warning),
    )


def judged_from(market: Market, start: int = 0) -> Market:
    """`market` with the year of the bars from `start` on, for figures of those bars. No decision changes."""
    if market.changing_periods is None:
        return market
    start = max(0, min(start, len(market) - _DAILY_STRETCH))
    return replace(market, periods_per_year=_average(*_stretches(market.times[start:])))


def _stretches(times: pd.DatetimeIndex) -> tuple[np.ndarray, np.ndarray]:
    """The edges of runs of trading days, and the year that each shows. A short last run borrows earlier days."""
    moments, days = clock.instants(times), clock.session_dates(times)
    firsts = np.flatnonzero(np.append(True, days[1:] != days[:-1]))
    length = clock.OPENING_DAYS if clock.spacing(moments[:_DAILY_STRETCH]) < clock.DAY else _DAILY_STRETCH
    edges = np.append(firsts[::length], len(times))
    runs = map(slice, edges[:-1].clip(max=firsts[-length:][0]), edges[1:])
    return edges, np.array([clock.year_of(moments[run], days[run], times.tz is not None) for run in runs])


def _differ(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.maximum(one / other, other / one) > _ALIKE


def _followed(periods: np.ndarray) -> np.ndarray:
    """The year in force during each run. It changes once two finished runs agree on another."""
    known = np.full(len(periods), periods[0])
    for run, (older, newer) in enumerate(itertools.pairwise(periods[:-1]), 2):
        is_new = _differ(newer, known[run - 1]) and not _differ(older, newer)
        known[run] = newer if is_new else known[run - 1]
    return known


def _average(edges: np.ndarray, periods: np.ndarray) -> float:
    """Bars over the years that they took."""
    return float(round(edges[-1] / (np.diff(edges) / periods).sum()))
