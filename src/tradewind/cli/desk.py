"""What the `execute` and `hedge` commands share."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from tradewind.files import to_json

Model = Annotated[Path | None, Parameter(help="A model file to use in place of training.")]
Folder = Annotated[Path | None, Parameter(help="A folder for the report, the summary and the model.")]


def finish(result: Any, out: Path | None, json: bool) -> None:
    if json:
        print(to_json(result.summary))
    else:
        from tradewind.desk.report import show

        show(result, out)
