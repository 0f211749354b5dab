"""A table of headlines, and the first bar whose close may know each."""

import re
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from tradewind.data import side, tables
from tradewind.data.clock import DAY, HOUR, instants
from tradewind.data.dates import in_utc, on_clocks
from tradewind.errors import UserError, unknown
from tradewind.news import polarity, texts
from tradewind.settings.predictions import CLOCK_TIME

MOST_HEADLINES = 20_000_000
_TIME_NAMES = ("published at", "published", "time published", "publish date", "pub date", "created at")


class Headlines(NamedTuple):
    name: str
    wall: np.ndarray
    """Each row's time as written."""
    utc: np.ndarray
    """The same in UTC; NaT where no zone is stated."""
    symbols: np.ndarray | None
    """Each row's cell: empty for news of the whole market, or several symbols with commas."""
    texts: np.ndarray
    scores: np.ndarray | None
    """The table's own, if it has a `score` column."""


def read(source: Any, settings: Any, own_scores: bool) -> Headlines:
    table = side.table(source, settings)
    text, name = texts.text_column(table), table.attrs["source"]
    if len(table) > MOST_HEADLINES:
        raise UserError(f"{name} has {len(table):,} headlines; the limit is {MOST_HEADLINES:,}.")
    table = table[texts.cells(table, text) != ""]
    stamps = side.stamps(table, tables.need_column(table, "time", *_TIME_NAMES), settings)
    symbol, score = tables.find_column(table, "symbol"), tables.find_column(table, "score")
    scores = _scores(table, score) if score and own_scores else None
    symbols = texts.cells(table, symbol) if symbol else None
    return Headlines(
        name, stamps.wall[stamps.codes], stamps.utc[stamps.codes], symbols, texts.cells(table, text), scores
    )


def _scores(table: pd.DataFrame, column: str) -> np.ndarray:
    scores = tables.parse_numbers(table, column, blanks=False)
    if (wild := np.abs(scores) > 1).any():
        problem = "is not a score from -1 to 1. Rescale the column, or pass --news-model to score the text."
        raise tables.cell_error(table, column, int(wild.argmax()), problem)
    # Hugging Face pipelines give a label and, as its score, the confidence in it.
    if (label := tables.find_column(table, "label")) and (scores >= 0).all():
        codes, labels = pd.factorize(texts.cells(table, label))
        return scores * signs[codes] if (signs := polarity.spelt(labels).signs(labels)).any() else scores
    return scores


class Timeline(NamedTuple):
    """Bars and headlines on one clock. A bar knows the headlines whose moment is not after its own."""

    bars: np.ndarray
    headlines: np.ndarray
    warnings: tuple[str, ...] = ()


def timeline(times: pd.DatetimeIndex, news: Headlines, settings: Any) -> Timeline:
    """Where a zone or an hour is unknown, a headline counts late, never early."""
    undated = news.wall == news.wall.astype("datetime64[D]")  # A date alone is often kept as midnight.
    clock = instants(times)
    if times.tz is None and times.is_normalized:
        return _daily(clock, news, undated, settings)
    zoned, zone = ~np.isnat(news.utc), settings.news_timezone
    wall = news.wall + undated * DAY
    if times.tz is None:
        if zone or (zoned & ~undated).any():
            raise UserError(
                f"{news.name} has a time zone but the bars have none. Give theirs with --timezone."
            )
        return Timeline(clock, wall)
    if not zone and (~zoned & ~undated).any():
        raise UserError(
            f"The bars state their time zone but {news.name} does not. "
            "Give it with --news-timezone, like America/New_York."
        )
    # With no zone, a date is over once it is over everywhere.
    moments = in_utc(wall, zone) if zone else wall + 12 * HOUR
    return Timeline(clock, np.where(zoned & ~undated, news.utc, moments))


def _daily(dates: np.ndarray, news: Headlines, undated: np.ndarray, settings: Any) -> Timeline:
    """On the exchange's own clock."""
    closes, zone = _closes(dates, settings.news_close)
    zone, warnings = zone or settings.timezone, []
    utc = news.utc
    if settings.news_timezone:
        utc = np.where(np.isnat(utc), in_utc(news.wall, settings.news_timezone), utc)
    zoned, local = ~np.isnat(utc) & ~undated, news.wall
    if zone:
        local = np.where(zoned, on_clocks(utc, zone), local)
    elif zoned.any():
        local, undated = np.where(zoned, utc, local), undated | zoned
        warnings.append(
            f"{news.name} has a time zone, but the exchange's is unknown, so its headlines wait for the bar "
            "after their UTC date. Name the exchange with --news-close, like XNYS."
        )
    days = local.astype("datetime64[D]")
    if settings.news_close is None and (~undated & (local - days >= 12 * HOUR)).any():
        warnings.append(
            "The hour of the close is unknown, so headlines after noon wait for the next bar. "
            "Set it with --news-close, like XNYS or 16:00."
        )
    # A headline stamped with the very minute of the close came after it.
    moments = np.where(undated, days + DAY, local) + np.timedelta64(1, "us")
    return Timeline(closes, moments, tuple(warnings))


def _closes(dates: np.ndarray, close: str | None) -> tuple[np.ndarray, str | None]:
    """Each date's local close, and the exchange's zone if it is named. No market has closed by noon."""
    if close is None or CLOCK_TIME.fullmatch(close):
        return dates + pd.Timedelta(f"{close or '12:00'}:00").to_timedelta64(), None
    import exchange_calendars

    if close.upper() not in (names := exchange_calendars.get_calendar_names()):
        raise UserError(
            f"{unknown('exchange', close, names)} --news-close takes a code like XNYS, or a time like 16:00."
        )
    kind = type(exchange_calendars.get_calendar(close.upper()))
    first, last = pd.Timestamp(dates[0] - 30 * DAY), pd.Timestamp(dates[-1] + 30 * DAY)
    first, last = max(first, kind.bound_min() or first), min(last, kind.bound_max() or last)
    calendar = kind(first, last) if last - first > 20 * DAY else kind()
    closes = calendar.closes.dt.tz_convert(calendar.tz).dt.tz_localize(None).reindex(dates).to_numpy()
    return np.where(np.isnat(closes), dates + 12 * HOUR, closes).astype(dates.dtype), str(calendar.tz)


def mentions(symbols: np.ndarray) -> pd.Series:
    """Each symbol that a row names, indexed by the row. A cell may hold several, like `AAPL, MSFT`."""
    codes, written = pd.factorize(symbols)
    cells = [normalize("NFKC", cell) for cell in written]
    names = pd.Series([re.findall(r"[^\s,;|'\"\[\]$][^,;|'\"\[\]]*", cell) for cell in cells], dtype=object)
    return names.iloc[codes].reset_index(drop=True).explode().dropna().astype("str").str.strip()
