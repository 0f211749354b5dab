"""vectorbt's `from_orders` on target weights, with shared cash and sells first."""

import numpy as np
import pandas as pd
import vectorbt

from benchmarks.peers import rate, serve


def main(arrays: str, cash: float, fee: float, repeats: int = 5) -> dict:
    """`arrays` is an .npz file of `closes` and `weights`, NaN where there is no decision. Gives a warm median."""
    with np.load(arrays) as saved:
        closes, weights = pd.DataFrame(saved["closes"]), pd.DataFrame(saved["weights"])

    def backtest():
        settings = {"size_type": "targetpercent", "cash_sharing": True, "group_by": True, "call_seq": "auto"}
        return vectorbt.Portfolio.from_orders(closes, weights, init_cash=cash, fees=fee, **settings).value()

    final = float(backtest().iloc[-1])
    return rate(backtest, closes.size, repeats) | {"final_value": final}


if __name__ == "__main__":
    serve(main)
