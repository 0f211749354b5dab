"""The one reader of users' tables: bars, weights, holdings, members, headlines and joined data.

`read_table` finds the table in a file. The cells of a text file stay text until a `parse_` function
is asked for them, since only the caller knows that 000001 is a symbol and 20200131 a date.
"""

import csv
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tradewind.data import sources
from tradewind.data.cells import decimal_mark, is_number, number_columns, parse_numbers, parse_symbols
from tradewind.data.dates import looks_dated, parse_times
from tradewind.data.names import cell_error, find_column, find_columns, need_column, role_of
from tradewind.errors import UserError, unknown
from tradewind.files import from_text

__all__ = [
    "cell_error",
    "find_column",
    "need_column",
    "number_columns",
    "parse_numbers",
    "parse_symbols",
    "parse_times",
    "read_table",
]

UNNAMED = re.compile(r"\d+|Unnamed: \d+")
"""A column with no name is called by its number, from 1."""
LEVELS = "|"
"""Joins the two levels of a header: `Close|AAPL`."""

_HEAD_ROWS = 60
_DAMAGED = (
    ValueError,
    KeyError,
    EOFError,
    OSError,
    csv.Error,
    zipfile.BadZipFile,
    lzma.LZMAError,
    zlib.error,
)
_TOTAL = re.compile(r"(Grand )?[Tt]otals?:?|Sum|Summe|Gesamt|Итого|Razem|合计")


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
        except _DAMAGED as error:
            raise UserError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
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
        return _from_grid(sources.read_delimited(path), path)
    grids = sources.read_sheets(path)
    if sheet is not None:
        if sheet not in grids:
            raise unknown("sheet", sheet, grids)
        return _from_grid(grids[sheet], path)
    tables = [name for name, grid in grids.items() if grid.shape[1] > 1] or list(grids)[:1]
    tables = [name for name in tables if _header_row(_head(grids[name])) is not None] or tables
    if len(tables) > 1:
        raise UserError(f"{path} has several tables: {', '.join(tables)}. Choose one with --sheet.")
    return _from_grid(grids[tables[0]], path)


def _from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    names = [str(name) for name in frame.columns]
    if frame.columns.nlevels == 2:
        levels = [[str(name) for name in frame.columns.get_level_values(k)] for k in (0, 1)]
        names = _paired(*sorted(levels, key=_known, reverse=True))
    table = frame.set_axis(_distinct(names), axis=1)
    for level in reversed(range(frame.index.nlevels)):
        values, name = frame.index.get_level_values(level), frame.index.names[level]
        is_counter = name is None and pd.api.types.is_numeric_dtype(values)
        name = str(name or ("time" if values.empty or looks_dated(str(values[0])) else "symbol"))
        if not is_counter and name not in table:
            table.insert(0, name, values.array)
    table.index = pd.RangeIndex(1, len(table) + 1)
    table.attrs = {}
    return table


