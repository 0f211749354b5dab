from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tradewind.data import indices, synthetic
from tradewind.data.spelling import locate
from tradewind.errors import UserError
from tradewind.features.compute import enrich
from tradewind.settings.features import FeatureSettings


def market_of(symbols, start="2020-01-06", bars=5):
    market = synthetic.from_closes(np.ones((bars, len(symbols))))
    return replace(market, symbols=tuple(symbols), times=pd.bdate_range(start, periods=bars))


def within(universe, market):
    return enrich(market, FeatureSettings(universe=universe))


def pattern(market):
    return ["".join(map(str, column.astype(int))) for column in market.member.T]


def biased(market):
    return [warning for warning in market.warnings if "Survivorship" in warning]


@pytest.mark.parametrize(
    "text",
    [
        "symbol,start,end\nA,,2020-01-08\nB,2020-01-07,\nA,2020-01-10,\n",
        "\ufeffTicker;Name;opt-in;opt-out\r\nA;x;1.1.2019;8.1.2020\r\nb;y;7.1.2020;present\r\nA;x;10.1.2020;\r\n",
        "tic,from,thru\nA,20190101,20200108\nB,20200107,99991231\nB,20200108,20200109\nA,20200110,\n",
        "symbol,start,end\nA,,2020-01-07T16:00Z\nB,2020-01-06T16:00Z,\nA,2020-01-10T05:00Z,\n",
        'date,tickers\n2019-12-31,A\n2020-01-07,"A,B"\n2020-01-08,B\n2020-01-10,"B, A"\n',
        "date,symbol\n2020-01-10,A\n2020-01-10,B\n2020-01-08,B\n2020-01-07,A\n2020-01-07,B\n2020-01-01,A\n",
    ],
)
def test_spells_and_dated_lists_give_the_same_members(tmp_path, text):
    (tmp_path / "members.csv").write_text(text, encoding="utf-8")
    market = within(str(tmp_path / "members.csv"), market_of("ABC"))
    assert pattern(market) == ["11001", "01111", "00000"]
    assert not biased(market)
    assert market.symbols == ("A", "B", "C") and "never held: C" in market.warnings[-1]


@pytest.mark.parametrize(
    "text", ["symbol\nA\nB\n", "A\nB\n", "A,B\n", "Symbol,Date added\nA,1990-01-01\nB,2001-01-01\n"]
)
def test_a_list_of_survivors_is_called_one(tmp_path, text):
    (tmp_path / "list.txt").write_text(text)
    market = within(tmp_path / "list.txt", market_of("ABC"))
    assert pattern(market) == ["11111", "11111", "00000"] and len(biased(market)) == 1


def test_members_that_the_data_lacks_are_named():
    spells = pd.DataFrame({"symbol": ["A", "GONE"], "end": [None, pd.Timestamp("2020-01-09")]})
    (warning,) = biased(within(spells, market_of("A")))
    assert "37.5%" in warning and "GONE" in warning


def test_the_dow_changes_on_the_day_it_did():
    market = within("DJIA", market_of(["AAPL", "T"], "2015-03-16"))
    assert pattern(market) == ["00011", "11100"]


def test_an_intraday_market_changes_at_the_first_bar_of_the_day():
    times = pd.DatetimeIndex(["2015-03-18 19:00", "2015-03-19 14:00"], tz="UTC")
    assert pattern(within("dow30", replace(market_of(["AAPL", "T"], bars=2), times=times))) == ["01", "10"]


def test_an_old_symbol_counts_until_it_changed():
    assert pattern(within("S&P 500", market_of(["FB"], "2022-06-06"))) == ["11100"]


@pytest.mark.parametrize(
    ("name", "symbol", "size", "dated"),
    [
        ("dow30", "msft.us", 30, True),
        ("NASDAQ-100", "MSFT", 100, True),
        ("sp500", "BRK.B", 500, True),
        ("CSI 300", "000001.XSHE", 300, True),
        ("csi500", "600006", 500, True),
        ("SSE 50", "sh.600519", 50, False),
        ("HSI", "00005.HK", 88, False),
    ],
)
def test_each_index_has_its_members_under_any_vendors_spelling(name, symbol, size, dated):
    assert within(name, market_of([symbol])).member.all()
    index = indices.index(indices.find(name))
    now = ~(index.spells["start"] > "2020-01-06") & ~(index.spells["end"] <= "2020-01-06")
    assert now.sum() == pytest.approx(size, rel=0.04) and (index.bias is None) == dated


def test_one_code_on_two_exchanges_is_two_assets():
    assert locate(["SZ000001", "1", "000002.SH"], ("000001.SS", "000001.SZ", "000002.SZ")).tolist() == [
        1,
        -1,
        -1,
    ]


@pytest.mark.parametrize(
    ("universe", "message"),
    [
        ("sp50", "Did you mean 'sp500'"),
        ("members.csv", "No such file"),
        ("hsi", r"No symbol of the data \(A\) is in hsi"),
        (pd.DataFrame({"symbol": ["A"], "start": ["2020-02-01"], "end": ["2020-01-01"]}), "row 1.*before"),
        (pd.DataFrame({"symbol": ["A"], "in": ["2020-02-01"], "gone": ["2021-01-01"]}), "start and end"),
    ],
)
def test_a_bad_universe_gives_a_message(universe, message):
    with pytest.raises(UserError, match=message):
        within(universe, market_of("A"))


def test_the_members_that_fetch_writes_read_back_the_same(cli, tmp_path):
    assert cli("fetch", "members", "dow30", "--out", tmp_path / "dow.csv")[0] == 0
    market = market_of(["AAPL", "GE", "T"], "2015-01-01", 1200)
    assert pattern(within(tmp_path / "dow.csv", market)) == pattern(within("dow30", market))


def test_two_sources_agree_on_the_sp500(shared):
    from tradewind.data.load import load
    from tradewind.settings.data import DataSettings

    market = load(shared / "data/panels/sp500_survivorship_free_daily.parquet", DataSettings(jumps="real"))
    one, other = within("sp500", market), within(shared / "data/members/sp500_ticker_start_end.csv", market)
    assert (one.member == other.member)[market.tradable].mean() > 0.9
