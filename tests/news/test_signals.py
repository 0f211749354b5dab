from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tradewind import UserError
from tradewind.data import synthetic
from tradewind.news.headlines import mentions
from tradewind.settings.study import MarketSettings
from tradewind.strategy.inputs import prepare

# Monday 20 November 2023 on. Thursday was a holiday in New York, and Friday's session ended at 13:00.
DAYS = pd.to_datetime(["2023-11-20", "2023-11-21", "2023-11-22", "2023-11-24", "2023-11-27", "2023-11-28"])
HOURS = pd.date_range("2023-11-21 13:00", periods=30, freq="h")


def market_with(rows, times=DAYS, columns=("time", "symbol", "headline", "score"), **settings):
    market = replace(synthetic.from_closes(np.ones((len(times), 2))), times=times, symbols=("AAA", "BRK-B"))
    news = rows if not isinstance(rows, list) else pd.DataFrame(rows, columns=list(columns))
    return prepare(market, MarketSettings.resolve(news=news, **settings)).market


def first_seen(stamp, times=DAYS, **settings):
    volume = market_with([(stamp, "AAA", "News", 1)], times, **settings).columns["news_volume"][:, 0]
    return str(times[np.argmax(volume > 0)].tz_localize(None))[5:16].removesuffix(" 00:00")


@pytest.mark.parametrize(
    ("stamp", "settings", "bar"),
    [
        ("2023-11-21", {}, "11-22"),
        ("2023-11-21 00:00", {"news_close": "XNYS"}, "11-22"),
        ("2023-11-21 09:00", {}, "11-21"),
        ("2023-11-21 15:00", {}, "11-22"),
        ("2023-11-21 15:59", {"news_close": "16:00"}, "11-21"),
        ("2023-11-21 16:00", {"news_close": "16:00"}, "11-22"),
        ("2023-11-22 17:00", {"news_close": "XNYS"}, "11-24"),
        ("2023-11-24 12:59", {"news_close": "XNYS"}, "11-24"),
        ("2023-11-24 14:00", {"news_close": "xnys"}, "11-27"),
        ("2023-11-25 09:00", {}, "11-27"),
        ("2023-11-21 20:59Z", {"news_close": "XNYS"}, "11-21"),
        ("2023-11-21 21:01Z", {"news_close": "XNYS"}, "11-22"),
        ("2023-11-21 07:30Z", {"news_close": "XSHG"}, "11-22"),
        ("2023-11-21 07:30Z", {}, "11-22"),
        ("2023-11-21 20:59Z", {"news_close": "16:00", "timezone": "America/New_York"}, "11-21"),
        ("2023-11-21 13:30", {"news_close": "XNYS", "news_timezone": "America/Los_Angeles"}, "11-22"),
        ("2023-11-21 23:30", {"news_close": "24:00"}, "11-21"),
        ("2023-11-21", {"news_close": "24:00"}, "11-22"),
        ("2023-11-20", {"news_close": "XTKS", "news_timezone": "America/Los_Angeles"}, "11-22"),
    ],
)
def test_a_daily_bar_knows_only_headlines_from_before_its_close(stamp, settings, bar):
    assert first_seen(stamp, **settings) == bar


@pytest.mark.parametrize(
    ("stamp", "zone", "settings", "bar"),
    [
        ("2023-11-21 14:01", None, {}, "11-21 15:00"),
        ("2023-11-21 14:00", None, {}, "11-21 15:00"),
        ("2023-11-21 09:00-05:00", "UTC", {}, "11-21 15:00"),
        ("2023-11-21", None, {}, "11-22"),
        ("2023-11-21 09:30-05:00", "UTC", {}, "11-21 15:00"),
        ("2023-11-21 09:30", "UTC", {"news_timezone": "America/New_York"}, "11-21 15:00"),
        ("2023-11-21", "UTC", {"news_timezone": "America/New_York"}, "11-22 05:00"),
        ("2023-11-21", "UTC", {}, "11-22 12:00"),
    ],
)
def test_an_intraday_bar_knows_only_headlines_from_before_its_stamp(stamp, zone, settings, bar):
    assert first_seen(stamp, HOURS.tz_localize(zone), **settings) == bar


def test_a_zone_on_one_side_only_is_asked_for():
    with pytest.raises(UserError, match="--news-timezone"):
        first_seen("2023-11-21 09:30", HOURS.tz_localize("UTC"))
    with pytest.raises(UserError, match="--timezone"):
        first_seen("2023-11-21 09:30Z", HOURS)


def test_headlines_fade_by_their_age_and_reach_their_own_assets_and_the_market():
    rows = [
        ("2023-11-20 12:00", "AAA", "One", 1.0),
        ("2023-11-21 12:00", "AAA, brk.b", "Two", -0.5),
        ("2023-11-21 12:00", "", "Three", 0.25),
        ("2023-11-21 12:00", "ELSE", "Four", 1.0),
    ]
    market = market_with(rows, news_half_life="1d", news_close="24:00")
    w = 0.5**0.5  # at the close, half a day later
    sentiment, volume = market.columns["news_sentiment"], market.columns["news_volume"]
    np.testing.assert_allclose(sentiment[:2], [[w / (w + 1), 0], [0, -0.5 * w / (w + 1)]], atol=1e-9)
    np.testing.assert_allclose(volume[3], np.log1p([1.5 * w / 8, w / 8]))
    np.testing.assert_allclose(market.columns["market_news_sentiment"][1], 1.25 * w / (3.5 * w + 1))
    assert market.market_wide == {"market_news_sentiment", "market_news_volume"}


