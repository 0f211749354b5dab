"""Numbers as people read them, alike in the terminal and on the page."""

import math
from collections.abc import Callable, Mapping
from typing import Any

NONE = "–"
LABELS = {"edge": "Edge", "no_edge": "No edge", "inconclusive": "Inconclusive"}
RESULTS = {True: "Pass", False: "Fail", None: "Not run"}


def _format(spec: str, unit: str = "") -> Callable[[Any], str]:
    def written(value: Any) -> str:
        if value is None or not math.isfinite(value):
            return NONE
        return format(value, spec) + unit if abs(value) < (1e4 if "%" in spec else 1e13) else f"{value:.1e}"

    return written


ratio, gain, money = _format("z,.2f"), _format("+z,.2f"), _format("z,.0f")
percent, share, times = _format("z,.1%"), _format("z.0%"), _format(",.1f")
UNITS = {"sharpe": gain, "share": share, "return": _format("+z,.1%"), "years": _format(",.3g", " years")}
METRICS = {
    "sharpe": ("Sharpe", ratio),
    "annual_return": ("Return", percent),
    "annual_volatility": ("Volatility", percent),
    "max_drawdown": ("Drawdown", percent),
    "turnover": ("Turnover", times),
    "costs": ("Costs", money),
    "final_value": ("Final value", money),
}


def verdict(finding: Mapping[str, Any]) -> str:
    """The label, which is never shown without its caveats."""
    caveats = ", ".join(finding.get("caveats", ()))
    return LABELS[finding["label"]] + f" ({caveats})" * bool(caveats)


def checked(check: Mapping[str, Any]) -> str:
    """A check's value. JSON has no infinity, which is the record that a strategy with no lead would need."""
    endless = check["unit"] == "years" and check["value"] is None
    shown = "never" if endless else UNITS[check["unit"]](check["value"])
    # Whether a check passes turns on the sign, so rounding must keep it.
    return shown.replace("+", "-") if shown[0] == "+" and check["value"] < 0 else shown


def chance(value: float | None) -> str:
    """A probability, which is never rounded to a certainty."""
    return (
        NONE if value is None else "<0.1%" if value < 0.001 else ">99.9%" if value > 0.999 else percent(value)
    )


def cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(cell, value)) or NONE
    if isinstance(value, float):
        return money(value) if abs(value) >= 1000 else _format("z.4g")(value)
    return NONE if value is None else str(value)


def strategies(summary: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each strategy's figures and then the benchmark's, under the names that tables show."""
    anchor, index = summary["verdict"]["anchor"], summary["benchmark"]
    rows = {f"{k} (anchor)" if k == anchor != "anchor" else k: v for k, v in summary["strategies"].items()}
    return rows | ({f"{index['name']} (index)": index} if index else {})


def extent(summary: dict[str, Any]) -> str:
    test = summary["test"]
    zone = " UTC" * test["end"].endswith("+00:00")
    return (
        f"{test['symbols']:,} symbol{'s' * (test['symbols'] > 1)}, {test['start'][:16]} to {test['end'][:16]}{zone}, "
        f"{test['bars']:,} {test['bar_size']} bars at {summary['periods_per_year']:,g} a year, after costs"
    ) + ", same-close fills" * (test["fill_at"] == "same_close")
