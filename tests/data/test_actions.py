import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data.bars import GRIDS, PRICES, assert_same, read, scaled, walk, warned
from tradewind.data.inspection import inspect
from tradewind.errors import UserError

SPLIT, PAID = 50, [30, 70]


def history(ratio=4.0, seed=0, dividend=0.6):
    """Raw bars with one split and two dividends, and the total returns that a holder earned."""
    bars = scaled(walk(90, seed=seed, level=400), SPLIT, 1 / ratio).round(dict.fromkeys(PRICES, 2))
    bars = bars.assign(split_ratio=1.0, dividends=0.0)
    bars.loc[SPLIT, "split_ratio"] = ratio
    bars.loc[PAID, "dividends"] = dividend
    growth = (bars.close + bars.dividends) * bars.split_ratio / bars.close.shift()
    index = growth.fillna(1).cumprod()
    return bars.assign(adj_close=index / index.iloc[-1] * bars.close.iloc[-1]), growth.to_numpy() - 1


def as_yahoo(bars):
    """Splits applied but still marked, with 0 for none."""
    bars = bars.copy()
    bars.loc[: SPLIT - 1, [*PRICES, "dividends"]] /= bars.split_ratio[SPLIT]
    bars["split_ratio"] = bars.split_ratio.replace(1, 0)
    return bars.rename(columns={"split_ratio": "Stock Splits"})


def as_float32(bars):
    return bars.astype(dict.fromkeys(PRICES, "float32"))


def all_adjusted(bars):
    return bars.assign(**bars[PRICES].mul(bars.adj_close / bars.close, axis=0))


VENDORS = {
    "raw, with everything": lambda bars: bars,
    "raw, with actions": lambda bars: bars.drop(columns="adj_close"),
    "raw, with an adjusted close": lambda bars: bars.drop(columns=["split_ratio", "dividends"]),
    "raw, with splits and an adjusted close": lambda bars: bars.drop(columns="dividends"),
    "raw, with dividends and an adjusted close": lambda bars: bars.drop(columns="split_ratio"),
    "raw, with a factor": lambda bars: bars.iloc[:, :7].assign(adj_factor=bars.adj_close / bars.close),
    "yfinance": as_yahoo,
    "yfinance, less its adjusted close": lambda bars: as_float32(as_yahoo(bars).drop(columns="adj_close")),
    "yfinance, auto-adjusted": lambda bars: all_adjusted(as_yahoo(bars)).drop(columns="adj_close"),
    "adjusted, with actions": all_adjusted,
    "adjusted close alone": lambda bars: bars[["date", "adj_close", "dividends"]],
    "adjusted close beside raw opens": lambda bars: bars.iloc[:, :7].assign(close=bars.adj_close),
}


@pytest.mark.parametrize("vendor", VENDORS)
@pytest.mark.parametrize("ratio", [4.0, 0.125, 1.5, 1.05])
def test_every_vendors_form_gives_the_holders_returns(vendor, ratio):
    bars, returns = history(ratio)
    market = read(VENDORS[vendor](bars))
    np.testing.assert_allclose(market.returns[:, 0], returns, atol=2e-7 if "less its" in vendor else 1e-9)
    assert (market.low <= market.close).all() and (market.close <= market.high).all()
    assert_same(read(market.to_frame()), market)


def test_accounts_get_real_units_and_cash():
    bars, _ = history()
    for market in (read(bars), read(bars.drop(columns=["split_ratio", "dividends"]))):
        np.testing.assert_array_equal(market.close[:, 0], bars.close)
        np.testing.assert_array_equal(market.split[:, 0], bars.split_ratio)
        np.testing.assert_allclose(market.dividend[:, 0], bars.dividends, atol=1e-9)


@given(st.integers(0, 1000), st.sampled_from([2, 3, 4, 6]), st.sampled_from(["float64", "float32"]))
def test_rounding_makes_no_dividends_and_hides_no_real_one(seed, decimals, kind):
    bars, _ = history(seed=seed, dividend=0.25)
    bars = bars.iloc[:, :7].assign(adj_close=bars.adj_close.round(decimals).astype(kind))
    market = read(bars)
    assert np.flatnonzero(market.dividend).tolist() == PAID
    assert market.split[market.split != 1].tolist() == [4]


