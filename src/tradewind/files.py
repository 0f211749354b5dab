"""Writing results: whole or not at all, never over earlier ones unasked, and with text kept as text."""

from __future__ import annotations

import json
import math
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex

import platformdirs

from tradewind.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def user_dir(kind: str) -> Path:
    """The user's private `cache` or `data` folder. TRADEWIND_CACHE_DIR and TRADEWIND_DATA_DIR move them."""
    default = {"cache": platformdirs.user_cache_path, "data": platformdirs.user_data_path}[kind]
    path = Path(os.environ.get(f"TRADEWIND_{kind.upper()}_DIR") or default("tradewind"))
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def refuse_existing(path: str | Path, overwrite: bool) -> Path:
    """`path`, unless writing a file there would destroy something that the user did not give up."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the name of a file to write.")
    if path.suffix.lower() in (".xlsx", ".xls", ".feather"):
        raise UserError(f"Tradewind does not write {path.suffix} files. Tables go to .parquet or .csv.")
    if path.exists() and not overwrite:
        raise UserError(f"{path} already exists. Choose another name, or pass --overwrite.")
    return path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def to_json(value: Any) -> str:
    """Strict JSON: NumPy values become plain ones, and NaN and infinity become null."""
    return json.dumps(_plain(value), indent=2, allow_nan=False, default=str)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def iso_times(times: pd.DatetimeIndex) -> list[str]:
    """ISO 8601 stamps; dates alone when the times are zoneless midnights, as daily bars are."""
    if times.tz is None and times.is_normalized:
        return times.to_numpy().astype("datetime64[D]").astype(str).tolist()
    wall = times.tz_localize(None).to_numpy()
    seconds = wall.astype("datetime64[s]")
    if str(times.tz) in ("None", "UTC") and (seconds == wall).all():
        suffix = "+00:00" if times.tz else ""
        # Ten times as fast as isoformat, and bytes take an eighth of the room of NumPy's text.
        return [stamp.decode() + suffix for stamp in seconds.astype("S19")]
    return [time.isoformat() for time in times]


def iso_time(times: pd.DatetimeIndex, bar: SupportsIndex) -> str:
    """One of `times`, written as they all would be: an intraday bar at midnight keeps its hour."""
    return iso_times(times[[bar, 0, -1, min(1, len(times) - 1)]])[0]


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write `table` without its index, with ISO times and no cell that a spreadsheet would run."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.csv

    columns, quoting = [], "none"
    for _, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            columns.append(pa.array(column, from_pandas=True))
            continue
        codes, distinct = pd.factorize(column)
        is_time = isinstance(distinct, pd.DatetimeIndex)
        labels = iso_times(distinct) if is_time else [str(as_text(cell)) for cell in distinct]
        if not is_time and re.search('[",\r\n]', "".join(labels)):
            quoting = "needed"  # Arrow then quotes all text, so ask only when some cell needs it
        places = pa.array(codes, pa.int32(), mask=codes < 0)
        columns.append(pa.DictionaryArray.from_arrays(places, pa.array(labels, pa.string())))
    header = pd.DataFrame(columns=[as_text(name) for name in table.columns]).to_csv(
        index=False, lineterminator="\n"
    )
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    with atomic(path) as scratch, pa.output_stream(scratch) as stream:
        stream.write(header.encode())
        pyarrow.csv.write_csv(pa.table(columns, names=list(map(str, range(len(columns))))), stream, options)


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write Parquet if the name asks for it, and otherwise CSV."""
    if path.suffix.lower() != ".parquet":
        return write_csv(path, table)
    with atomic(path) as scratch:
        table.to_parquet(scratch, index=False)
