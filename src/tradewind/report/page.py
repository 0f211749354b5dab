"""One offline HTML page, from sections of text, tables and figures. Whatever text goes in stays text."""

import html
import importlib.util
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from tradewind.report import formats

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Figure:
    """Plotly's traces and layout, as plain dicts: `report.figures` makes the usual ones."""

    title: str
    data: Sequence[Mapping[str, Any]]
    layout: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    wide: bool = False
    """Whether it takes a whole row; others pair up on a wide screen."""
    height: int = 280


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    note: str = ""

    @classmethod
    def of(cls, frame: "pd.DataFrame") -> "Table":
        """The index is shown too, unless it only counts the rows."""
        if frame.index.name or frame.index.inferred_type != "integer":
            frame = frame.reset_index(names=frame.index.name or "")
        split = frame.rename(columns=str).to_dict("split", index=False)
        return cls(split["columns"], split["data"])


class Cell(NamedTuple):
    """A table cell with a second line, a tone or a shade."""

    text: str
    note: str = ""
    tone: Literal["", "good", "bad", "quiet"] = ""
    heat: float = 0.0
    """From -1 to 1."""


@dataclass(frozen=True)
class Tiles:
    """A few headline figures: (label, value, note)."""

    items: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Notes:
    items: Sequence[str]
    title: str = ""
    warning: bool = False


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Banner:
    label: str
    text: str
    tone: Literal["good", "unsure", "plain"] = "plain"


Part: TypeAlias = "str | pd.DataFrame | Figure | Table | Tiles | Notes | Code | Banner | None"
"""Text is a paragraph, and None is left out."""


def render(title: str, sections: Mapping[str, Sequence[Part]], subtitle: str = "") -> str:
    """The page, from each section's heading and parts. A section with no parts is left out."""
    import jinja2  # the terminal shows the same parts, and needs neither of these
    import pandas as pd

    kept = {}
    for heading, given in sections.items():
        parts = [Table.of(part) if isinstance(part, pd.DataFrame) else part for part in given]
        if parts := [
            part for part in parts if part and getattr(part, "items", True) and getattr(part, "rows", True)
        ]:
            kept[heading] = parts
    figures = [part for parts in kept.values() for part in parts if isinstance(part, Figure)]
    environment = jinja2.Environment(loader=jinja2.PackageLoader("tradewind.report"), autoescape=True)
    environment.filters |= {
        "kind": lambda part: type(part).__name__,
        "cell": lambda value: value if isinstance(value, Cell) else Cell(formats.cell(value)),
    }
    template = environment.get_template("page.html")
    scripts = {"figures": _script(figures), "plotly": _plotly()} if figures else {"figures": "[]"}
    text = template.render(title=title, subtitle=subtitle, sections=kept, **scripts)
    return text.encode(errors="replace").decode()  # a file's name need not be UTF-8


def _script(figures: Sequence[Figure]) -> str:
    """A JavaScript literal. Plotly reads tags in any label, so <, > and & go as entities, which it shows as text."""
    drawn = [{"data": each.data, "layout": each.layout} for each in figures]
    text = json.dumps(
        drawn, separators=(",", ":"), default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)
    )
    return html.escape(text, quote=False)


def _plotly() -> str:
    """The script that `plotly.offline.get_plotlyjs` reads, without the second that importing it takes."""
    spec = importlib.util.find_spec("plotly")
    assert spec and spec.origin, "plotly is a dependency"
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
