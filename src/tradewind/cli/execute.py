"""`execute`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tradewind.cli.desk import Folder, Model, finish
from tradewind.cli.options import Config, Flags, Json, Overwrite, given
from tradewind.settings.execution import ExecutionSettings


def execute(
    data: Annotated[
        list[Path] | None, Parameter(help="Intraday bars. Without them, a simulated market.")
    ] = None,
    /,
    *,
    model: Model = None,
    config: Config = None,
    out: Folder = None,
    overwrite: Overwrite = False,
    json: Json = False,
    settings: Annotated[ExecutionSettings | None, Flags] = None,
) -> None:
    from tradewind.execution.api import execute

    finish(
        execute(data, model=model, config=config, out=out, overwrite=overwrite, **given(settings)), out, json
    )
