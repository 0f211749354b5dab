"""From a finished contest to results."""

import pandas as pd

from tradewind.data.load import Data
from tradewind.evaluate.contest import Contest
from tradewind.evaluate.metrics import measure, sharpe
from tradewind.report.results import Results
from tradewind.strategy.inputs import Inputs
from tradewind.strategy.model import Model


def conclude(contest: Contest, data: Data) -> Results:
    periods = contest.inputs.market.periods_per_year
    strategies: dict = {name: measure(record, periods) for name, record in contest.records.items()}
    for name, walk in contest.walks.items():
        strategies[name] |= {
            "seed_sharpes": [sharpe(record.excess_returns, periods) for record in contest.seeds[name]],
            "ungated_sharpe": strategies[f"{name}_ungated"]["sharpe"],
            "gates": [model.gate for model in walk.models],
        }
    first = contest.records[contest.candidates[0]]
    equity = pd.DataFrame({name: record.equity for name, record in contest.records.items()}, first.times.rename("time"))
    orders = pd.concat([record.orders().assign(strategy=name) for name, record in contest.records.items()])
    model = contest.walks[contest.candidates[0]].final if contest.walks else None
    return Results({"periods_per_year": periods, "strategies": strategies}, equity, orders, model)


def diagnose(model: Model, inputs: Inputs) -> list[str]:
    return []
