"""The functions behind `run`, `tune`, `train` and `demo`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tradewind import jobs
from tradewind.data.load import Data
from tradewind.errors import UserError
from tradewind.files import refuse_existing
from tradewind.report.results import FILES, Results
from tradewind.settings.study import RunSettings, TrainSettings, TuneSettings
from tradewind.strategy import deploy
from tradewind.strategy.inputs import prepare
from tradewind.strategy.model import Model
from tradewind.study import folder, walk
from tradewind.study.conclude import conclude, diagnose, preflight
from tradewind.study.curves import to_tensorboard
from tradewind.study.progress import showing
from tradewind.study.school import open_school, worker_count

Place = str | Path | None
MODEL, TUNED = "model.tw", "tuned.toml"
OUTPUTS = (*FILES, MODEL, TUNED)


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

    closes = load_sp500_dataset().loc["2005":]
    command = None if settings else "tradewind demo"
    resolved = RunSettings.resolve(settings.pop("config", None), **{"test_start": "2019-01-01"} | settings)
    return _study(closes, resolved, out, overwrite, quiet, command)


def _study(
    data: Data, settings: RunSettings, out: Place, overwrite: bool, quiet: bool, command: str | None = None
) -> Results:
    search = None
    if isinstance(settings, TuneSettings):
        from tradewind.study import tuning

        search = tuning.search
    with folder.claim(out, OUTPUTS, overwrite) as store, showing(quiet) as progress:
        jobs.warm_up(worker_count(settings, 2 * settings.seeds * settings.blocks), "tradewind.study.worker")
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
            folder.clear(Path(out), OUTPUTS)
            results.model.save(Path(out, MODEL))
            if search:
                tuning.write_config(Path(out, TUNED), settings, contest)
            results.save(Path(out))
    return results


def train(
    data: Data,
    *,
    out: Place = None,
    config: Place = None,
    init: Model | str | Path | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Model:
    """Train one model on all of `data`, or up to `end`, and write it to `out`.

    With `init`, training goes on from that model's weights, scalers and settings, on any instruments.
    """
    if out is None:
        return _train(data, config, init, settings, folder.Store(), quiet)
    out = refuse_existing(out, overwrite)
    with folder.work_in(out.with_name(f".{out.name}.unfinished"), out) as store:
        model = _train(data, config, init, settings, store, quiet)
        model.save(out)
    return model


def _train(
    data: Data, config: Place, init: Any, given: dict[str, Any], store: folder.Store, quiet: bool
) -> Model:
    parent = None if init is None else deploy.open_model(init)
    if parent is None:
        settings = TrainSettings.resolve(config, **given)
        inputs = prepare(data, settings)
    else:
        settings = deploy.settings_for(parent, TrainSettings, config, **given)
        settings = _continuing(parent, settings)
        inputs = deploy.inputs_for(parent, data, settings)
    if len(set(settings.agent)) > 1 and not settings.ensemble:
        raise UserError(
            "One model holds one agent. To combine several, pass --ensemble mean or --ensemble best."
        )
    window = walk.training_window(inputs, len(inputs.market))
    lessons = walk.lessons_for(inputs, walk.check_inputs(inputs, window), [window])
    policies = len(lessons) * settings.seeds * settings.blocks
    with showing(quiet) as progress, open_school(inputs, store, progress, policies) as school:
        if parent is not None:
            lessons = school.inherit(parent, lessons)
        (model,) = walk.teach(school, lessons)()
    if parent is not None:
        model = replace(model, **_lineage(parent, model))
    model = replace(model, warnings=(*inputs.market.warnings, *model.warnings, *diagnose(model, inputs)))
    if settings.tensorboard:
        to_tensorboard(model, settings.tensorboard)
    return model


def _continuing(parent: Model, settings: TrainSettings) -> TrainSettings:
    """The parent's way of learning, wherever the user has not asked for another."""
    names = (
        "task",
        "max_shares",
        "risk_aversion",
        "tracking_aversion",
        "episode",
        "seeds",
        "blocks",
        "ensemble",
    )
    kept = {
        name: parent.settings[name] for name in (*names, "reward") if name not in settings.model_fields_set
    }
    agents = tuple(learner.agent for learner in parent.learners)
    if settings.given().get("agent", agents) != agents or settings.given().get("task") not in (
        None,
        parent.settings["task"],
    ):
        raise UserError(
            f"That model is {', '.join(agents)} on the task {parent.settings['task']!r}, and can only go on as such."
        )
    old = {f"{one.agent}.{name}": value for one in parent.learners for name, value in one.params.items()}
    param = {
        key: value for key, value in old.items() if key.partition(".")[2] not in settings.param
    } | settings.param
    return TrainSettings.resolve(**settings.given() | kept | {"agent": agents, "param": param})


def _lineage(parent: Model, model: Model) -> dict[str, Any]:
    """A continued model has seen its parent's bars too."""
    return {
        "first_time": min(parent.first_time, model.first_time),
        "last_time": max(parent.last_time, model.last_time),
    }
