"""What `execute` and `hedge` return, and their folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tradewind.desk.skill import Skill
from tradewind.files import to_json, write_text
from tradewind.study import folder

if TYPE_CHECKING:
    import pandas as pd

FILES = ("summary.json", "model.tw", "report.html")


@dataclass(frozen=True, eq=False)
class Result:
    summary: dict[str, Any] = field(repr=False)
    model: Skill = field(repr=False)
    samples: Mapping[str, Any] = field(repr=False)
    """What the report plots."""

    @property
    def comparison(self) -> "pd.DataFrame":
        """A row for the learned strategy and for each baseline."""
        import pandas as pd

        return pd.DataFrame.from_dict(self.summary["strategies"], orient="index")

    def page(self) -> tuple[str, Mapping[str, Sequence[Any]]]:
        """The report's title and sections. The terminal shows the same, less the figures."""
        raise NotImplementedError

    def write(self, out: Path) -> None:
        """Into a folder that `study.folder.claim` holds."""
        from tradewind.report.page import render

        report = render(*self.page())
        folder.clear(out, FILES)
        self.model.save(out / "model.tw")
        write_text(out / "report.html", report)
        write_text(out / folder.FINISHED, to_json(self.summary))
