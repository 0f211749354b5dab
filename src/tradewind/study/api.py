"""The functions behind `run`, `tune` and `demo`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tradewind import jobs
from tradewind.data.load import Data, load
from tradewind.report.results import FILES, Results
from tradewind.settings.study import RunSettings, TuneSettings
from tradewind.strategy.inputs import prepare
from tradewind.study import folder, walk
from tradewind.study.conclude import conclude, preflight
from tradewind.study.curves import to_tensorboard
from tradewind.study.progress import showing
from tradewind.study.school import worker_count

Place = str | Path | None
MODEL, TUNED = "model.tw", "tuned.toml"


def run(
    data: Data,
    *,
    config: Place = None,
    out: Place = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Results:
    """Train and test walk-forward, beside the baselines, and judge the result.

    `settings` are those of `tradewind run`, and override the TOML file `config`. With `out`, the results,
    the report and a model trained on all the data are written there, and an interrupted study resumes.

    >>> results = tradewind.run("prices.csv", test_start="2019-01-01")  # doctest: +SKIP
    """
    return _study(data, RunSettings.resolve(config, **settings), out, overwrite, quiet)


def tune(
    data: Data,
    *,
    config: Place = None,
    out: Place = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Results:
    """`run`, with a search for each agent's parameters inside every training window."""
    return _study(data, TuneSettings.resolve(config, **settings), out, overwrite, quiet)


def demo(*, out: Place = None, overwrite: bool = False, quiet: bool = False, **settings: Any) -> Results:
    """A whole study on the 20 large US stocks that ship with skfolio. It needs no network."""
    from skfolio.datasets import load_sp500_dataset

    market = load(load_sp500_dataset().loc["2005":])
    bias = "These stocks were picked with hindsight, so survivorship bias flatters every strategy here."
    market = replace(market, warnings=(*market.warnings, bias))
    command = None if settings else "tradewind demo"
    resolved = RunSettings.resolve(settings.pop("config", None), **{"test_start": "2019-01-01"} | settings)
    return _study(market, resolved, out, overwrite, quiet, command)


def _study(
    data: Data, settings: RunSettings, out: Place, overwrite: bool, quiet: bool, command: str | None = None
) -> Results:
    search, outputs = None, [*FILES, MODEL]
    if isinstance(settings, TuneSettings):
        from tradewind.study import tuning

        search = tuning.search
        outputs.append(TUNED)
    with folder.claim(out, outputs, overwrite) as store, showing(quiet) as progress:
        jobs.warm_up(worker_count(settings, 2 * settings.seeds * settings.blocks), "tradewind.study.worker")
        if settings.forecasters:
            progress.say("Fitting forecasters.")
        inputs = prepare(data, settings)
        preflight(inputs)
        contest = walk.walk(inputs, store, progress, search)
        if settings.predicts:
            from tradewind.study.ablation import appraise

            contest = appraise(contest, store, progress, search)
        results = conclude(contest, data, progress, command=command)
        if settings.tensorboard:
            to_tensorboard(results.model, settings.tensorboard)
        if out is not None:
            _ = results.charts  # results are lazy, and a failure must not cost the old files
            folder.clear(Path(out), outputs)
            results.model.save(Path(out, MODEL))
            if search:
                tuning.write_config(Path(out, TUNED), settings, contest)
            results.save(Path(out))
    return results
