"""The usual figures. `axis` arguments are d3 formats, such as ".0%" or ",.0f"."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tradewind.report.page import Figure

BLUE, ORANGE, INK, GREEN, RED, GREY = "#1f5fbf", "#e08a1e", "#27313f", "#1a8a5a", "#c8452f", "#aab2bd"
PALETTE = (BLUE, ORANGE, "#2a9d8f", "#8e6bbf", "#d16a8f", "#7a9a3a", "#5bb3e0", "#a0714f", "#d9bb3c")

Series = Mapping[str, Sequence[Any]]


def line(name: str, x: Any, y: Any, colour: str, width: float = 1.6, **more: Any) -> dict[str, Any]:
    style = {"color": colour, "width": width, "dash": more.pop("dash", "solid")}
    return {"type": "scatter", "mode": "lines", "name": name, "x": x, "y": y, "line": style, **more}


def axes(axis: str, x_title: str = "") -> dict[str, Any]:
    return {"xaxis": {"title": {"text": x_title}}, "yaxis": {"tickformat": axis, "hoverformat": axis}}


def lines(
    title: str,
    x: Any,
    series: Series,
    axis: str = "",
    *,
    x_title: str = "",
    colours: Mapping[str, str] | None = None,
    **options: Any,
) -> Figure:
    """A line for each series. `options` are the other fields of `Figure`."""
    traces = [
        line(name, x, y, (colours or {}).get(name, PALETTE[k % len(PALETTE)]))
        for k, (name, y) in enumerate(series.items())
    ]
    return Figure(title, traces, axes(axis, x_title), **options)


def bars(title: str, values: Mapping[str, float], axis: str = "", **options: Any) -> Figure:
    """Horizontal bars, from the top down, red where negative."""
    colours = [RED if (value or 0) < 0 else BLUE for value in values.values()]
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": list(values),
        "x": list(values.values()),
        "marker": {"color": colours},
    }
    layout = {
        "xaxis": {"tickformat": axis, "hoverformat": axis, "showgrid": True, "zeroline": True},
        "yaxis": {"type": "category", "autorange": "reversed", "showgrid": False, "dtick": 1},
        "hovermode": "closest",
    }
    options.setdefault("height", min(40 + 40 * len(values), max(200, 40 + 18 * len(values))))
    return Figure(title, [trace], layout, **options)


def stack(title: str, x: Any, series: Series, colours: Mapping[str, str], **options: Any) -> Figure:
    """Shares that add up. Each series is a pair: its long part, stacked above zero, and its short part, below."""
    traces = []
    for name, pair in series.items():
        parts = {side: part for side, part in zip(("long", "short"), pair, strict=True) if any(part)}
        for k, side in enumerate(parts):
            more = {"stackgroup": side, "fillcolor": colours[name], "legendgroup": name, "showlegend": not k}
            traces.append(line(name, x, parts[side], colours[name], 0, **more))
    return Figure(title, traces, axes(".0%") | {"showlegend": True}, **options)


def marks(
    name: str, x: Any, prices: Sequence[float], values: Sequence[float], hollow: bool = False
) -> list[dict[str, Any]]:
    """Buys and sells to lay over a price line. `values` are signed amounts, and set the size of each mark."""
    largest, traces = max(map(abs, values), default=0) or 1, []
    for side, sign, shape, colour in ("buys", 1, "triangle-up", GREEN), ("sells", -1, "triangle-down", RED):
        chosen = [k for k, value in enumerate(values) if value * sign > 0]
        sizes = [round(5 + 7 * (abs(values[k]) / largest) ** 0.5, 1) for k in chosen]
        marker = {"symbol": shape + "-open" * hollow, "color": colour, "size": sizes, "opacity": 0.85}
        traces.append(
            {"type": "scatter", "mode": "markers", "name": f"{name} {side}".strip(), "marker": marker}
            | {"x": [x[k] for k in chosen], "y": [prices[k] for k in chosen]}
            | {"text": [f"{values[k]:+,.0f}" for k in chosen]}
        )
    return traces


def with_layout(figure: Figure, **layout: Any) -> Figure:
    return replace(figure, layout={**figure.layout, **layout})
