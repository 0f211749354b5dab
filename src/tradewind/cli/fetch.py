"""`tradewind fetch`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from tradewind import files
from tradewind.cli.options import Flags, Json, Overwrite, given
from tradewind.errors import UserError
from tradewind.settings.fetch import FetchSettings

if TYPE_CHECKING:
    import pandas as pd


def fetch(
    source: Annotated[
        str, Parameter(help="`yahoo`, `alpaca`, a CCXT exchange such as `binance`, or `members`.")
    ],
    symbols: Annotated[list[str], Parameter(help="Symbols, or an index such as `dow30`.")],
    /,
    *,
    out: Annotated[
        Path | None, Parameter(help="A .parquet or .csv file. By default it is named after the source.")
    ] = None,
    settings: Annotated[FetchSettings | None, Flags] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Download bars, or write an index's members with their dates."""
    listing = source.lower() == "members"
    interval = (settings or FetchSettings.resolve()).interval
    name = "members.csv" if listing else f"{source.rpartition(':')[2]}-{interval}.parquet"
    out = files.refuse_existing(out or name, overwrite)
    if out.suffix.lower() not in (".parquet", ".csv"):
        raise UserError(f"Cannot write {out}. End its name with .parquet or .csv.")
    table, missing, warnings = (_members if listing else _bars)(source, symbols, given(settings))
    files.write_table(out, table)
    found = sorted(table["symbol"].unique())
    if json:
        summary = {
            "file": out,
            "rows": len(table),
            "symbols": found,
            "missing": missing,
            "warnings": warnings,
        }
        print(files.to_json(summary))
        return
    for warning in warnings:
        print(f"Note: {warning}", file=sys.stderr)
    print(f"Wrote {len(table):,} rows for {len(found):,} symbol{'s' * (len(found) != 1)} to {out}")


Result = tuple["pd.DataFrame", tuple[str, ...], tuple[str, ...]]


def _members(source: str, names: list[str], settings: dict[str, object]) -> Result:
    from tradewind.data.vendors.fetch import members

    if len(names) != 1 or settings:
        raise UserError("`fetch members` takes one index and writes its whole history: fetch members dow30")
    index = members(names[0])
    return index.spells, (), (f"Survivorship bias: {index.name} {index.bias}.",) if index.bias else ()


def _bars(source: str, symbols: list[str], settings: dict[str, object]) -> Result:
    from rich.console import Console
    from rich.progress import Progress

    from tradewind.data.vendors import fetch

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Connecting", total=None)

        def show(done: int, total: int, symbol: str) -> None:
            bar.update(task, completed=done, total=total, description=symbol.replace("[", r"\["))

        return fetch.fetch(source, symbols, progress=show, **settings)
