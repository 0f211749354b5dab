import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.features.markets import ragged, scaled, smooth, without
from tradewind.data import synthetic
from tradewind.errors import UserError
from tradewind.features import indicators
from tradewind.features.compute import compute
from tradewind.settings.features import FeatureSettings

MANY = "default,finrl,turbulence,f0,rank:trend_5,market:return_1,relative_volume_21,obv,change_3:f1,stoch"


def features(market, names):
    return compute(market, FeatureSettings(features=names))


def assert_close(one, other, atol=1e-4):
    np.testing.assert_allclose(one.values, other.values, rtol=1e-4, atol=atol)
    np.testing.assert_allclose(one.market, other.market, rtol=1e-4, atol=atol)


@pytest.fixture(scope="module")
def whole():
    return features(ragged(), MANY)


@settings(max_examples=10)
@given(cut=st.integers(1, 699))
def test_cutting_later_bars_changes_neither_the_layout_nor_an_earlier_bit(whole, cut):
    short = features(ragged().take(slice(cut)), MANY)
    assert (short.names, short.market_names, short.warmup) == (whole.names, whole.market_names, whole.warmup)
    np.testing.assert_array_equal(short.values, whole.values[:cut])
    np.testing.assert_array_equal(short.market, whole.market[:cut])


def test_changing_later_bars_changes_no_earlier_bit(whole):
    factor = np.ones((700, 5))
    factor[500:] = np.random.default_rng(1).uniform(0.5, 2, (200, 5))
    changed = features(scaled(ragged(), factor), MANY)
    np.testing.assert_array_equal(changed.values[:500], whole.values[:500])
    np.testing.assert_array_equal(changed.market[:500], whole.market[:500])
    assert not np.array_equal(changed.market[500], whole.market[500])


@pytest.mark.parametrize("factor", [1000, 1e-8])
def test_the_scale_of_prices_does_not_matter(whole, factor):
    assert_close(features(scaled(ragged(), factor), MANY), whole)


def test_a_split_leaves_no_trace(whole):
    split = np.ones((700, 5))
    split[300, 0], split[410, 2] = 4, 0.1  # the second falls on the bar that ends a pause
    assert_close(features(replace(scaled(ragged(), 1 / split.cumprod(axis=0)), split=split), MANY), whole)


def test_a_dividend_is_not_a_loss():
    market = synthetic.from_closes(np.array([100.0, 100, 98, 98]))
    market = replace(market, dividend=np.array([[0], [0], [2.0], [0]]))
    np.testing.assert_allclose(features(market, "return_1,mom_1").values[1:], 0, atol=1e-7)


def test_a_late_listing_sees_what_it_would_see_alone(whole):
    alone = features(ragged().take(slice(150, None), np.array([1])), "default,finrl")
    np.testing.assert_allclose(alone.values[:, 0], whole.values[150:, 1, : len(alone.names)], atol=1e-5)
    assert np.isnan(whole.values[:150, 1, : len(alone.names)]).all()


@pytest.mark.parametrize("names", ["default", "turbulence,change_5:trend_5", *indicators.UNITS])
def test_after_the_warmup_the_first_bar_does_not_matter(names):
    market = smooth(1500, 1)
    try:
        early = features(market, names)
    except UserError as error:
        pytest.skip(str(error))  # an older TA-Lib
    late = features(market.take(slice(200, None)), names)
    for one, other in ((early.values, late.values), (early.market, late.market)):
        one, other = one[200 + late.warmup :], other[late.warmup :]
        assert np.isfinite(other).all()
        assert (np.abs(one - other) <= 2e-3 * one.std(axis=0) + 1e-7).all()


def test_every_indicator_is_causal_and_free_of_scale_on_prices_in_cents():
    import talib

    names = [name for name in indicators.UNITS if name.upper() in talib.get_functions()]
    market = smooth(400, 1)
    cents = {name: (getattr(market, name) / 20).round(2) for name in ("open", "high", "low", "close")}
    market = replace(market, **cents)
    plain = features(market, names)
    assert_close(features(scaled(market, 1000), names), plain, atol=1e-3)
    np.testing.assert_array_equal(features(market.take(slice(222)), names).values, plain.values[:222])


def test_indicators_match_their_definitions():
    market = smooth(300, 1)
    close = pd.Series(market.close[:, 0])
    result = features(market, "sma_30,bbands_20_2.5.upperband,macd.macd,rsi_5")
    assert result.names == ("sma_30", "bbands_20_2.5.upperband", "macd.macd", "rsi_5")
    gain, move = (series.ewm(alpha=1 / 5).mean() for series in (close.diff().clip(0), close.diff().abs()))
    expected = [
        close.rolling(30).mean() / close - 1,
        (close.rolling(20).mean() + 2.5 * close.rolling(20).std(ddof=0)) / close - 1,
        (close.ewm(span=12).mean() - close.ewm(span=26).mean()) / close,
        100 * gain / move,
    ]
    np.testing.assert_allclose(result.values[200:, 0], np.transpose(expected)[200:], rtol=1e-4, atol=1e-6)


def test_the_finrl_preset_has_eight_indicators():
    assert len(features(smooth(100), "finrl").names) == 8


def test_ranks_and_averages_count_only_members_that_trade():
    scores = np.tile([5.0, 1, 3, 3, 9, 7], (2, 1))
    market = without(synthetic.from_closes(np.ones((2, 6)), {"score": scores}), slice(None), 4)
    market = replace(market, member=np.tile([True] * 5 + [False], (2, 1)))
    result = features(market, "rank:score,market:score")
    np.testing.assert_allclose(result.values[0, :, 0], [1, -1, 0, 0, np.nan, np.nan])
    assert result.market[0].tolist() == [3, 0]


def test_a_column_has_a_missing_flag_whether_or_not_it_has_gaps():
    full, holed = np.ones((3, 1)), np.array([[1], [np.nan], [np.inf]])
    results = [features(synthetic.from_closes(full, {"PE": pe}), "pe") for pe in (full, holed)]
    assert results[0].names == results[1].names == ("pe", "pe:missing")
    np.testing.assert_array_equal(results[1].values[:, 0], [[1, 0], [np.nan, 1], [np.nan, 1]])


def test_flat_prices_and_no_volume_give_no_infinity():
    market = synthetic.from_closes(np.full((300, 2), 7.0), dict.fromkeys(("f0", "f1"), np.zeros((300, 2))))
    result = features(replace(market, volume=np.zeros((300, 2))), MANY)
    assert not np.isinf(result.values).any() and not np.isinf(result.market).any()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("trend21", "Did you mean 'trend_21'"),
        ("earnings", "columns are: f0, f1"),
        ("rsi_1", "timeperiod"),
        ("rsi_14.5", "timeperiod"),
        ("rsi_14_3", "timeperiod"),
        ("macd.signal", "macdsignal"),
        ("cdlnothing", "Unknown feature"),
        ("volatility_1", "at least 2"),
        ("rank:turbulence", "cannot be ranked"),
    ],
)
def test_a_bad_name_says_what_is_wrong(name, message):
    with pytest.raises(UserError, match=message):
        features(smooth(50), name)


def test_the_default_set_does_not_load_talib():
    code = (
        "import sys; from tradewind.data import synthetic; from tradewind.features import compute as c;"
        "c.compute(synthetic.cosine(), c.FeatureSettings()); sys.exit('talib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
