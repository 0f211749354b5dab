import json

import numpy as np
import pandas as pd
import pytest

from tradewind import files


def test_a_failed_write_leaves_the_old_file_and_no_scrap(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(RuntimeError), files.atomic(path) as scratch:
        scratch.write_text("half")
        raise RuntimeError
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_text_stays_text_in_a_csv_and_numbers_stay_exact(tmp_path):
    table = pd.DataFrame(
        {"time": pd.to_datetime(["2020-01-02"] * 2), "symbol": ["=1+1", 'a,"b'], "@x": [-0.1, 1 / 3]}
    )
    files.write_csv(tmp_path / "t.csv", table)
    read = pd.read_csv(tmp_path / "t.csv")
    assert read.to_dict("list") == {
        "time": ["2020-01-02"] * 2,
        "symbol": ["'=1+1", 'a,"b'],
        "'@x": [-0.1, 1 / 3],
    }
    assert files.from_text("'=1+1") == "=1+1"


def test_json_is_strict():
    assert json.loads(files.to_json({"a": np.array([1.5, np.nan]), "b": np.inf})) == {
        "a": [1.5, None],
        "b": None,
    }


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
@pytest.mark.parametrize("step", ["h", "500ms"])
def test_times_are_written_as_iso_8601(zone, step):
    times = pd.date_range("1969-12-31 23:00", periods=4, freq=step, tz=zone)
    assert files.iso_times(times) == [time.isoformat() for time in times]