def test_a_split_and_a_dividend_on_one_day_are_told_apart():
    bars, _ = history()
    bars.loc[: SPLIT - 1, "adj_close"] /= 1.01
    market = read(bars.drop(columns=["split_ratio", "dividends"]))
    assert market.split[SPLIT, 0] == 4
    assert market.dividend[SPLIT, 0] == pytest.approx(0.01 * bars.close[SPLIT])


def test_a_glitch_in_the_adjusted_close_earns_nothing():
    bars, returns = history()
    bars.loc[10, "adj_close"] *= 100
    market = read(bars)
    np.testing.assert_allclose(market.returns[:, 0], returns, atol=1e-9)
    assert warned(market, "Leaps in the adjusted close")


def test_an_action_on_a_day_with_no_trade_waits_for_the_next_bar():
    bars = history()[0].drop(columns="adj_close")
    bars.loc[[SPLIT, PAID[0]], PRICES] = np.nan
    market = read(bars)
    assert np.flatnonzero(market.split != 1).tolist() == [SPLIT + 1]
    assert np.flatnonzero(market.dividend).tolist() == [PAID[0] + 1, PAID[1]]


def test_split_ratios_may_be_written_as_fractions():
    bars = history(0.125)[0].drop(columns="adj_close")
    assert_same(read(bars.assign(split_ratio=np.where(bars.split_ratio == 1, "", "1:8"))), read(bars))


def test_the_user_can_say_whether_dividends_are_in_the_prices():
    bars, _ = history()
    assert not read(bars.drop(columns="adj_close"), dividends="included").dividend.any()
    assert np.flatnonzero(read(all_adjusted(bars), dividends="cash").dividend).tolist() == PAID


@pytest.mark.parametrize("columns", [["date", *PRICES], ["date", "open", "close"]])
def test_no_order_fills_at_a_raw_open_beside_an_adjusted_close(columns):
    bars = walk()[columns]
    market = read(bars.assign(close=bars.close * 0.9))
    np.testing.assert_array_equal(market.open, market.close)
    assert warned(market, "close is adjusted but")


@given(st.integers(20, 89), st.sampled_from(list(VENDORS)), st.integers(0, 99))
def test_later_bars_change_nothing_earlier(cut, vendor, seed):
    bars = VENDORS[vendor](history(seed=seed)[0])
    other = VENDORS[vendor](history(2.0, seed + 1)[0])
    whole = read(bars).take(slice(cut))
    assert_same(read(bars[:cut]), whole, GRIDS)
    assert_same(inspect(pd.concat([bars[:cut], other[cut:]])).market.take(slice(cut)), whole, GRIDS)


@pytest.mark.parametrize("first", [0, 26, 27, 28, 29])
@pytest.mark.parametrize("decimals", [2, 3, 4])
def test_rounding_yfinances_adjusted_prices_does_not_pay_their_dividends_again(first, decimals):
    bars = all_adjusted(as_yahoo(history(dividend=2)[0])).drop(columns="adj_close")
    bars.loc[PAID[0], "open"] = bars.close[PAID[0] - 1] - bars.dividends[PAID[0]]  # by chance
    market = read(bars[first:].round(dict.fromkeys(PRICES, decimals)))
    assert not market.dividend.any() and warned(market, "--dividends cash pays them")


def test_rounded_prices_that_plainly_fall_by_their_dividends_stop_the_run():
    bars = as_yahoo(history(dividend=8)[0]).drop(columns="adj_close")
    bars.loc[PAID, "open"] = bars.close.shift()[PAID] - bars.dividends[PAID]
    bars = bars.round(dict.fromkeys(PRICES, 2))
    with pytest.raises(UserError, match=r"AAA falls by its dividends.*--dividends cash"):
        read(bars)
    assert not inspect(bars).market.dividend.any()
    assert read(bars, dividends="cash").dividend[PAID, 0].tolist() == [2, 8]


