import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.data.bars import scaled, walk


@pytest.fixture
def split_file(tmp_path):
    scaled(walk(), 30, 0.5).to_csv(tmp_path / "bars.csv", index=False)
    return tmp_path / "bars.csv"


def test_inspect_describes_a_file_that_would_stop_a_run(cli, split_file):
    status, out, _ = cli("inspect", split_file, "--json")
    found = json.loads(out)
    assert (status, found["bars"], found["symbols"], found["periods_per_year"]) == (0, 60, ["AAA"], 252)
    assert (found["first_time"], found["last_time"]) == ("2021-01-04", "2021-03-26")
    assert "unmarked split" in found["warnings"][0]
    assert "Warning: AAA goes from" in cli("inspect", split_file)[1]


def test_the_export_is_adjusted_keeps_the_raw_close_and_overwrites_nothing(cli, split_file, tmp_path):
    (tmp_path / "study.toml").write_text('splits = ["AAA@2021-02-15=2"]\nseeds = 3\n')
    arguments = ("inspect", split_file, "--config", tmp_path / "study.toml", "--export", tmp_path / "out.csv")
    assert cli(*arguments)[0] == 0
    table, calm = pd.read_csv(tmp_path / "out.csv"), walk()
    assert list(table) == ["time", "symbol", "open", "high", "low", "close", "volume", "raw_close"]
    assert table.time[0] == "2021-01-04"
    np.testing.assert_allclose(table[["open", "close"]], calm[["open", "close"]] / 2)
    np.testing.assert_allclose(table.volume[:30], calm.volume[:30] * 2)
    np.testing.assert_allclose(table.raw_close, pd.read_csv(split_file).close)
    assert cli(*arguments)[0] == 2
    assert cli(*arguments, "--overwrite")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.csv"], "No such file"),
        (["--columns", "close=nope"], "Unknown column"),
        (["--resample", "soon"], "bar size"),
        (["--colour", "red"], "--colour"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(cli, split_file, arguments, words):
    status, out, err = cli("inspect", split_file, *arguments)
    assert (status, out) == (2, "") and words in err and "Traceback" not in err


def test_reading_imports_nothing_heavy():
    code = "import sys, tradewind.data.load; print({'jax', 'openpyxl', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
