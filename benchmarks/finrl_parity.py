"""Account values under one fixed list of orders, here and in FinRL's `StockTradingEnv`.

Both fill whole shares at the close just seen, for 10 bp. FinRL knows no dividends, so both get the adjusted
close alone. The two ration scarce cash differently (FinRL fills the largest orders first, and Tradewind
scales all buys together), so an order that the cash could not cover is left out of the list.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd

import tradewind.gym
from benchmarks.peers import run_peer

CASH, FEE, MAX_SHARES = 1e6, 0.001, 128  # a power of two, so that shares / MAX_SHARES is exact


def orders(closes: np.ndarray) -> np.ndarray:
    """[bar - 1, asset]: random buys and sells, including sales of more than is held."""
    wanted = np.random.default_rng(0).integers(
        -MAX_SHARES, MAX_SHARES + 1, (len(closes) - 1, closes.shape[1])
    )
    cash, held = CASH, np.zeros(closes.shape[1])
    for row, prices in zip(wanted, closes, strict=False):
        sold = np.minimum(held, np.maximum(-row, 0))
        cash += sold @ prices * (1 - FEE)
        row[(row > 0) & (np.cumsum(np.maximum(row, 0) * prices * (1 + FEE)) > cash - 1)] = 0
        cash -= np.maximum(row, 0) @ prices * (1 + FEE)
        held += np.maximum(row, 0) - sold
    return wanted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="Daily bars with no gaps, such as the Dow 30.")
    market = tradewind.load(parser.parse_args().data)
    closes = market.total_return_index
    actions = orders(closes) / MAX_SHARES
    with tempfile.TemporaryDirectory() as folder:
        np.savez(arrays := Path(folder, "orders.npz"), closes=closes, actions=actions)
        theirs = run_peer("finrl_orders", arrays=arrays, cash=CASH, fee=FEE, max_shares=MAX_SHARES)

    table = pd.DataFrame(closes, market.times.rename("time"), list(market.symbols))
    settings = {"cash": CASH, "fee_bps": FEE * 1e4, "max_shares": MAX_SHARES, "fill_at": "same_close"}
    env = gymnasium.make("tradewind/Shares-v0", data=table, **settings)
    ours = [env.reset()[1]["equity"], *(env.step(action)[4]["equity"] for action in actions)]
    gap = np.abs(np.subtract(ours, theirs["values"])).max()
    print(f"{len(ours):,} bars, {closes.shape[1]} assets, {theirs['trades']:,} orders")
    print(
        f"Final value: Tradewind {ours[-1]:,.2f}, FinRL {theirs['values'][-1]:,.2f}. Largest gap: {gap:.2g}"
    )
    return int(not gap < 0.005)


if __name__ == "__main__":
    sys.exit(main())
