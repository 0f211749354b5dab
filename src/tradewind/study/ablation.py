"""What forecasts and news were worth in a study: each forecaster's skill, and the strategy without them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tradewind.evaluate.bootstrap import difference
from tradewind.evaluate.contest import Contest
from tradewind.evaluate.metrics import sharpe
from tradewind.forecasts import skill
from tradewind.forecasts.forecaster import Forecaster
from tradewind.strategy import predictions
from tradewind.strategy.inputs import Inputs
from tradewind.study import walk
from tradewind.study.folder import Store
from tradewind.study.progress import Progress

SKILL = "Forecasts on the test bars, beside naive ones"
WITHOUT = "Sharpe ratios with and without {}"
_HEADINGS = {
    "error": "RMS error",
    "naive_error": "Naive's error",
    "r2": "R² over naive",
    "correlation_beyond_naive": "Correlation beyond naive",
    "t": "t",
}


def appraise(
    contest: Contest, store: Store, progress: Progress, search: walk.Search | None = None
) -> Contest:
    """`contest` with the tables that a study with forecasts or news shows."""
    inputs, tables = contest.inputs, dict(contest.tables)
    settings = inputs.settings
    if settings.forecasters:
        tables[SKILL] = _skill(inputs, next(iter(contest.walks.values())).bars[0].start)
    if settings.ablation:
        what = " and ".join(
            ["forecasts"] * bool(settings.forecasters) + ["news"] * (settings.news is not None)
        )
        progress.say(f"Now the same study without {what}, for comparison.")
        features = predictions.without(settings.features, inputs.predicted)
        bare = Inputs(inputs.market, settings.model_copy(update={"features": features}))
        other = walk.walk(bare, Store(store.folder and store.folder / "without"), progress, search, lean=True)
        tables[WITHOUT.format(what)] = _compare(contest, other)
    return replace(contest, tables=tables)


def _skill(inputs: Inputs, start: int) -> pd.DataFrame:
    assert inputs.predictors is not None
    market, rows = inputs.market, []
    tested = market.member & (np.arange(len(market)) >= start)[:, None]
    for header in inputs.predictors.header["forecasters"]:
        forecaster = Forecaster.unpack(header, inputs.predictors.arrays)
        figures = skill.measure(*predictions.recall(forecaster, market), tested)
        shown = {title: figures.get(name, np.nan) for name, title in _HEADINGS.items()}
        rows.append(
            {"Forecast": forecaster.name} | shown | {"Skill": "yes" if figures["skilful"] else "none shown"}
        )
    return pd.DataFrame(rows).round({"R² over naive": 4, "Correlation beyond naive": 3, "t": 2})


def _compare(contest: Contest, other: Contest) -> pd.DataFrame:
    periods, rows = contest.inputs.market.periods_per_year, []
    for name in (each for agent in contest.walks for each in (agent, f"{agent}_ungated")):
        ours, theirs = (side.records[name].excess_returns for side in (contest, other))
        gain = difference(ours, theirs, periods)
        figures = sharpe(ours, periods), sharpe(theirs, periods), gain.gain, gain.lower(), gain.upper
        rows.append([name, *(round(figure, 2) for figure in figures)])
    return pd.DataFrame(rows, columns=["Strategy", "With", "Without", "Gain", "Gain's 5% bound", "95% bound"])
