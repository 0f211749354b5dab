"""The one reader of users' tables: bars, weights, holdings, members, headlines and joined data.

`read_table` finds the table in a file. The cells of a text file stay text until a `parse_` function
is asked for them, since only the caller knows that 000001 is a symbol and 20200131 a date.
"""

import csv
import lzma
import zipfile
import zlib
from pathlib import Path

import pandas as pd

from tradewind.data import headers, sources
from tradewind.data.cells import decimal_mark, number_columns, parse_numbers, parse_symbols
from tradewind.data.dates import looks_dated
from tradewind.data.names import cell_error, find_column, find_columns, need_column
from tradewind.errors import UserError, unknown

__all__ = [
    "cell_error",
    "find_column",
    "need_column",
    "number_columns",
    "parse_numbers",
    "parse_symbols",
    "read_table",
]

# What the libraries raise on a damaged file. Broken XML is a SyntaxError, and a locked zip a RuntimeError.
_DAMAGED = (ValueError, KeyError, EOFError, OSError, SyntaxError, RuntimeError, csv.Error)
_BADLY_PACKED = (zipfile.BadZipFile, lzma.LZMAError, zlib.error)


def read_table(
    source: str | Path | pd.DataFrame,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    name: str | None = None,
) -> pd.DataFrame:
    """The table in a file or DataFrame, with flat, distinct, trimmed column names.

    The index holds each row's number in the file. `attrs` holds `source` (for messages, unless `name` is
    given), `decimal`, `notes` on rows that were left out, and `headless` if the file names no columns.
    """
    if isinstance(source, pd.DataFrame):
        table, name = _from_frame(source), name or "The DataFrame"
    else:
        path = Path(source).expanduser()
        if not path.exists() or path.is_dir():
            raise UserError(f"{path} is a folder, not a file." if path.is_dir() else f"No such file: {path}")
        try:
            table, name = _from_file(path, sheet), name or str(path)
        except UserError:
            raise
        except (*_DAMAGED, *_BADLY_PACKED) as error:
            raise UserError(f"Cannot read {path}: {str(error).partition(chr(10))[0]}") from None
    labels = [column for role in ("symbol", "time") for column in find_columns(table, role)]
    table.attrs = {
        "notes": [],
        **table.attrs,
        "source": name,
        "decimal": decimal or decimal_mark(table, labels),
    }
    return table


def _from_file(path: Path, sheet: str | None) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in sources.TYPED:
        return _from_frame(sources.read_typed(path))
    if suffix in (".xls", ".ods", ".json", ".pkl", ".pickle", ".h5"):
        raise UserError(f"Cannot read {suffix} files. Save {path} as CSV, Parquet or xlsx.")
    if suffix not in sources.WORKBOOKS:
        return headers.find_table(sources.read_delimited(path), path)
    grids = sources.read_sheets(path)
    if sheet is not None:
        if sheet not in grids:
            raise unknown("sheet", sheet, grids)
        return headers.find_table(grids[sheet], path)
    tables = [name for name, grid in grids.items() if grid.shape[1] > 1] or list(grids)[:1]
    tables = [name for name in tables if headers.has_header(grids[name])] or tables
    if len(tables) > 1:
        raise UserError(f"{path} has several tables: {', '.join(tables)}. Choose one with --sheet.")
    return headers.find_table(grids[tables[0]], path)


def _from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    names = [str(name) for name in frame.columns]
    if frame.columns.nlevels == 2:
        levels = [[str(name) for name in frame.columns.get_level_values(k)] for k in (0, 1)]
        names = headers.paired(*sorted(levels, key=headers.known, reverse=True))
    table = frame.set_axis(headers.distinct(names), axis=1)
    for level in reversed(range(frame.index.nlevels)):
        values, name = frame.index.get_level_values(level), frame.index.names[level]
        is_counter = name is None and pd.api.types.is_numeric_dtype(values)
        name = str(name or ("time" if values.empty or looks_dated(str(values[0])) else "symbol"))
        if not is_counter and name not in table:
            table.insert(0, name, values.array)
    table.index = pd.RangeIndex(1, len(table) + 1)
    table.attrs = {}
    return table