def test_prices_of_many_thousands_are_not_whole_cents_by_chance():
    quoted = walk(level=700).assign(**{"Stock Splits": 0.0, "Dividends": 0.0})
    quoted[PRICES], quoted.loc[30, "Dividends"] = (quoted[PRICES].round() * 100), 360
    adjusted = quoted.copy()
    adjusted.loc[:29, PRICES] = (quoted[PRICES][:30] * 0.9948571).astype("float32").astype(float)
    assert (read(quoted).dividend.sum(), read(adjusted).dividend.sum()) == (360, 0)


@pytest.mark.parametrize(("ratio", "written"), [(2, "2"), (1.5, "1.5"), (7, "7"), (0.1, "1:10")])
@pytest.mark.parametrize("columns", [[*PRICES, "volume"], PRICES, ["close"]])
def test_an_unmarked_split_stops_the_run_until_it_is_settled(ratio, written, columns):
    calm = walk(seed=1)[["date", "tic", *columns]]
    bars = scaled(walk(seed=1), 30, 1 / ratio)[calm.columns]
    with pytest.raises(UserError, match=f"AAA goes .* unmarked split.* --splits AAA@2021-02-15={written} "):
        read(bars)
    for settled in (read(bars, splits=f"AAA@2021-02-15={written}"), read(bars, jumps="split")):
        np.testing.assert_allclose(settled.returns, read(calm).returns, atol=1e-12)
    for settled in (read(bars, splits="AAA@2021-02-15=1"), read(bars, jumps="real")):
        assert (settled.split == 1).all()


def test_a_split_declared_on_the_wrong_day_is_caught():
    with pytest.raises(UserError, match="unmarked split"):
        read(scaled(walk(), 30, 0.5), splits="AAA@2021-02-10=2")


def test_real_crashes_pass_with_a_warning():
    panic, during_the_day = scaled(walk(), 30, 0.5), scaled(walk(), 30, 0.5)
    panic.loc[30, "volume"] *= 20
    during_the_day.loc[30, ["open", "high"]] *= 2
    for bars in (panic, during_the_day, scaled(walk(), 30, 0.42)):
        market = read(bars)
        assert market.returns[30, 0] < -0.45 and warned(market, "taken as real: 1 (AAA 2021-02-15)")


def returns_of(market):
    return pd.Series(market.returns[:, market.symbols.index("AAPL")], market.times).dropna()


def test_the_apple_sources_agree_across_their_splits(shared):
    names = ["aapl_unadjusted_with_splits", "aapl_yfinance_with_actions", "wiki_dow28_daily_unadjusted"]
    returns = [
        returns_of(read(shared / f"data/panels/{name}.parquet")) for name in [*names, "megacaps_daily"]
    ]
    for other, split in zip(returns[1:], ["2020-08-31", "2014-06-09", "2000-06-21"], strict=True):
        gaps = (returns[0] - other).dropna().abs()
        assert gaps[split] < 1e-4
        assert gaps.quantile(0.99) < 1e-3


def test_real_adjusted_closes_give_back_the_stated_actions(shared):
    bars = pd.read_parquet(shared / "data/panels/aapl_unadjusted_with_splits.parquet")
    derived = read(bars.drop(columns=["dividends", "stock_splits"]))
    np.testing.assert_array_equal(derived.split[:, 0], bars.stock_splits)
    np.testing.assert_allclose(derived.dividend[:, 0], bars.dividends, rtol=0.05)


def test_every_real_split_is_caught_when_its_marks_are_removed(shared):
    bars = pd.read_parquet(shared / "data/panels/wiki_dow28_daily_unadjusted.parquet")
    guessed = read(bars.drop(columns=["adj_close", "split_ratio"]), jumps="split")
    np.testing.assert_array_equal(guessed.split, read(bars.drop(columns="adj_close")).split)


@pytest.mark.parametrize("decimals", [6, 15])
def test_real_yfinance_dividends_are_paid_once_without_an_adjusted_close(shared, decimals):
    bars = pd.read_parquet(shared / "data/panels/aapl_yfinance_with_actions.parquet")
    expected = bars.adj_close.iloc[-1] / bars.adj_close.iloc[0]
    for form in (bars, all_adjusted(bars)):
        form = form.drop(columns="adj_close").round(dict.fromkeys(PRICES, decimals))
        index = read(form).total_return_index[:, 0]
        assert index[-1] / index[0] == pytest.approx(expected, rel=1e-3)
