"""An edge that nobody could have had says so, wherever the verdict is shown."""

from dataclasses import replace

import pandas as pd

import tradewind
from tests.markets import small
from tradewind.data import synthetic

INDEXED = replace(small(), symbols=("A", "B", "C", "^VIX"))


def test_an_edge_from_trading_an_index_says_so_everywhere(cli, tmp_path):
    results = tradewind.backtest(INDEXED, baseline="signal:f0", out=tmp_path / "a")
    tradewind.backtest(small(), baseline="signal:f0", out=tmp_path / "b")
    assert (results.verdict["label"], results.verdict["caveats"]) == ("edge", ["untradable index"])
    assert "^VIX cannot be bought" in results.verdict["headline"] in repr(results)
    assert not any("on paper" in step for step in results.verdict["next_steps"])
    assert '<div class="banner unsure"><h2>Edge (untradable index)</h2>' in results.to_html()
    assert "Verdict: edge (untradable index)." in cli("report", tmp_path / "a")[1]
    compared = cli("report", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "both.html")[1]
    for shown in compared, (tmp_path / "both.html").read_text(encoding="utf-8"):
        assert shown.count("Edge (untradable index)") == 1


def test_an_index_that_is_never_held_is_no_caveat():
    signal = pd.DataFrame(INDEXED.columns["f0"][:, :3], INDEXED.times, ["A", "B", "C"])
    verdict = tradewind.backtest(INDEXED, weights=(signal > 0) / 3, anchor="cash").verdict
    assert (verdict["label"], verdict["caveats"]) == ("edge", [])


def test_same_close_fills_are_named_when_runs_are_compared(tmp_path):
    tradewind.backtest(small(), baseline="signal:f0", fill_at="same_close", out=tmp_path)
    assert list(tradewind.compare([tmp_path])["caveats"]) == [["same-close fills"]]


def test_an_edge_that_earns_no_more_than_cash_says_so():
    verdict = tradewind.backtest(synthetic.cosine(45, period=100), baseline="cash").verdict
    assert verdict["label"] == "edge"
    assert "no more than cash" in verdict["headline"]


def test_weights_made_from_the_next_return_say_so():
    market = small(strength=0)
    rises = pd.DataFrame(market.returns, market.times, list(market.symbols)).shift(-1) > 0
    verdict = tradewind.backtest(market, weights=rises / 4).verdict
    assert (verdict["label"], verdict["caveats"]) == ("edge", ["look-ahead"])
    assert "look ahead" in verdict["headline"]
