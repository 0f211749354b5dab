from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.features.markets import ragged
from tradewind.data import synthetic
from tradewind.errors import UserError
from tradewind.features.compute import compute
from tradewind.features.leaks import check
from tradewind.settings.features import FeatureSettings


def run(market, stop=None, **given):
    settings = FeatureSettings(**given)
    features = compute(market, settings)
    check(market, settings, features, stop or len(market))
    return features


def with_column(market, make):
    return replace(market, columns={"x": np.asarray(make(pd.DataFrame(market.close)), dtype=float)})


@pytest.mark.parametrize(
    "function",
    [
        lambda bars: bars.close.pct_change().shift(-1),
        lambda bars: bars.close.shift(-1) > bars.close,
        lambda bars: bars.close / bars.close.rolling(5, center=True, min_periods=1).mean(),
        lambda bars: (bars.close - bars.close.mean()) / bars.close.std(),
        lambda bars: bars.close.pct_change(20).bfill(),
        lambda bars: bars.close.groupby(bars.index.to_period("W")).transform("last") / bars.close,
        lambda bars: 1e-12 * bars.close.pct_change().shift(-1).fillna(0),
    ],
)
def test_a_function_that_reads_later_bars_is_refused(function):
    with pytest.raises(UserError, match=r"'lambda' looks ahead: for A00\d at 200"):
        run(ragged(), features=(), feature_function=function)


def test_causal_functions_pass():
    def honest(bars):
        change = bars.close.pct_change()
        return pd.DataFrame({"a": change.ewm(span=9).std(), "b": change.expanding().rank(pct=True), "c": 0})

    assert run(ragged(), features=(), feature_function=honest).names == ("honest.a", "honest.b", "honest.c")


LABELS = {
    "next return": lambda close: close.pct_change().shift(-1),
    "negated, in percent": lambda close: -100 * np.log(close).diff().shift(-1).round(4),
    "sign": lambda close: close.shift(-1) > close,
    "five bars": lambda close: close.pct_change(5).shift(-5),
    "twenty bars": lambda close: close.pct_change(20).shift(-20),
    "next close": lambda close: close.shift(-1),
    "rank": lambda close: close.pct_change().shift(-1).rank(axis=1),
    "market's": lambda close: close.pct_change().shift(-1).mean(axis=1).to_numpy()[:, None] + 0 * close,
    "sparse": lambda close: close.pct_change().shift(-1).where(close.round(1) % 1 == 0),
}


@pytest.mark.parametrize("label", LABELS)
def test_a_column_that_is_the_future_is_refused(label):
    with pytest.raises(UserError, match="Column 'x' looks ahead"):
        run(with_column(synthetic.null(800, 8), LABELS[label]), features="default,rank:x")


def test_a_long_label_is_refused_on_short_data():
    with pytest.raises(UserError, match="next 21 bars"):
        run(with_column(synthetic.null(300, 1), lambda close: close.shift(-21) / close - 1), features="x")


def test_a_function_cannot_launder_a_label():
    market = with_column(synthetic.null(500, 3), LABELS["next return"])
    with pytest.raises(UserError, match="rank correlation"):
        run(market, feature_function=lambda bars: 2 * bars["x"])


def test_a_label_that_is_not_named_does_no_harm():
    assert "x" not in run(with_column(synthetic.null(500, 3), LABELS["next return"])).names


def test_columns_are_judged_on_training_bars_alone():
    market = with_column(synthetic.null(2000, 3), LABELS["next return"])
    market.columns["x"].flags.writeable = True
    market.columns["x"][:200] = np.random.default_rng(0).normal(0, 0.017, (200, 3))
    run(market, stop=200, features="x")
    with pytest.raises(UserError, match="looks ahead"):
        run(market, features="x")


@pytest.mark.parametrize(("strength", "assets"), [(0.05, 30), (0.5, 30), (0.5, 1)])
def test_a_planted_signal_passes(strength, assets):
    assert "f0" in run(synthetic.planted(1500, assets, strength=strength), features="f0,f1").names


@pytest.mark.parametrize("make", [synthetic.cosine, synthetic.noisy_cosine, synthetic.summed_cosines])
def test_on_a_cosine_the_past_passes_and_the_future_does_not(make):
    run(with_column(make(), lambda close: close.pct_change()), features="default,x")
    with pytest.raises(UserError, match="looks ahead"):
        run(with_column(make(), LABELS["next return"]), features="x")


def test_a_name_that_is_both_built_in_and_a_column_must_be_settled():
    market = synthetic.null(100, 2)
    market = replace(market, columns={"mom": market.columns["f0"]})
    with pytest.raises(UserError, match="column:mom or builtin:mom"):
        run(market, features="mom")
    assert run(market, features="column:mom,builtin:mom").names == ("column:mom", "column:mom:missing", "mom")
