"""`hedge`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tradewind.cli.desk import Folder, Model, finish
from tradewind.cli.options import Config, Flags, Json, Overwrite, given
from tradewind.settings.hedging import HedgeSettings


def hedge(
    data: Annotated[
        list[Path] | None, Parameter(help="Bars of the underlying, to resample returns from.")
    ] = None,
    /,
    *,
    model: Model = None,
    config: Config = None,
    out: Folder = None,
    overwrite: Overwrite = False,
    json: Json = False,
    settings: Annotated[HedgeSettings | None, Flags] = None,
) -> None:
    from tradewind.hedging.api import hedge

    finish(
        hedge(data, model=model, config=config, out=out, overwrite=overwrite, **given(settings)), out, json
    )
