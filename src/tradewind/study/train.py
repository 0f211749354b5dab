"""Train one model, afresh or going on from another."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tradewind.data.load import Data
from tradewind.errors import UserError
from tradewind.evaluate.probes import diagnosed
from tradewind.files import refuse_existing
from tradewind.settings.learning import TaskSettings
from tradewind.settings.study import TrainSettings
from tradewind.strategy import deploy
from tradewind.strategy.inputs import prepare
from tradewind.strategy.model import Model
from tradewind.study import folder, walk
from tradewind.study.api import Place
from tradewind.study.curves import to_tensorboard
from tradewind.study.progress import showing
from tradewind.study.school import open_school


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
    model = diagnosed(model, inputs)
    if settings.tensorboard:
        to_tensorboard(model, settings.tensorboard)
    return model


def _continuing(parent: Model, settings: TrainSettings) -> TrainSettings:
    """The parent's way of learning, wherever the user has not asked for another."""
    names = {*TaskSettings.model_fields, "episode", "seeds", "blocks", "ensemble", "tuned_until"}
    kept = {name: parent.settings[name] for name in names - settings.model_fields_set}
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