def test_copies_of_a_story_count_once_but_the_same_words_count_again_later():
    story = ("2023-11-20 09:00", "AAA", "Acme lifts its outlook - Daily Ledger", 1)
    again = ("2023-11-27 09:00", *story[1:])
    copies = [story, ("2023-11-21 09:00", "AAA", "ACME lifts its outlook! https://example.com/a", 1)]
    clean, copied, alone = (
        market_with(rows).columns for rows in ([story, again], [again, *copies, story], [story])
    )
    for name, values in clean.items():
        np.testing.assert_array_equal(copied[name], values)
    assert clean["news_volume"][4, 0] > alone["news_volume"][4, 0]


ROWS = st.tuples(
    st.integers(0, 8 * 24), st.sampled_from(["AAA", "BRK-B", ""]), st.sampled_from("xyz"), st.floats(-1, 1)
)


@given(st.lists(ROWS, max_size=12), st.lists(ROWS, max_size=12), st.integers(1, 5))
def test_later_headlines_and_bars_change_no_earlier_feature(rows, later, bar):
    def stamped(rows, since):
        return [(since + pd.Timedelta(hours=hours), *rest) for hours, *rest in rows]

    close = DAYS[bar - 1] + pd.Timedelta(hours=16)
    known = [row for row in stamped([(1, "AAA", "w", 1), *rows], DAYS[0]) if row[0] < close]
    short = market_with(known, DAYS[:bar], news_close="16:00")
    whole = market_with(stamped(later, close) + known, news_close="16:00")
    for name, values in short.columns.items():
        np.testing.assert_array_equal(whole.columns[name][:bar], values)


def test_a_feature_does_not_depend_on_where_the_bars_start():
    rows = [("2023-11-20 09:00", "AAA", "One", 1), ("2023-11-22", "AAA", "Two", -1)]
    late, whole = market_with(rows, DAYS[3:]), market_with(rows)
    np.testing.assert_allclose(late.columns["news_sentiment"], whole.columns["news_sentiment"][3:])


def test_bars_before_the_first_headline_are_missing_and_stale_news_is_pointed_out():
    assert np.isnan(market_with([("2023-11-22", "AAA", "One", 1)]).columns["news_volume"][:3]).all()
    stale = market_with([("2020-01-02", "AAA", "One", 1)])
    assert (stale.columns["news_sentiment"] == 0).all() and "ends on 2020-01-02" in stale.warnings[-1]


def test_a_date_and_an_hour_in_two_columns_are_one_time(tmp_path):
    (tmp_path / "news.csv").write_text(
        "Date;Time;Title;Score\n21.11.2023;09:00;One;0,5\n22.11.2023;;Two;-1\n"
    )
    clean = [("2023-11-21 09:00", "One", 0.5), ("2023-11-22", "Two", -1)]
    ours, theirs = market_with(tmp_path / "news.csv"), market_with(clean, columns=("time", "text", "score"))
    assert set(ours.columns) == {"market_news_sentiment", "market_news_volume"}
    np.testing.assert_array_equal(
        ours.columns["market_news_sentiment"], theirs.columns["market_news_sentiment"]
    )


@pytest.mark.parametrize(
    ("label", "score", "meant"),
    [
        ("NEGATIVE", 0.9, -0.9),
        ("negative", -0.9, -0.9),
        ("neutral", 0.4, 0),
        ("neutral", 0.2, 0.2),
        ("positive", 0.9, 0.9),
        ("0", 0.9, 0.9),
    ],
)
def test_a_confidence_takes_its_labels_sign_whatever_later_rows_hold(label, score, meant):
    row, columns = (
        ("2023-11-20 09:00", "AAA", "One", label, score),
        ("time", "symbol", "text", "label", "score"),
    )
    for later in (("positive", 0.8), ("negative", -0.8), ("2", 0.8)):
        market = market_with(
            [row, ("2023-11-27", "AAA", "Two", *later)], columns=columns, news_half_life="3h"
        )
        assert market.columns["news_sentiment"][0, 0] == pytest.approx(meant * 0.5 / 1.5)


def test_scores_added_to_a_table_with_decimal_commas_are_read():
    row = ("2023-11-20 09:00", "One", "12,50", "13,75", "-0.75")
    market = market_with([row], columns=("time", "text", "low", "high", "score"), news_half_life="3h")
    assert market.columns["market_news_sentiment"][0, 0] == pytest.approx(-0.25)


def test_scores_from_0_to_1_are_pointed_out():
    rows = [("2023-11-20", "AAA", f"Story {k}", k / 20) for k in range(20)]
    assert any("none counts as bad news" in warning for warning in market_with(rows).warnings)


def test_cashtags_and_numeric_codes_name_their_symbols():
    assert mentions(np.array(["$AAA $BRK-B", "600000.0"])).tolist() == ["AAA", "BRK-B", "600000"]


def test_a_list_of_files_is_refused():
    with pytest.raises(UserError, match="one file"):
        market_with(("a.csv", "b.csv"))


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        (("2023-11-21", "ZZZ", "One", 1), {}, "None of the symbols"),
        (("2024-01-01", "AAA", "One", 1), {}, "no headline before the last bar"),
        (("2023-11-21", "AAA", "", 1), {}, "no headline"),
        (("soon", "AAA", "One", 1), {}, "row 1, column 'time'"),
        (("2023-11-21", "AAA", "One", 87), {}, "not a score from -1 to 1"),
        (("2023-11-21", "AAA", "One", 1), {"news_close": "4pm"}, "a time like 16:00"),
        (("2023-11-21", "AAA", "One", 1), {"news_half_life": "0d"}, "above 0"),
    ],
)
def test_mistakes_are_named(row, settings, message):
    with pytest.raises(UserError, match=message):
        market_with([row], **settings)
