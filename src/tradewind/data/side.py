"""Tables that come beside the bars. They need not be written as the bars are.

So flags such as `--decimal` and `--date-order` settle only what such a table leaves ambiguous.
"""

from pathlib import Path
from typing import Any

import pandas as pd

from tradewind.data.dates import Stamps, read_stamps
from tradewind.data.headers import UNNAMED
from tradewind.data.load import load
from tradewind.data.market import Market
from tradewind.data.tables import find_column, need_column, read_table
from tradewind.errors import UserError
from tradewind.settings.data import DataSettings


def table(source: Any, reading: DataSettings) -> pd.DataFrame:
    if not isinstance(source, pd.DataFrame | pd.Series | str | Path):
        raise UserError(f"Cannot read a table from a {type(source).__name__}. Give a path or a DataFrame.")
    cells = read_table(source.to_frame() if isinstance(source, pd.Series) else source)
    cells.attrs["decimal"] = cells.attrs["decimal"] or reading.decimal
    return cells


def bars(source: Any, reading: DataSettings, **given: Any) -> Market:
    try:
        return load(source, **given)
    except UserError:
        settling = {name: getattr(reading, name) for name in ("date_order", "decimal", "dividends", "jumps")}
        return load(source, **settling | given)


def time_column(cells: pd.DataFrame, *also: str) -> str:
    """The likeliest column of times by name, or else the nameless index that pandas writes."""
    index = next(filter(UNNAMED.fullmatch, cells.columns[:1]), None)
    return find_column(cells, "time", *also) or index or need_column(cells, "time")


def stamps(cells: pd.DataFrame, column: str, reading: DataSettings, blanks: bool = False) -> Stamps:
    """The times in `column`. If it holds only the time of day, the table's date column completes it."""
    if (date := find_column(cells, "date")) not in (None, column):
        hours = cells[column].astype("str").fillna("")
        if hours.str.fullmatch(r"(\d\d?:\d\d.*)?").all() and not (hours == "").all():
            days = cells[date].astype("str").str.removesuffix(" 00:00:00")
            cells = cells.assign(**{column: (days + " " + hours).str.strip()})
    try:
        return read_stamps(cells, column, None, blanks)
    except UserError:
        return read_stamps(cells, column, reading.date_order, blanks)
