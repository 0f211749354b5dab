"""A backtest of given weights, 500 assets × 10 years, beside vectorbt's `from_orders` with shared cash.

Both start from tables in memory, fill at the close just seen for 10 bp, and end with the equity curve. Both
are warm. Tradewind's call also checks the weights, tests the anchor and enters the trial in its ledger.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import tradewind
from benchmarks.peers import rate, run_peer
from tradewind.data.synthetic import from_closes

CASH, FEE = 1e6, 0.001


def problem(bars: int, assets: int, every: int):
    """A market, and a wide table of random weights for every `every`th bar."""
    rng = np.random.default_rng(0)
    market = from_closes(100 * np.exp(rng.normal(0.0002, 0.015, (bars, assets)).cumsum(axis=0)))
    times = market.times[:-1:every].rename("time")
    return market, pd.DataFrame(rng.dirichlet(np.full(assets, 20), len(times)), times, list(market.symbols))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=500)
    parser.add_argument("--bars", type=int, default=2520)
    parser.add_argument("--every", type=int, default=1, help="Bars between decisions.")
    options = parser.parse_args()
    market, weights = problem(options.bars, options.assets, options.every)

    def backtest():
        settings = {"cash": CASH, "fee_bps": FEE * 1e4, "fill_at": "same_close"}
        return tradewind.backtest(market, weights=weights, **settings).equity["weights"]

    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRADEWIND_DATA_DIR"] = folder  # these are no trials of the user's
        np.savez(
            arrays := Path(folder, "weights.npz"), closes=market.close, weights=weights.reindex(market.times)
        )
        theirs = run_peer("vectorbt_orders", arrays=arrays, cash=CASH, fee=FEE)
        final = backtest().iloc[-1]
        ours = rate(backtest, market.close.size, 5)
    for name, run in {"vectorbt": theirs, "Tradewind": ours | {"final_value": final}}.items():
        print(
            f"{name:10}",
            "{seconds:.3f} s, {cpu_seconds:.3f} s of CPU, final value {final_value:,.0f}".format(**run),
        )
    wall, cpu = (theirs[clock] / ours[clock] for clock in ("seconds", "cpu_seconds"))
    print(f"Ratio {wall:.2f}; by CPU time {cpu:.2f}")


if __name__ == "__main__":
    main()
