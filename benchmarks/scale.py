"""Time and memory of the default study as bars and assets grow, and on the largest inputs.

    python -m benchmarks.scale [growth] [largest]

Each is a whole command from a cold compile cache.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import PANELS, tradewind
from tradewind.data import synthetic


def minute_bars(folder, bars, assets):
    returns = np.random.default_rng(0).normal(0, 5e-4, (bars, assets))
    market = synthetic.from_closes(100 * np.exp(returns.cumsum(axis=0)))
    path = Path(folder, f"{bars}x{assets}.parquet")
    replace(market, times=pd.date_range("2020", periods=bars, freq="min")).to_frame().iloc[:, :7].to_parquet(
        path
    )
    return path


def show(label, timing):
    print(f"{label:32}{timing.seconds:7.1f} s {timing.peak_gb:6.2f} GB", flush=True)


def growth(folder):
    for bars, assets in ((10_000, 30), (100_000, 30), (10_000, 300)):
        show(f"{bars:,} bars x {assets} assets", tradewind("run", minute_bars(folder, bars, assets)))


def largest(folder):
    show("S&P 500 panel, 640 symbols", tradewind("run", PANELS / "sp500_survivorship_free_daily.parquet"))
    for bars, assets in ((1_000_000, 5), (5_000_000, 1)):
        show(f"{bars:,} bars x {assets} assets", tradewind("run", minute_bars(folder, bars, assets)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or ("growth", "largest"):
            {"growth": growth, "largest": largest}[name](scratch)
