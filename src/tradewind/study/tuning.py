"""A search for an agent's parameters inside each training window. It never sees a test bar.

A trial is scored as the gate is: by its held-out Sharpe ratio over the anchor's, one block at a time, so
that a poor trial can be dropped early. This process owns the Optuna study; workers only train.
"""

import dataclasses
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import tomli_w

from tradewind.agents import registry
from tradewind.errors import UserError
from tradewind.evaluate.contest import Contest
from tradewind.evaluate.statistics import expected_maximum
from tradewind.files import write_text
from tradewind.settings.study import RunSettings, WorkerSettings
from tradewind.strategy import gate
from tradewind.strategy.model import Learner
from tradewind.study.school import Lesson, School

BATCH = 8
"""Trials that are asked for together. It is fixed, so that the result does not depend on the workers."""


@dataclasses.dataclass
class _Trial:
    handle: optuna.Trial
    params: dict[str, Any]
    ours: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    anchor: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    score: float = math.nan
    pruned: bool = False


def space(agent: str) -> dict[str, optuna.distributions.BaseDistribution]:
    """The ranges that the agent's own fields declare."""
    ranges: dict[str, optuna.distributions.BaseDistribution] = {}
    made: Any = registry.make(agent)
    for field in dataclasses.fields(made):
        if bounds := field.metadata.get("search"):
            whole = isinstance(getattr(made, field.name), int)
            kind: Any = (
                optuna.distributions.IntDistribution if whole else optuna.distributions.FloatDistribution
            )
            ranges[field.name] = kind(*bounds, log=bounds[0] > 0)
    if not ranges:
        raise UserError(
            f"Agent {agent} declares no parameter with a `search` range, so there is nothing to tune."
        )
    return ranges


def search(school: School, lessons: Sequence[Lesson]) -> tuple[list[Lesson], dict[str, Any]]:
    """Each lesson with the best parameters for its own window, and what was tried for each agent."""
    settings = school.inputs.settings
    school.progress.expect(len(lessons) * settings.trials * settings.blocks, "Tuning")
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    deadline = time.monotonic() + 60 * (settings.minutes or math.inf)
    tuned, searches = [], {lesson.agent: [] for lesson in lessons}  # type: ignore[var-annotated]
    try:
        for index, lesson in enumerate(lessons):
            now = time.monotonic()
            trials = _try_all(school, lesson, now + (deadline - now) / (len(lessons) - index))
            finished = [trial for trial in trials if not trial.pruned]
            if not finished:
                raise UserError(f"Every trial of {lesson.agent} diverged. Check the reward and the features.")
            best = max(finished, key=lambda trial: trial.score)
            excess = np.stack([trial.ours - trial.anchor for trial in finished], axis=1)
            tuned.append(lesson._replace(params=lesson.params | best.params, luck=_luck(excess, len(trials))))
            searches[lesson.agent].append(
                {
                    "train_end": school.inputs.market.times[lesson.window.stop - 1].isoformat(),
                    "trials": [{"params": t.params, "score": t.score, "pruned": t.pruned} for t in trials],
                    "best": best.params,
                    "returns": excess,
                }
            )
    finally:
        optuna.logging.set_verbosity(verbosity)
    return tuned, searches


def _try_all(school: School, lesson: Lesson, deadline: float) -> list[_Trial]:
    settings, ranges = school.inputs.settings, space(lesson.agent)
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=BATCH),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=BATCH // 2, n_warmup_steps=1),
    )
    # The user's own settings are the first trial, even if they lie outside the usual ranges.
    own = {name: lesson.params[name] for name in ranges}
    trials: list[_Trial] = []
    while len(trials) < settings.trials and (not trials or time.monotonic() < deadline):
        batch: list[_Trial] = []
        for _ in range(min(BATCH, settings.trials - len(trials))):
            handle = study.ask(ranges if trials or batch else {})
            batch.append(_Trial(handle, handle.params or own))
        _try(school, lesson, batch)
        for trial in batch:
            if trial.pruned:
                study.tell(trial.handle, state=optuna.trial.TrialState.PRUNED)
            else:
                study.tell(trial.handle, trial.score)
        trials += batch
    return trials


def _try(school: School, lesson: Lesson, batch: Sequence[_Trial]) -> None:
    settings = school.inputs.settings
    annual = school.inputs.market.periods_per_year**0.5
    seed = (2**31 + settings.seed,)  # not one of the study's, so a lucky seed is not carried into the test
    for step, block in enumerate(reversed(range(settings.blocks))):
        alive = [trial for trial in batch if not trial.pruned]
        school.progress.advance(len(batch) - len(alive))
        lessons = [
            Lesson(lesson.agent, lesson.params | t.params, lesson.window, seed, (block,)) for t in alive
        ]
        for trial, wait in zip(
            alive, [school.start(each, may_diverge=True) for each in lessons], strict=True
        ):
            if (taught := wait()).diverged:
                trial.pruned = True
                continue
            learner = Learner(lesson.agent, trial.params, 1, 1, taught.stages[-1])
            ours, anchor = school.held_out(learner, lesson.window, [block])
            trial.ours, trial.anchor = np.append(ours, trial.ours), np.append(anchor, trial.anchor)
            trial.score = gate.gain(trial.ours, trial.anchor).sharpe * annual
            trial.handle.report(trial.score, step)
            trial.pruned = step < settings.blocks - 1 and trial.handle.should_prune()


def _luck(excess: np.ndarray, trials: int) -> float:
    """How far choosing the best of these correlated trials is expected to lift the gate's score."""
    varied = excess[:, excess.std(axis=0) > 1e-12]
    if varied.shape[1] < 2:
        return 0.0
    correlation = np.corrcoef(varied.T)[np.triu_indices(varied.shape[1], 1)].mean()
    return float(expected_maximum(trials) * np.sqrt(1 - np.clip(correlation, 0, 1)))


def write_config(path: Path, settings: RunSettings, contest: Contest) -> None:
    """The settings given, with the parameters that were best on all the data, as a config for `run`."""
    kept = settings.model_fields_set & RunSettings.model_fields.keys() - {
        *WorkerSettings.model_fields,
        "end",
        "tensorboard",
    }
    config = settings.model_dump(mode="json", include=kept, exclude_none=True)
    best = {
        f"{agent}.{name}": value
        for agent, each in contest.searches.items()
        for name, value in each[-1]["best"].items()
    }
    config |= {
        "tuned_until": contest.inputs.market.times[-1].isoformat(),
        "param": dict(settings.param) | best,
    }
    note = "# Tuned on bars up to `tuned_until`, so only later bars can show an edge with these settings.\n"
    write_text(path, note + tomli_w.dumps(config))
