"""`init`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tradewind.cli.options import Overwrite
from tradewind.settings import template


def init(
    path: Annotated[Path, Parameter(help="The file to write.")] = Path("study.toml"),
    /,
    *,
    overwrite: Overwrite = False,
) -> None:
    print(f"Wrote {template.init(path, overwrite)}")
