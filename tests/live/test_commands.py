"""What `trade` tells a person, and what it tells cron."""

import functools
import json
from dataclasses import replace

import pytest

from tests.live.accounts import FIRST, Account, closed
from tradewind.live import api, controls


@pytest.fixture
def run(cli, monkeypatch):
    """`trade run` at the account's bar and time."""
    trade = api.trade

    def command(live, *flags):
        def at_its_bar(_, **options):
            data, given = live.market.take(slice(live.bar + 1)), {"model": live.model, "clock": live.clock}
            return trade(data, **options | given | live.settings)

        monkeypatch.setattr(api, "trade", at_its_bar)
        return cli("trade", "run", "--account", live.folder, *flags)

    return command


def test_a_rejection_fails_the_run_that_met_it_and_no_later_one(run, account, alpaca):
    live = account(alpaca).at(FIRST)
    alpaca.fail_orders("rejected")
    status, output, error = run(live, "--json")
    assert (status, [order["symbol"] for order in json.loads(output)["failed"]]) == (1, ["A000"])
    assert error.startswith("Not filled: A000 +") and "rejected" in error and error.count("\n") == 1
    assert run(live)[::2] == (0, "")


def test_a_job_that_runs_only_while_the_market_is_shut_is_told_that_nothing_is_sent(run, account, alpaca):
    live = account(alpaca)
    assert run(live.at(FIRST, -12 * 3600))[::2] == (0, "")
    status, output, error = run(live.at(FIRST + 1, -12 * 3600))
    assert status == 1 and "Batch 2" in output and "of batch 1 was skipped: expired" in error


def test_flatten_fails_while_a_position_is_left(cli, account, alpaca, monkeypatch):
    live = account(alpaca).at(FIRST)
    live.run()
    monkeypatch.setattr(controls, "flatten", functools.partial(controls.flatten, clock=live.clock))
    alpaca.fail_orders("rejected")
    assert [cli("trade", "flatten", "--account", live.folder)[0] for _ in range(2)] == [1, 0]


def test_a_paper_buy_that_a_gap_cut_short_is_part_filled_and_holding_is_said(run, model, tmp_path):
    live = Account(tmp_path / "account", closed(model))
    opens = live.market.open.copy()
    opens[FIRST + 3] = 1.01 * live.market.close[FIRST + 2]
    live.market = replace(live.market, open=opens)
    run(live.at(FIRST + 2))
    assert "part filled" in run(live.at(FIRST + 3))[1]
    status, output, _ = run(live.at(FIRST + 6))
    assert status == 0 and output.endswith(
        f"No new orders at the close of {live.market.times[FIRST + 6]:%F}.\n"
    )
