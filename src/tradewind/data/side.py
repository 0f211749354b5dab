"""Tables that come beside the bars. They need not be written as the bars are.

So `--decimal` and `--date-order` settle only what such a table leaves ambiguous.
"""

from typing import Any

import pandas as pd

from tradewind.data.dates import Stamps, read_stamps
from tradewind.data.tables import find_column, read_table
from tradewind.errors import UserError
from tradewind.settings.data import DataSettings


def table(source: Any, reading: DataSettings) -> pd.DataFrame:
    cells = read_table(source)
    cells.attrs["decimal"] = cells.attrs["decimal"] or reading.decimal
    return cells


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
