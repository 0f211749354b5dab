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


def test_a_successor_trains_on_schedule_with_recorded_costs_and_can_be_rolled_back(account, monkeypatch):
    judge = retraining.validate
    monkeypatch.setattr(retraining, "validate", lambda *arguments: (True, judge(*arguments)[1]))
    paper = account(retrain="15bars", learn_costs=True, fee_bps=3, spread_bps=8)
    old = paper.through(range(FIRST, FIRST + 14))["model"]
    new = paper.at(FIRST + 14).run()["model"]
    successor = Model.load(paper.folder / "models" / new)
    assert new != old and successor.last_time[:10] == f"{stocks().times[FIRST + 14]:%F}"
    learned = [successor.settings[name] for name in ("fee_bps", "slippage_bps", "spread_bps")]
    assert learned == pytest.approx([3, 4, 0], abs=0.01)

    status = paper.at(FIRST + 15).run()  # with the first model's file on the command line, as cron has it
    assert status["model"] == new and status["batch"]["bar"] == status["bar"]
    paper.control(controls.rollback)
    assert paper.at(FIRST + 16).run()["model"] == old
    with pytest.raises(UserError, match="no earlier model"):
        paper.control(controls.rollback)


def test_a_successor_that_fails_validation_never_trades_and_is_not_tried_again_at_once(account, monkeypatch):
    monkeypatch.setattr(retraining, "validate", lambda *_: (False, "Worse."))
    paper = account(retrain="5bars")
    old = paper.at(FIRST).run()["model"]
    status = paper.through([FIRST + 4, FIRST + 4, FIRST + 5])
    assert status["model"] == old and str(status["events"]).count("failed validation") == 1
