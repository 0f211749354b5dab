"""One whole study: from data and settings to results in a folder."""

from pathlib import Path

from tradewind.data.load import Data
from tradewind.report.results import FILES, MODEL, Results
from tradewind.settings.study import RunSettings, TuneSettings
from tradewind.strategy.inputs import prepare
from tradewind.study import folder, walk
from tradewind.study.conclude import conclude, preflight
from tradewind.study.curves import to_tensorboard
from tradewind.study.progress import showing

TUNED = "tuned.toml"


def conduct(
    data: Data,
    settings: RunSettings,
    out: str | Path | None,
    overwrite: bool,
    quiet: bool,
    command: str | None = None,
) -> Results:
    out = folder.home(out)
    search, outputs = None, [*FILES, MODEL]
    if isinstance(settings, TuneSettings):
        from tradewind.study import tuning

        search = tuning.search
        outputs.append(TUNED)
    with folder.claim(out, outputs, overwrite) as store, showing(quiet) as progress:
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
            folder.clear(out, outputs)
            if search:
                tuning.write_config(out / TUNED, settings, contest)
            results.save(out)
    return results
