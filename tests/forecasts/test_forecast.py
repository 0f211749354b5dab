import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression

import tradewind
from tests.markets import small, spliced
from tradewind import UserError
from tradewind.data import synthetic

pytest.importorskip("flaml")
START = "2001-01-01"
OWN = {"features": "f0", "test_start": small().times[400]}


def grid(table, market):
    wide = table.pivot(index="time", columns="symbol", values="forecast")
    return wide.reindex(index=market.times, columns=list(market.symbols)).to_numpy()


def agreement(table, market, truth):
    values = grid(table, market)
    return np.corrcoef(values[np.isfinite(values)], truth[np.isfinite(values)])[0, 1]


def driven(signal, strength, bars=900, assets=12):
    """A market whose next return follows `signal` of two columns that have no memory, and that signal."""
    rng = np.random.default_rng(0)
    a, b, noise = rng.standard_normal((3, bars, assets))
    truth = signal(a, b)
    growth = 1 + 0.01 * np.roll(strength * truth + noise, 1, axis=0)
    return synthetic.from_closes(100 * growth.cumprod(axis=0), {"a": a, "b": b}), truth


def once(market, **settings):
    defaults = {"features": "a,b", "test_start": market.times[-200], "forecast_refit": "never"}
    return tradewind.forecast(market, **defaults | settings)


def test_automl_finds_a_product_of_two_columns():
    market, truth = driven(lambda a, b: a * b, 0.15)
    table = once(market)
    assert agreement(table, market, truth) > 0.9
    assert table.attrs["skill"]["skilful"]


def test_automl_takes_trees_for_a_signal_with_corners():
    market, truth = driven(lambda a, b: np.where(np.abs(a) < 0.4, 1.0, -0.45), 0.5)
    table = once(market)
    assert table.attrs["fits"][0]["family"] == "trees"
    assert agreement(table, market, truth) > 0.8


def test_the_lstm_finds_a_signal_ten_bars_back_that_automl_cannot_see():
    market, truth = driven(lambda a, b: np.roll(a, 10, axis=0), 0.15)
    assert agreement(once(market, model="lstm"), market, truth) > 0.9
    assert not once(market).attrs["skill"]["skilful"]


def remembering():
    return driven(lambda a, b: np.roll(np.abs(a), 2, axis=0) - 0.8, 1.0)


def test_the_lstm_remembers_what_no_linear_path_can():
    market, truth = remembering()
    assert agreement(once(market, model="lstm"), market, truth) > 0.5


def test_an_lstm_forecast_does_not_depend_on_how_many_follow():
    market, _ = remembering()
    whole, cut = (once(market.take(slice(n)), model="lstm", test_start=market.times[700]) for n in (900, 710))
    assert whole.attrs["fits"][0]["rounds"] > 0
    pd.testing.assert_frame_equal(cut, whole[: len(cut)], check_exact=True)


@pytest.mark.parametrize("model", ["automl", "lstm"])
def test_noise_gives_no_skill_and_a_forecast_close_to_the_naive_one(model):
    skill = once(driven(lambda a, b: a, 0)[0], model=model).attrs["skill"]
    assert not skill["skilful"]
    assert abs(skill["r2"]) < 0.001


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"horizon": 5, "target": "direction", "forecast_refit": "3mo", "forecast_window": "1y"},
        {"horizon": 10, "target": "volatility"},
        {"model": "lstm"},
        {"model": RandomForestRegressor(3, max_depth=3)},
    ],
    ids=["return", "direction", "volatility", "lstm", "estimator"],
)
def test_changing_or_cutting_later_bars_changes_no_earlier_forecast(settings):
    market = small()
    settings = {"features": "f0,trend_5", "test_start": START, "forecast_trials": 6} | settings
    table = tradewind.forecast(market, **settings)
    whole = grid(table, market)
    refit = market.times.get_loc(table.attrs["fits"][1]["since"])
    bar = refit + 1  # so that a label that reached past the refit would be changed
    changed = grid(tradewind.forecast(spliced(market, small(seed=1), bar), **settings), market)
    cut = grid(tradewind.forecast(market.take(slice(bar)), **settings), market)
    np.testing.assert_array_equal(changed[:bar], whole[:bar])
    np.testing.assert_array_equal(cut[:bar], whole[:bar])
    assert np.isfinite(whole[refit]).all() and (changed[bar:] != whole[bar:]).any()


