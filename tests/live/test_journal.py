import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.live.accounts import FIRST, stocks
from tradewind import UserError
from tradewind.live.journal import FILE, Journal
from tradewind.live.results import report

RELEASED = Path(__file__).with_name("journal-format-1.sqlite")
"""Three bars of a paper account on synthetic prices. Later releases must open it: never write it again."""


@pytest.fixture
def released(account):
    paper = account()
    paper.folder.mkdir()
    shutil.copy(RELEASED, paper.folder / FILE)
    return paper


def test_a_journal_of_the_first_format_opens_and_trades_on(released):
    before = report(released.folder)
    assert before.summary["bars"] == 3 and before.summary["costs"]["fee_bps"] == pytest.approx(10)
    waiting = released.orders("status = 'open'")
    assert released.at(FIRST + 3).run()["bar"] == f"{stocks().times[FIRST + 3]:%F}"
    filled = [order.filled for order in released.orders("batch = 3")]
    assert waiting and filled == pytest.approx([order.units for order in waiting], rel=1e-3)


def test_a_newer_foreign_or_damaged_journal_is_refused_and_left_as_it_is(released):
    path = released.folder / FILE
    for pragma, message in [
        ("user_version = 2", "Upgrade"),
        ("application_id = 5", "not a Tradewind journal"),
    ]:
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA {pragma}")
        with pytest.raises(UserError, match=message):
            Journal(released.folder)
    path.write_text("my notes, " * 50)
    with pytest.raises(UserError, match="Cannot open"):
        Journal(released.folder, create=True)
    assert path.read_text() == "my notes, " * 50


def test_the_commands_work_an_account(cli, released, model_file, tmp_path):
    def trade(*arguments):
        return cli("trade", *arguments, "--account", released.folder)

    assert "Batch 3" in trade("status")[1] and "HALTED" in trade("halt")[1]
    assert json.loads(trade("resume", "--json")[1])["halted"] is None
    assert trade("approve", 3)[0] == trade("approve", 99)[0] == trade("rollback")[0] == 2
    assert "backtest" in trade("report", "--out", tmp_path / "live.html")[1]
    assert trade("report", "--out", tmp_path / "live.html")[0] == 2
    assert "not closed yet" in trade("flatten")[1]

    stocks().to_frame().to_csv(bars := tmp_path / "bars.csv", index=False)
    status, _, text = cli("trade", "run", bars, "--model", model_file)
    assert status == 1 and "The data is stale" in text
    summary = json.loads(
        cli("trade", "replay", bars, "--model", model_file, "--start", "2024-05-20", "--json")[1]
    )
    assert summary["bars"] == 3 and summary["strategies"]["live"] == pytest.approx(
        summary["strategies"]["backtest"]
    )
    assert cli("trade", "status", "--account", tmp_path / "none")[0] == 2 and not (tmp_path / "none").exists()
