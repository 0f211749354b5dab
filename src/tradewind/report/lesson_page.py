"""The page of the first lesson."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tradewind.report import page
from tradewind.report.study_figures import Drawing
from tradewind.report.study_page import banner, tiles


def render(chapters: Sequence[tuple[str, str, dict[str, Any], dict[str, Any]]]) -> str:
    """Each chapter is a title, a text, a summary and its charts."""
    sections: dict[str, list[page.Part]] = {}
    for number, (title, text, summary, charts) in enumerate(chapters, 1):
        drawn = Drawing(summary, charts)
        plots = [*drawn.prices()[:1], replace(drawn.equity(), note="")]
        halves = [replace(figure, wide=False, height=300) for figure in plots]
        sections[f"{number}. {title}"] = [text, *halves, tiles(summary), banner(summary["verdict"])]
    subtitle = (
        "In each market the agent trains on the early bars. Everything shown is from later ones, after costs."
    )
    return page.render("A first lesson", sections, subtitle)