class Latest(RegressorMixin, BaseEstimator):
    """Says nothing, and notes how many bars it was taught."""

    taught = []  # noqa: RUF012

    def fit(self, x, y):
        self.taught.append(len(x))
        return self

    def predict(self, x):
        return np.zeros(len(x))


def test_a_fit_sees_only_labels_that_were_complete_before_its_first_bar():
    market = small().take(assets=np.array([0]))
    table = once(market, **OWN, model=Latest(), horizon=7)
    # Bars 0 to 20 have no volatility yet, and the label of bar 392 ends at bar 399.
    assert Latest.taught[-1] == len(range(21, 393))
    close = market.close[:, 0]
    assert table["forecast"].to_numpy() == pytest.approx(np.mean(close[28:400] / close[21:393] - 1))


def test_a_classifier_gives_its_own_probability_of_a_rise():
    table = once(small(), **OWN, model=LogisticRegression(), target="direction")
    assert table["forecast"].between(0, 1).all()
    assert table.attrs["skill"]["hit_rate"] > 0.58
    with pytest.raises(UserError, match="only the target `direction`"):
        once(small(), **OWN, model=LogisticRegression())


def test_volatility_is_forecast_from_a_column_that_sets_it():
    rng = np.random.default_rng(0)
    a, noise = rng.standard_normal((2, 900, 12))
    risk = 0.01 * np.exp(0.4 * a)
    market = synthetic.from_closes(100 * (1 + np.roll(risk * noise, 1, axis=0)).cumprod(axis=0), {"a": a})
    table = once(market, features="a", target="volatility")
    assert agreement(table, market, risk) > 0.9
    assert table["forecast"].mean() == pytest.approx(risk.mean() * (2 / np.pi) ** 0.5, rel=0.1)


def test_a_late_listing_a_halt_and_flat_prices_get_finite_forecasts_only_where_they_trade():
    market = small()
    close = market.close.copy()
    close[:450, 0], close[420:430, 1], close[:, 2] = np.nan, np.nan, 50.0
    market = replace(market, close=close, open=close)
    for target in ("return", "direction", "volatility"):
        values = grid(once(market, **OWN, target=target), market)
        assert np.isnan(values[:450, 0]).all() and np.isnan(values[420:430, 1]).all()
        assert np.isfinite(values[480:]).all()


def test_a_column_that_is_the_future_is_refused():
    market = small()
    market = replace(market, columns={"tomorrow": np.roll(market.returns, -1, axis=0)})
    with pytest.raises(UserError, match="looks ahead"):
        tradewind.forecast(market, features="tomorrow", test_start=START)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"test_start": "2000-01-20"}, "Too little history"),
        ({"test_start": "1990-01-01"}, "Too little history"),
        ({"test_start": "2030-01-01"}, "nothing to forecast"),
        ({"horizon": 500}, "Too little history"),
        ({"horizon": 0}, "forecast_horizon"),
        ({"model": "arima"}, "choose from automl, lstm"),
        ({"model": "automl,lstm"}, "one forecaster"),
        ({"model": object()}, "scikit-learn estimator"),
        ({"forecast_refit": "often"}, "as a span"),
        ({"forecast_warmup": 600}, "--forecast-warmup"),
        ({"fee_bps": 1}, "Unknown setting"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        tradewind.forecast(small(), **settings)


def test_a_time_budget_still_tries_each_family():
    market, truth = driven(lambda a, b: a * b, 0.15)
    table = once(market, forecast_trials=10_000, forecast_seconds=1e-6)
    assert agreement(table, market, truth) > 0.9


def test_the_command_writes_every_bar_from_the_test_start_and_keeps_an_earlier_file(cli, tmp_path):
    market, out = small(), tmp_path / "forecasts.csv"
    market.to_frame().to_csv(tmp_path / "bars.csv", index=False)
    command = ["forecast", tmp_path / "bars.csv", "--features", "f0", "--test-start", START, "--out", out]
    status, printed, _ = cli(*command, "--horizon", 2, "--trials", 3, "--json")
    table = pd.read_csv(out)
    assert status == 0 and json.loads(printed)["skill"]["horizon"] == 2
    assert list(table) == ["time", "symbol", "forecast"]
    assert (table["time"].min(), table["time"].max()) == (START, "2002-04-19")
    assert len(table) == 4 * (market.times >= START).sum()
    assert cli(*command)[0] == 2
    assert "It beats the naive forecast" in cli(*command, "--overwrite", "--trials", 3)[1]
