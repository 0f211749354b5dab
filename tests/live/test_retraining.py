from dataclasses import replace

import pytest

from tests import markets
from tests.live.accounts import FIRST, closed, stocks
from tradewind import Model, UserError
from tradewind.live import controls, retraining
from tradewind.settings.study import ModelSettings


def test_validation_prefers_the_model_that_does_better_on_held_out_bars(model):
    blind = closed(model)
    settings = ModelSettings(features=markets.QUICK["features"])
    assert retraining.validate(model, blind, stocks(), settings)[0]
    assert not retraining.validate(blind, model, stocks(), settings)[0]


def test_a_successor_trains_on_all_the_bars_and_is_judged_on_held_out_ones(account):
    paper = account(retrain="3mo")
    status = paper.at(len(stocks()) - 1).run()
    assert "Held-out Sharpe ratio" in status["events"][-1]["text"]
    lasts = {Model.load(path).last_time[:10] for path in (paper.folder / "models").iterdir()}
    assert lasts == {"2023-12-28", "2024-05-22"}


def test_a_successor_comes_on_schedule_with_recorded_costs_and_can_be_rolled_back(
    account, model, monkeypatch
):
    def train(market, **given):
        asked.append(given)
        return replace(model, last_time=market.times[-1].isoformat())

    asked = []
    monkeypatch.setattr("tradewind.study.train.train", train)
    monkeypatch.setattr(retraining, "validate", lambda *_: (True, "Better."))
    paper = account(retrain="15bars", learn_costs=True, fee_bps=3, spread_bps=8)
    old = paper.through(range(FIRST, FIRST + 14))["model"]
    assert not asked
    new = paper.at(FIRST + 14).run()["model"]
    learned = [asked[0][name] for name in ("fee_bps", "slippage_bps", "spread_bps")]
    assert new != old and learned == pytest.approx([3, 4, 0], abs=0.01)

    status = paper.at(FIRST + 15).run()  # with the first model's file on the command line, as cron has it
    assert status["model"] == new and status["batch"]["bar"] == status["bar"]
    paper.control(controls.rollback)
    assert paper.at(FIRST + 16).run()["model"] == old
    with pytest.raises(UserError, match="no earlier model"):
        paper.control(controls.rollback)


def test_a_successor_that_fails_validation_never_trades_and_is_not_tried_again_at_once(
    account, model, monkeypatch
):
    monkeypatch.setattr("tradewind.study.train.train", lambda *_, **__: closed(model))
    monkeypatch.setattr(retraining, "validate", lambda *_: (False, "Worse."))
    paper = account(retrain="5bars")
    old = paper.at(FIRST).run()["model"]
    status = paper.through([FIRST + 4, FIRST + 4, FIRST + 5])
    assert status["model"] == old and str(status["events"]).count("failed validation") == 1
