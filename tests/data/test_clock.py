import numpy as np
import pandas as pd
import pytest

from tests.data.bars import assert_same, read, scaled, walk, warned
from tradewind.data import clock, years
from tradewind.data.load import load
from tradewind.errors import UserError


def sessions(opens="09:30", bars=26, size="15min", days=20, zone="America/New_York"):
    starts = pd.bdate_range("2021-03-01", periods=days) + pd.Timedelta(f"{opens}:00")
    return pd.DatetimeIndex(
        np.concatenate([pd.date_range(day, periods=bars, freq=size) for day in starts]), tz=zone
    )


HOURS = pd.date_range("2021-10-25", periods=24 * 21, freq="h", tz="UTC")


@pytest.mark.parametrize(
    ("times", "periods"),
    [
        (pd.bdate_range("2021-01-04", periods=300), 252),
        (pd.bdate_range("2021-01-03", periods=300, freq="C", weekmask="Sun Mon Tue Wed Thu"), 252),
        (pd.date_range("2021-01-04", periods=300), 365),
        (pd.date_range("2021-01-04", periods=60, freq="W-FRI"), 52),
        (pd.date_range("2021-01-04", periods=60, freq="BME"), 12),
        (HOURS, 8760),
        (HOURS.delete(range(100, 110)), 8760),
        (HOURS[(HOURS + pd.Timedelta("2h")).day_of_week < 5], 6240),
        (sessions(), 6552),
        (sessions("10:00", 6, "h", zone="Australia/Sydney"), 1512),
    ],
)
def test_periods_a_year_are_conventional_and_hold_still_as_data_grows(times, periods):
    bars = walk(times)
    assert {read(bars[: len(bars) * k // 7]).periods_per_year for k in (3, 4, 5, 6, 7)} == {periods}
    assert read(bars, periods_per_year=250).periods_per_year == 250


WEEKDAYS = pd.bdate_range("2020-03-02", "2021-02-26")


@pytest.mark.parametrize(
    ("earlier", "later", "before", "after"),
    [
        (WEEKDAYS, pd.date_range("2021-03-01", periods=600), 252, 365),
        (WEEKDAYS, pd.date_range("2021-03-01", periods=40), 252, 365),
        (WEEKDAYS, sessions("10:00", 6, "h", 30, None), 252, 1512),
        (WEEKDAYS, sessions(days=50, zone=None), 252, 6552),
        (HOURS, pd.date_range("2021-11-15", periods=4000, freq="15min", tz="UTC"), 8760, 35040),
    ],
)
def test_a_later_calendar_changes_no_earlier_year_and_figures_use_their_own(earlier, later, before, after):
    market = read(walk(earlier.append(later)))
    assert (market.known_periods[: len(earlier)] == before).all()
    assert years.judged_from(market, len(earlier)).periods_per_year == after
    assert before < market.periods_per_year < after
    assert warned(market, f"The calendar changes from {before:,} to ")
    for cut in range(len(earlier), len(market), len(later) // 4):
        np.testing.assert_array_equal(
            read(walk(market.times[:cut])).known_periods, market.known_periods[:cut]
        )


def test_rates_follow_a_calendar_that_has_changed():
    market = read(walk(WEEKDAYS.append(pd.date_range("2021-03-01", periods=100))))
    assert market.known_periods[-1] == 365
    assert (read(market, periods_per_year=300).known_periods == 300).all()


@pytest.mark.parametrize("zone", ["Australia/Sydney", "Pacific/Auckland", "Asia/Tokyo", "America/New_York"])
@pytest.mark.parametrize("first", [0, 100])
def test_a_session_keeps_its_local_date_through_clock_changes(zone, first):
    local = sessions("10:00", 6, "h", 260, zone)[6 * first :]
    assert list(clock.session_dates(local.tz_convert("UTC"))) == list(local.date)


def test_funding_adds_up_when_bars_are_merged():
    from tradewind.settings.study import MarketSettings

    bars = walk(HOURS).assign(funding=1e-5, level=2.0)
    market = load(bars, MarketSettings.resolve(resample="4h", funding_column="funding"))
    assert (market.columns["funding"][0, 0], market.columns["level"][0, 0]) == (pytest.approx(4e-5), 2)


def test_nights_and_weekends_are_not_gaps_but_missing_bars_are():
    assert read(walk(sessions())).warnings == ()
    assert warned(read(walk(sessions().delete(5))), "Gaps, where no symbol has a bar: 1")


@pytest.mark.parametrize("zone", ["Europe/Madrid", "Europe/London", "Asia/Tokyo", "America/New_York", "UTC"])
@pytest.mark.parametrize("written_in", ["UTC", "America/Chicago", None])
def test_a_daily_bar_keeps_its_trading_date_however_it_is_stamped(zone, written_in):
    bars = walk(120)
    stamps = bars.date.dt.tz_localize(zone).dt.tz_convert(written_in or zone)
    assert_same(read(bars.assign(date=stamps.astype(str))), read(bars))


def test_one_saturday_session_moves_no_other_date():
    bars = walk(pd.bdate_range("2023-11-01", "2024-01-19").append(pd.DatetimeIndex(["2024-01-20"])))
    assert_same(
        read(bars.assign(date=bars.date.dt.tz_localize("Asia/Kolkata").dt.tz_convert("UTC"))), read(bars)
    )


def test_daily_bars_of_two_exchanges_share_their_dates():
    bars = walk()
    data = {zone: bars.assign(tic=zone, date=bars.date.dt.tz_localize(zone)) for zone in ("Japan", "Iceland")}
    assert list(read(data).times) == list(bars.date)


@pytest.mark.parametrize("step", [1, -1])
def test_local_time_gives_the_same_bars_as_utc_across_a_clock_change(step):
    bars = walk(HOURS, ("A", "B"))[::step]
    local = bars.date.dt.tz_convert("Europe/Berlin")
    assert_same(read(bars.assign(date=local.astype(str))), read(bars))
    zoneless = bars.assign(date=local.dt.tz_localize(None))
    assert_same(read(zoneless, timezone="Europe/Berlin"), read(bars))
    with pytest.raises(UserError, match="--timezone if the clocks went back"):
        read(zoneless)


def test_clocks_that_cannot_be_reconciled_are_refused():
    zoned, zoneless = walk(HOURS), walk(HOURS.tz_localize(None), ("B",))
    with pytest.raises(UserError, match="states no time zone"):
        read([zoned, zoneless])
    with pytest.raises(UserError, match="bars of one size"):
        read([zoneless, walk()])
    with pytest.raises(UserError, match="never showed on clocks"):
        read(walk(pd.date_range("2021-03-28", periods=9, freq="h")), timezone="Europe/Berlin")


@pytest.mark.parametrize("form", ["%H:%M", "%H%M%S", "%I:%M %p"])
def test_the_time_of_day_may_have_its_own_column(tmp_path, form):
    bars = walk(HOURS.tz_localize(None))
    apart = bars.assign(date=bars.date.dt.strftime("%Y%m%d"), time=bars.date.dt.strftime(form))
    apart.to_csv(tmp_path / "a.csv", index=False)
    assert_same(read(tmp_path / "a.csv"), read(bars))
    assert_same(read(pd.read_csv(tmp_path / "a.csv")), read(bars))


@pytest.mark.parametrize(
    ("times", "size", "rule", "periods"),
    [
        (HOURS, "4h", "4h", 2190),
        (HOURS, "1d", "D", 365),
        (sessions("10:00", 6, "h", zone="Australia/Sydney"), "1d", "D", 252),
        (pd.bdate_range("2021-01-04", periods=100), "1w", "W-FRI", 52),
        (pd.bdate_range("2021-01-01", "2021-12-31"), "1mo", "BME", 12),
    ],
)
def test_resampling_matches_pandas(times, size, rule, periods):
    bars = walk(times)
    rules = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    expected = bars.set_index("date").resample(rule).agg(rules).dropna()
    market = read(bars, resample=size)
    assert list(market.times.tz_localize(None)) == list(expected.index.tz_localize(None))
    assert market.periods_per_year == periods
    for name in rules:
        np.testing.assert_array_equal(getattr(market, name)[:, 0], expected[name])


def test_actions_inside_a_merged_bar_earn_nothing():
    bars = scaled(walk(), 32, 0.25).assign(split_ratio=1.0, dividends=0.0)
    bars.loc[32, "split_ratio"], bars.loc[[12, 33], "dividends"] = 4, 0.5
    daily, weekly = read(bars), read(bars, resample="1w")
    np.testing.assert_allclose(weekly.total_return_index, daily.total_return_index[4::5])
    np.testing.assert_allclose(weekly.open * weekly.adjustment, (daily.open * daily.adjustment)[::5])


def test_bars_cannot_be_made_finer():
    with pytest.raises(UserError, match="daily bars to 1h"):
        read(walk(), resample="1h")
