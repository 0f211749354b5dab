"""Tables that come beside the bars. They need not be written as the bars are.

So `--decimal` and `--date-order` settle only what such a table leaves ambiguous.
"""

from typing import Any

import pandas as pd

from tradewind.data.dates import Stamps, read_stamps
from tradewind.data.tables import read_table
from tradewind.errors import UserError
from tradewind.settings.data import DataSettings


def table(source: Any, reading: DataSettings) -> pd.DataFrame:
    cells = read_table(source)
    cells.attrs["decimal"] = cells.attrs["decimal"] or reading.decimal
    return cells


def stamps(cells: pd.DataFrame, column: str, reading: DataSettings, blanks: bool = False) -> Stamps:
    try:
        return read_stamps(cells, column, None, blanks)
    except UserError:
        return read_stamps(cells, column, reading.date_order, blanks)
