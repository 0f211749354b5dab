"""The default settings on five real tests, as a Markdown table.

    python -m benchmarks.real_tests PANELS [--development] [--only NAME]... [--out DIR]

PANELS is the folder of the files named below. `--development` stops before each test begins and tests on the
bars before it: use only that to choose defaults. The test periods are for defaults that are already frozen.
"""

import argparse
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import tradewind
from tradewind.report import formats


class Test(NamedTuple):
    title: str
    file: str
    start: str
    development_start: str


TESTS = {
    "dow": Test("Dow 30", "dow30_daily.parquet", "2019-01-01", "2014-01-01"),
    "wiki": Test("WIKI Dow", "wiki_dow28_daily_unadjusted.parquet", "2012-01-01", "2006-01-01"),
    "sp500": Test(
        "S&P 500, survivorship-free", "sp500_survivorship_free_daily.parquet", "2016-01-01", "2015-01-01"
    ),
    "etfs": Test("SPY and QQQ", "spy_qqq_daily_adjusted.parquet", "2019-01-01", "2015-01-01"),
    "crypto": Test("Crypto, hourly", "crypto_hourly.parquet", "2023-01-01", "2022-01-01"),
}
COLUMNS = "Test", "Dates", "Anchor", "Gated", "Ungated", "Seeds", "Gate", "Gain (95% bounds)", "Verdict"


def row(title, summary):
    verdict, test = summary["verdict"], summary["test"]
    ours, anchor = (summary["strategies"][verdict[role]] for role in ("strategy", "anchor"))
    return [
        title,
        f"{test['start'][:10]} to {test['end'][:10]}",
        *map(formats.ratio, (anchor["sharpe"], ours["sharpe"], ours["ungated_sharpe"])),
        " to ".join(formats.ratio(pick(ours["seed_sharpes"])) for pick in (min, max)),
        formats.share(ours["gate"]),
        "{} ({} to {})".format(*(formats.gain(verdict[key]) for key in ("gain", "lower", "upper"))),
        formats.LABELS[verdict["label"]],
    ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("panels", type=Path)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--only", action="append", choices=TESTS)
    parser.add_argument("--config", type=Path, help="settings to try in place of the defaults")
    parser.add_argument("--out", type=Path, help="keep each test's results under this folder")
    given = parser.parse_args()

    print(f"| {' | '.join(COLUMNS)} |\n{'| --- ' * len(COLUMNS)}|")
    for name in given.only or TESTS:
        test = TESTS[name]
        dates = {"test_start": test.start}
        if given.development:
            dates = {
                "test_start": test.development_start,
                "end": (pd.Timestamp(test.start) - pd.Timedelta(days=1)).date(),
            }
        with tempfile.TemporaryDirectory() as ledger:  # each test is judged as a first attempt
            os.environ["TRADEWIND_DATA_DIR"] = ledger
            out = given.out and given.out / name
            summary = tradewind.run(
                given.panels / test.file, config=given.config, out=out, quiet=True, **dates
            ).summary
        print(f"| {' | '.join(row(test.title, summary))} |", flush=True)


if __name__ == "__main__":
    main()
