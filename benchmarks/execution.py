"""Learned execution against Almgren–Chriss, with a planted signal, and on real bars.

python -m benchmarks.execution [--bars FILE]
"""

import argparse

import numpy as np

import tradewind


def versus(row: dict, digits: int) -> str:
    low, high = row["saving_interval"]
    return f"{row['saving']:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bars", help="intraday bars")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    print("risk aversion, optimum, and over the seeds the worst excess and the worst gap in shares")
    for aversion in (0, 1e-6, 2e-6, 1e-5, 1e-4):
        runs = [
            tradewind.execute(risk_aversion=aversion, seed=seed).summary for seed in range(arguments.seeds)
        ]
        best = runs[0]["strategies"]["almgren_chriss"]
        excess = max(run["cost_plus_risk"] for run in runs) / best["cost_plus_risk"] - 1
        gap = max(np.abs(np.subtract(run["holdings"], best["holdings"])).max() for run in runs)
        print(f"{aversion:8g} {best['cost_plus_risk']:12,.0f} {excess:z9.4%} {gap:8,.0f}")

    print("\nsignal, risk aversion, and the saving over Almgren–Chriss with its 95% interval")
    for signal, aversion in ((0.1, 1e-6), (0.3, 1e-6), (0.3, 0)):
        best = tradewind.execute(signal=signal, risk_aversion=aversion).summary["strategies"][
            "almgren_chriss"
        ]
        print(f"{signal:4g} {aversion:8g}  {versus(best, 0)}, {best['saving'] / best['cost_plus_risk']:.2%}")

    for horizon in (None, "1h") if arguments.bars else ():
        summary = tradewind.execute(arguments.bars, horizon=horizon).summary
        test = summary["test"]
        print(
            f"\n{horizon or 'a session'}: {test['orders']} orders in {test['days']} days; shortfall and saving, bp"
        )
        for name, row in summary["strategies"].items():
            print(f"{name:15} {row['shortfall']:8.2f}  {versus(row, 2) if 'saving' in row else ''}")


if __name__ == "__main__":
    main()
