"""Results as a terminal shows them: the table, then the verdict, which stays in sight."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from tradewind.report import formats

if TYPE_CHECKING:  # it needs pandas, which `hedge` can do without
    from tradewind.report.results import Results

_STYLES = {"edge": "bold green", "no_edge": "bold", "inconclusive": "bold yellow"}


def _console() -> Console:
    """With no markup, since symbols and file names are the user's text."""
    return Console(markup=False, highlight=False, emoji=False)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """The first column is text and the rest are figures. A figure is never cut short to fit."""
    table = Table(
        box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1), collapse_padding=True
    )
    for position, name in enumerate(columns):
        table.add_column(name, justify="right" if position else "left", no_wrap=True)
    for row in rows:
        table.add_row(*map(formats.cell, row))
    console = _console()
    console.width = 1000
    console.print(table)


def show(results: "Results", out: Path | None = None) -> None:
    summary, verdict, console = results.summary, results.verdict, _console()

    def say(text: str = "", style: str | None = None) -> None:
        console.print(text, style=style, soft_wrap=True)

    say(f"\n{formats.extent(summary)}\n")
    columns = {key: column for key, column in formats.METRICS.items() if key != "final_value"}
    rows = formats.strategies(summary).items()
    print_table(
        ["Strategy", *(title for title, _ in columns.values())],
        ([name, *(written(row.get(key)) for key, (_, written) in columns.items())] for name, row in rows),
    )
    say("Return, volatility and turnover are for a year.")
    for name, row in rows:
        if len(row.get("seed_sharpes", ())) > 1:
            say(
                f"Ungated Sharpe ratios of {name}'s seeds: {', '.join(map(formats.ratio, row['seed_sharpes']))}"
            )
    for title, table in summary["tables"].items():
        say(f"\n{title}")
        print_table(table["columns"], table["data"])
    if summary["checks"]:
        say()
        print_table(
            [f"Checks on {summary['checked']}", "Value", "Result"],
            ([c["question"], formats.checked(c), formats.RESULTS[c["passed"]]] for c in summary["checks"]),
        )
    if summary["warnings"]:
        say()
    for warning in summary["warnings"]:
        say(f"Warning: {warning}", "yellow")
    style = _STYLES["inconclusive" if verdict.get("caveats") else verdict["label"]]
    say(f"\nVerdict: {formats.verdict(verdict).lower()}. {verdict['headline']}", style)
    for reason in verdict["reasons"]:
        say(f"  {reason}")
    for step in verdict["next_steps"]:
        say(f"  Next: {step}")
    if out is not None:
        say(f"\nReport: {out / 'report.html'}")
