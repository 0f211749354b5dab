"""Checks, styles and the benchmark, on strategies whose behaviour is known."""

import numpy as np
import pandas as pd
import pytest

import tradewind
from tests.markets import small
from tradewind.data import synthetic

MARKET = small()
RETURNS = pd.DataFrame(MARKET.returns, MARKET.times.rename("time"), list(MARKET.symbols))


def best(scores):
    """All in the asset with the highest score."""
    return scores.eq(scores.max(axis=1), axis=0).astype(float).reset_index()


def checks(results):
    return {check["name"]: check for check in results.summary["checks"]}


def test_a_strategy_that_sees_one_bar_ahead_fails_a_bar_late():
    market = small(strength=0)
    returns = pd.DataFrame(market.returns, RETURNS.index, RETURNS.columns)
    found = checks(tradewind.backtest(market, weights=best(returns.shift(-1))))
    assert {name for name, check in found.items() if not check["passed"]} == {"a_bar_late"}


def test_reruns_match_backtests_with_those_settings():
    weights, costs = best(RETURNS.rolling(5).sum()), {"fee_bps": 10, "spread_bps": 4}
    options = {"start": "2000-01-03", "anchor": "cash"}
    found = checks(tradewind.backtest(MARKET, weights=weights, **options, **costs))
    dearer = tradewind.backtest(MARKET, weights=weights, **options, fee_bps=20, spread_bps=8)
    late = tradewind.backtest(
        MARKET, weights=weights.assign(time=weights["time"] + pd.offsets.BDay()), **options, **costs
    )
    assert found["twice_the_costs"]["value"] == pytest.approx(dearer.verdict["gain"])
    assert found["a_bar_late"]["value"] == pytest.approx(late.verdict["gain"])


def test_a_strategy_that_works_only_as_the_market_rises_fails_in_falling_spells():
    ahead = RETURNS.shift(-1)
    rising = ahead.mean(axis=1).groupby(np.arange(len(ahead)) // 21).transform("mean") > 0
    found = checks(
        tradewind.backtest(MARKET, weights=best(ahead.mul(np.where(rising, 1, -1), axis=0)), fee_bps=0)
    )
    assert (found["rising_markets"]["passed"], found["falling_markets"]["passed"]) == (True, False)
    assert found["twice_the_costs"]["passed"] is None


@pytest.mark.parametrize(
    ("style", "scores"),
    [
        ("reversal", lambda returns: -returns.rolling(5).sum()),
        ("momentum", lambda returns: returns.rolling(231).sum().shift(21)),
        ("low_volatility", lambda returns: -returns.rolling(63).std()),
    ],
)
def test_a_plain_style_is_recognised(style, scores):
    market = small(strength=0)
    weights = best(scores(pd.DataFrame(market.returns, RETURNS.index, RETURNS.columns)))
    styles = tradewind.backtest(market, weights=weights, start="2001-01-01").summary["explanations"]["styles"]
    correlations = styles["correlations"]
    assert max(correlations, key=correlations.get) == style
    assert styles["explained"] >= correlations[style] ** 2 > 0.4


def test_buy_and_hold_is_like_itself_and_its_profits_add_up():
    summary = tradewind.backtest(MARKET, baseline="buy_and_hold").summary
    explained = summary["explanations"]
    assert explained["styles"]["likeness_to_buy_and_hold"] > 0.9999
    assert sum(explained["profit"].values()) == pytest.approx(
        summary["strategies"]["buy_and_hold"]["final_value"] - 1e6
    )


def test_an_index_is_shown_but_not_judged(tmp_path):
    index = pd.Series(MARKET.close[:, 2], MARKET.times, name="^X")
    index.rename_axis("date").to_csv(tmp_path / "index.csv")
    plain = tradewind.backtest(MARKET, baseline="buy_and_hold")
    for source in index, tmp_path / "index.csv", "A002":
        results = tradewind.backtest(MARKET, baseline="buy_and_hold", benchmark=source)
        assert results.summary["benchmark"]["final_value"] == pytest.approx(
            1e6 * index.iloc[-1] / index.iloc[0]
        )
        assert results.verdict == plain.verdict


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"benchmark": "A0022"}, "Did you mean 'A002'"),
        ({"benchmark": MARKET}, "--benchmark-symbol"),
        ({"benchmark": MARKET, "benchmark_symbol": "Z"}, "Unknown benchmark symbol"),
        ({"benchmark_symbol": "A002"}, "Give that file"),
        ({"benchmark": synthetic.cosine(900).take(slice(700, None))}, "shares no dates"),
    ],
)
def test_a_bad_benchmark_is_named(options, message):
    with pytest.raises(tradewind.UserError, match=message):
        tradewind.backtest(MARKET, baseline="cash", **options)


def test_a_calmer_book_with_a_lower_return_can_have_a_long_enough_record():
    weights = best(pd.DataFrame(MARKET.columns["f0"], RETURNS.index, RETURNS.columns)).set_index("time") / 50
    results = tradewind.backtest(MARKET, weights=weights.reset_index(), anchor="signal:f0", fee_bps=0)
    assert results.verdict["years_needed"] is None
    assert checks(results)["track_record"]["value"] > 0 < results.verdict["gain"]


def test_a_benchmark_file_is_read_with_the_datas_clock_and_flags():
    daily = pd.DataFrame({"date": pd.bdate_range("2021-01-04", periods=15), "close": np.arange(100.0, 115)})
    weekly = tradewind.backtest(daily, baseline="cash", benchmark=daily, resample="1w").summary["benchmark"]
    assert weekly["final_value"] == pytest.approx(1e6 * 114 / 104)
    hourly = daily.assign(date=pd.date_range("2021-01-04 09:00", periods=15, freq="h"))
    written = hourly.assign(date=hourly["date"].dt.strftime("%d/%m/%Y %H:%M"))
    zoned = tradewind.backtest(
        hourly, baseline="cash", benchmark=written, timezone="Asia/Tokyo", date_order="dmy"
    )
    assert zoned.summary["benchmark"]["final_value"] == pytest.approx(1e6 * 114 / 100)
