import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from tests.features.markets import ragged
from tradewind.data import synthetic
from tradewind.errors import UserError
from tradewind.features.compute import compute, dependencies
from tradewind.settings.features import FeatureSettings

CODE = """
WINDOW = 5

def smooth(series):
    return series.rolling(WINDOW).mean()

def gap(bars):
    return bars.close / smooth(bars.close) - 1

gap.warmup = 5
"""


def test_a_function_from_a_file_gets_each_assets_own_bars(tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    market = ragged()
    result = compute(market, FeatureSettings(features="rank:gap", feature_function=f"{tmp_path}/mine.py:gap"))
    assert (result.names, result.warmup) == (("rank:gap", "gap"), 5)
    after_pause = market.close[[396, 397, 398, 399, 410], 2]
    assert result.values[410, 2, 1] == pytest.approx(after_pause[-1] / after_pause.mean() - 1)
    assert np.isnan(result.values[400:410, 2]).all()


def test_a_function_sees_no_jump_at_a_split():
    market = replace(synthetic.from_closes(np.array([100.0, 50, 55])), split=np.array([[1], [2.0], [1]]))
    settings = FeatureSettings(features=(), feature_function=lambda bars: bars.close.pct_change().dropna())
    np.testing.assert_allclose(compute(market, settings).values.ravel(), [np.nan, 0, 0.1])


def test_a_function_cannot_change_the_market():
    def vandal(bars):
        bars.loc[:, ["close", "f0"]] = 0.0
        return bars.open

    market = ragged()
    compute(market, FeatureSettings(feature_function=vandal))
    assert market.digest == ragged().digest


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda bars: bars["Close"], "failed on A000: KeyError: 'Close'"),
        (lambda bars: None, "it returned None"),
        (lambda bars: bars.close.to_numpy()[1:], "a row for each bar"),
        (lambda bars: pd.Series("up", bars.index), "of numbers"),
        (lambda bars: pd.DataFrame({len(bars): bars.close}), "same whatever the data"),
        ("mine.py", "file.py:function"),
        ("absent.py:gap", "Cannot load absent.py"),
        ("math:sqr", "Did you mean 'sqrt'"),
    ],
)
def test_a_faulty_function_gives_a_message(function, message):
    with pytest.raises(UserError, match=message):
        compute(ragged(), FeatureSettings(feature_function=function))


def test_the_fingerprint_follows_the_code_but_not_its_comments_or_its_folder(tmp_path):
    def of(code):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.py"
        path.write_text(code)
        return dependencies(FeatureSettings(feature_function=f"{path}:gap"))

    original = of(CODE)
    assert list(original) == ["feature function gap"]
    assert of("# Mine.\n" + CODE.replace(" - 1", "-1  # near zero") + "\ndef other(): ...") == original
    for old, new in [("- 1", "- 2"), ("WINDOW = 5", "WINDOW = 6"), ("mean()", "median()")]:
        assert of(CODE.replace(old, new)) != original


def test_the_fingerprint_sees_bound_arguments():
    def change(bars, window):
        return bars.close.pct_change(window)

    def closed(window):
        return lambda bars: change(bars, window)

    for make in (closed, lambda window: partial(change, window=window)):
        five, again, six = (dependencies(FeatureSettings(feature_function=make(n))) for n in (5, 5, 6))
        assert five == again != six


def test_a_function_may_share_a_built_in_name_unless_both_are_used():
    def macd(bars):
        return bars.close * 0 + 1

    result = compute(ragged(), FeatureSettings(features="macd", feature_function=macd))
    assert result.names == ("macd",) and np.nanmin(result.values) == 1
    with pytest.raises(UserError, match="Rename it"):
        compute(ragged(), FeatureSettings(features="finrl", feature_function=macd))


@pytest.mark.parametrize("place", ["near.py", "near"])
def test_a_function_may_import_the_modules_beside_it(tmp_path, monkeypatch, place):
    (tmp_path / "near.py").write_text("from beside import N\ndef level(bars): return bars.close * 0 + N")
    (tmp_path / "beside.py").write_text("N = 7")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    settings = FeatureSettings(features="return_1", feature_function=f"{place}:level")
    assert (compute(synthetic.cosine(30), settings).values[..., 1] == 7).all()
