"""The `orders` command."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from tradewind.cli.options import MODEL, Config, Data, Flags, Json, Overwrite, given
from tradewind.files import to_json
from tradewind.settings.live import OrdersSettings

_FORMATS = {"units": "+,.9g", "held": ",.9g", "filled": "+,.9g", "price": ",.7g", "value": "+,.2f"}


def orders(
    data: Data,
    /,
    *,
    model: Annotated[Path, Parameter(help=MODEL)],
    holdings: Annotated[
        Path | None, Parameter(help="A table of symbol and units, and entry if known.")
    ] = None,
    out: Annotated[Path | None, Parameter(help="Also write the orders to this CSV file.")] = None,
    config: Config = None,
    overwrite: Overwrite = False,
    json: Json = False,
    settings: Annotated[OrdersSettings | None, Flags] = None,
) -> None:
    from tradewind.live.orders import orders

    options: dict[str, Any] = {"cash": None, **given(settings)}
    result = orders(
        data, model=model, holdings=holdings, config=config, out=out, overwrite=overwrite, **options
    )
    found = result.summary()
    if json:
        print(to_json(found))
        return
    say(f"At the close of {found['as_of']} the account is worth {found['equity']:,.2f}.")
    say(*table(found["orders"], ("symbol", "units", "price", "value", "held", "note")) or ["No orders."])
    if found["orders"]:
        left = result.cash - result.orders["value"].sum()
        say(f"At these prices and before costs, they leave {left:z,.2f} in cash.")
    say(*(f"Skipped {row['symbol']}: {row['reason']}." for row in found["skipped"]))
    say(*(f"Warning: {warning}" for warning in found["warnings"]), *[f"Wrote {out}"] * bool(out))


def say(*lines: str, error: bool = False) -> None:
    for line in lines:  # Names come from users' files and from brokers, and must not drive the terminal.
        text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
        print(text, file=sys.stderr if error else sys.stdout, flush=True)


def table(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> list[str]:
    """Aligned lines under a header, never cut to the terminal's width; none if there are no rows."""
    cells = [[format(row[name], _FORMATS.get(name, "")) for name in columns] for row in rows]
    lines = [list(columns), *cells] if cells else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = [">" if name in _FORMATS else "<" for name in columns]
    return ["  ".join(map("{:{}{}}".format, line, sides, widths)).rstrip() for line in lines]
