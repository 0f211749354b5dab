"""The checks that train again. They judge the way of learning, ungated and with one seed, not the saved model."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from tradewind.agents import registry, weights
from tradewind.errors import UserError
from tradewind.evaluate.checks import AGREEMENT, LEAST_GAIN, Check
from tradewind.evaluate.contest import Contest, Walk, scheduled
from tradewind.evaluate.record import Record
from tradewind.splits import Purged, Run, paths
from tradewind.strategy import gate
from tradewind.strategy.course import Course, embargoed
from tradewind.strategy.deploy import is_flat
from tradewind.strategy.inputs import Inputs
from tradewind.strategy.kinds import Follow
from tradewind.strategy.model import Learner, policy_template
from tradewind.study import walk, worker
from tradewind.study.choices import spec_of
from tradewind.study.folder import Store
from tradewind.study.progress import Progress
from tradewind.study.school import Lesson, School, open_school

GROUPS, HELD_OUT = 6, 2


def run_checks(contest: Contest, progress: Progress | None, candidate: str) -> list[Check]:
    """A backtest trains nothing, so it has no `progress`."""
    questions = {
        "unseen_assets": ("Does it hold on assets kept out of training?", _unseen_assets),
        "other_paths": ("Does it hold on other paths through history?", _other_paths),
    }
    checks = []
    for name, (question, answer) in questions.items():
        check = Check(name, question, "A backtest trains nothing. Use `run` for this check.")
        if progress is not None:
            try:
                check = check._replace(**answer(contest.inputs, contest.walks[candidate], progress))
            except UserError as error:  # the study itself is sound, and must not be lost
                check = check._replace(detail=str(error))
        checks.append(check)
    return checks


def _unseen_assets(inputs: Inputs, tested: Walk, progress: Progress) -> dict[str, Any]:
    """Train on every second asset before the test, and trade only the others through it."""
    market, learners = inputs.market, tested.models[0].learners
    if len(market.symbols) < 2 or any(is_flat(learner.params) for learner in learners):
        raise UserError("This needs at least two assets, and a network that they share.")
    even = np.arange(len(market.symbols)) % 2 == 0
    seen, others = (
        replace(inputs, market=replace(market, member=market.member & half)) for half in (even, ~even)
    )
    bars = Run(tested.bars[0].start, tested.bars[-1].stop)
    window = walk.training_window(seen, bars.start)
    lessons = [Lesson(one.agent, one.params, window, (inputs.settings.seed,)) for one in learners]
    with open_school(seen, Store(), progress, len(lessons) * inputs.settings.blocks) as school:
        (model,) = walk.teach(school, lessons)()
    entry = Walk((model,), (bars,), model).entry(others, gated=False)
    entries = entry, scheduled(others.anchor, others, [(entry.legs[0].rules, bars)])
    gain = gate.gain(*(Record.of(each, others).excess_returns for each in entries)).sharpe
    detail = (
        f"Sharpe over the anchor on {(~even).sum()} assets, trained on {even.sum()} others. Must be over 0."
    )
    annual = market.periods_per_year**0.5
    return {"value": gain * annual, "passed": gain * annual > LEAST_GAIN, "detail": detail}


def _other_paths(inputs: Inputs, tested: Walk, progress: Progress) -> dict[str, Any]:
    """Combinatorial purged cross-validation over all the bars, with the first fold's scaling and parameters."""
    settings, first = inputs.settings, tested.models[0]
    window = walk.training_window(inputs, tested.bars[0].start)
    whole = Run(window.start, len(inputs.market))
    splits = embargoed(whole, settings.episode, GROUPS, HELD_OUT)
    progress.expect(len(splits) * len(first.learners), "Cross-validating")
    with open_school(inputs, Store(), progress, len(splits) * len(first.learners)) as school:
        course = school.course(window)
        model = replace(
            first, learners=tuple(_retrained(school, course, one, splits) for one in first.learners)
        )

    def returns(strategy: Any, block: Run) -> np.ndarray:
        tape = inputs.tape(features=not isinstance(strategy, Follow))
        return gate.block_returns(strategy, course.rules, tape, block, settings.cash)

    groups = sorted({block for split in splits for block in split.test})
    anchor, gains = np.concatenate([returns(Follow(), block) for block in groups]), []
    for path in paths(GROUPS, HELD_OUT):
        pieces = [
            returns(model.strategy(gated=False, block=k), block)
            for k, block in zip(path, groups, strict=True)
        ]
        gains.append(gate.gain(np.concatenate(pieces), anchor).sharpe * inputs.market.periods_per_year**0.5)
    share = float(np.mean(np.array(gains) > LEAST_GAIN))
    detail = (
        f"Of {len(gains)} purged, cross-validated paths, those that beat the anchor "
        f"({min(gains):+.2f} to {max(gains):+.2f}). Needs {AGREEMENT:.0%}."
    )
    return {"value": share, "unit": "share", "passed": share >= AGREEMENT, "detail": detail}


def _retrained(school: School, course: Course, learner: Learner, splits: list[Purged]) -> Learner:
    """With one policy for each split in place of each block."""
    agent, seed = registry.make(learner.agent, learner.params), school.inputs.settings.seed
    flat, parts = is_flat(learner.params), []
    jobs = [worker.Job(agent, course, seed, k, split.train, flat) for k, split in enumerate(splits)]
    for future in [school.submit(job) for job in jobs]:
        parts.append(future.result())
        school.progress.advance(1)
    template = policy_template(learner.agent, learner.params, spec_of(school.inputs))
    (policies,) = weights.restore([template], jax.tree.map(lambda *each: np.stack(each), *parts), "stage")
    return replace(learner, seeds=1, blocks=len(splits), policies=policies)
