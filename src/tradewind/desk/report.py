"""The parts of a report that execution and hedging share, and the report in a terminal."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tradewind.desk.result import Result
from tradewind.desk.skill import Skill
from tradewind.report import figures, terminal
from tradewind.report.page import Figure, Notes, Part, Table, Tiles


def digits(scale: float, significant: int) -> Callable[[float], str]:
    """A format with as many decimals as show `scale` to `significant` digits."""
    decimals = min(max(significant - 1 - math.floor(math.log10(abs(scale) or 1)), 0), 12)
    return lambda value: f"{value:z,.{decimals}f}"


def between(written: Callable[[float], str], ends: Sequence[float] | None) -> str:
    return "" if ends is None else f"{written(ends[0])} to {written(ends[1])}"


def savings(written: Callable[[float], str], row: Mapping[str, Any]) -> list[str]:
    return [written(row["saving"]), between(written, row["saving_interval"])] if "saving" in row else ["", ""]


def distribution(title: str, samples: Mapping[str, np.ndarray], x_title: str, note: str = "") -> Figure:
    """Each strategy's quantiles, which show the tails that a histogram hides."""
    shares = np.linspace(0.005, 0.995, 199)
    series = {name: np.quantile(values, shares).tolist() for name, values in samples.items()}
    return figures.lines(title, (100 * shares).round(1), series, ",.4~r", x_title=x_title, note=note)


def training(model: Skill) -> list[Part]:
    points = {
        2 * (k + 1): loss for k, loss in enumerate(model.curve) if loss is not None and math.isfinite(loss)
    }
    losses = {"loss": list(points.values())}
    return [
        figures.lines(f"Loss of {model.agent}", list(points), losses, ".3~r", x_title="Percent of training")
    ]


def show(result: Result, out: Path | None) -> None:
    title, sections = result.page()
    print(title)
    for part in (part for parts in sections.values() for part in parts):
        match part:
            case str():
                print(f"\n{part}")
            case Tiles(items):
                print("", *(f"{label}: {value} ({note})" for label, value, note in items), sep="\n")
            case Table(columns, rows, _, note):
                print()
                terminal.print_table(columns, rows)
                print(note, end="\n" if note else "")
            case Notes(items) if items:
                print("", *(f"Warning: {item}" for item in items), sep="\n")
    print(
        f"\nWrote {out / 'report.html'} and model.tw"
        if out
        else "\nAdd --out DIR for the report and the model."
    )