def _from_grid(grid: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The table within a grid of text: below its title and header, and above its footer."""
    short = grid.attrs.get("short", [])
    grid = _without(grid, [""] * grid.shape[1])
    if grid.empty:
        raise UserError(f"{path} is empty.")
    rows = _head(grid)
    at = _header_row(rows)
    if at is None:  # No name is known: the table starts at the first row as full as most.
        usual = np.median([_filled(row) for row in rows])
        at = next(k for k, row in enumerate(rows) if _filled(row) >= usual)
        if rows[at][0] and any(map(_is_value, rows[at])):
            at = next(k for k, row in enumerate(rows) if _shape(row)[:2] == _shape(rows[at])[:2])
            table = grid.iloc[at:].set_axis(_distinct([""] * grid.shape[1]), axis=1)
            table.attrs = {"headless": True, "short": short}
            return table
    names, start = _header(rows, at)
    body = _without(grid.iloc[start:], rows[at])  # Joined files repeat their header.

    notes = []
    while len(body) > 1 and _is_footer(body.iloc[-1].tolist()):
        notes.append(f"{path}: left out row {body.index[-1]}, a footer or total.")
        body = body.iloc[:-1]
    used = [k for k, name in enumerate(names) if name or (body.iloc[:, k] != "").any()]
    if used[-1] >= (width := max(k for k, name in enumerate(names) if name) + 1):
        row = body.index[(body.iloc[:, used[-1]] != "").argmax()]
        if not (
            start == at + 1
            and used[-1] == width
            and looks_dated(rows[start][0])
            and "time" not in map(role_of, names)
        ):
            raise UserError(
                f"{path}, row {row} has more cells than the header has names. Is a separator unquoted?"
            )
        names = ["", *names[:-1]]  # R writes no name above its row labels.
    table = body.iloc[:, used].set_axis(_distinct([names[k] for k in used]), axis=1)
    table.attrs = {"notes": notes, "short": short}
    return table


def _head(grid: pd.DataFrame) -> list[list[str]]:
    return grid.iloc[:_HEAD_ROWS].to_numpy(dtype=object).tolist()


def _without(grid: pd.DataFrame, cells: Sequence[str]) -> pd.DataFrame:
    """`grid` less the rows that equal `cells`."""
    if grid.empty or not (same := grid.iloc[:, 0] == cells[0]).any():
        return grid
    equal = (grid[same] == list(cells)).all(axis=1)
    return grid.drop(equal.index[equal]) if equal.any() else grid


def _header_row(rows: list[list[str]]) -> int | None:
    """The row with the most known column names. A symbol like LOW beside a number is not a header."""
    scores = {}
    for at, row in enumerate(rows):
        roles = set(map(role_of, row))
        if any(map(looks_dated, row)) or (any(map(is_number, row)) and "time" not in roles):
            continue
        if _known(row) > 1 or roles & {"time", "symbol", "text"}:
            scores[at] = (_known(row), _filled(row))
    return max(scores, key=scores.__getitem__, default=None)


def _header(rows: list[list[str]], at: int) -> tuple[list[str], int]:
    """The column names, with symbols from a row next to them, and the place of the first row of data."""
    names, start = rows[at], at + 1
    fields = [k for k, name in enumerate(names) if k and role_of(name) not in (None, "time", "symbol")]
    for other in (at + 1, at - 1):
        if not fields or not 0 <= other < len(rows) or any(map(looks_dated, rows[other])):
            continue
        row = rows[other]
        symbols = {row[k] for k in fields}
        if role_of(names[0]) == "symbol" or not all(re.search(r"\w", symbol) for symbol in symbols):
            continue
        repeats = len({names[k] for k in fields}) < len(fields)
        if repeats or role_of(row[0]) == "symbol" or (not row[0] and len(symbols) == 1 < len(fields)):
            label = names[0] if role_of(names[0]) == "time" else ""
            names, start = [label, *_paired(names[1:], row[1:])], max(start, other + 1)
            break
    # A row of units, or the name of pandas' index, has no digits and nothing above the labels.
    if start + 1 < len(rows) and not any(re.search(r"\d", cell) for cell in rows[start]):
        pairs = list(zip(rows[start], rows[start + 1], strict=True))
        labels = [cell for cell, below in pairs if not is_number(below) or looks_dated(below)]
        if len(labels) < len(pairs) and all(role_of(cell) == "time" or cell in ("", "-") for cell in labels):
            start += 1
    return names, start


def _paired(fields: Sequence[str], symbols: Sequence[str]) -> list[str]:
    pairs = zip(fields, symbols, strict=True)
    return [LEVELS.join(part for part in pair if part and not part.startswith("Unnamed: ")) for pair in pairs]


def _distinct(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    distinct = []
    for number, name in enumerate(names, 1):
        name = from_text(name.strip()) or str(number)
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def _is_footer(row: list[str]) -> bool:
    is_remark = len(row) > 2 and _filled(row) == 1 and " " in row[0] and not looks_dated(row[0])
    return is_remark or _TOTAL.fullmatch(row[0]) is not None


def _is_value(cell: str) -> bool:
    return is_number(cell) or looks_dated(cell)


def _shape(row: list[str]) -> list[bool]:
    return [_is_value(cell) for cell in row[:2]]


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _known(row: Sequence[str]) -> int:
    return sum(role_of(cell) is not None for cell in row)
