"""Time every feature through the command line and through Python, on a small input and a large one.

    python -m benchmarks.interfaces [NAME]...

Cold is a command with an empty compile cache, and warm the same command again. Python is the second call of
the function in one process. Gymnasium is timed by `benchmarks.step_speed`.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import tradewind
from benchmarks import commands
from tradewind.data import synthetic

SIZES = {"small": (1000, 5), "large": (5000, 200)}
"""Bars and assets."""


def inputs(folder, bars, assets):
    market = synthetic.planted(bars, assets, seed=4242, strength=0.1)
    market.to_frame().iloc[:, :10].to_csv(data := folder / "bars.csv", index=False)
    weights = np.random.default_rng(0).dirichlet(np.ones(assets), bars)
    pd.DataFrame(weights, market.times.rename("time"), list(market.symbols)).to_csv(folder / "weights.csv")
    middle, model = str(market.times[bars * 7 // 10].date()), folder / "model.tw"
    tradewind.train(data, end=middle, features="default,f0", out=model, quiet=True)
    order = {
        "shares": 1e6,
        "price": 50,
        "volatility": 0.95,
        "temporary_impact": 2.5e-6,
        "risk_aversion": 1e-6,
    }
    return data, {
        "inspect": {},
        "train": {"out": folder / "new.tw"},
        "backtest weights": {"weights": folder / "weights.csv", "out": folder / "out"},
        "backtest model": {"model": model, "out": folder / "out"},
        "run": {"out": folder / "out"},
        "tune": {"trials": 8, "retrain": "never", "out": folder / "out"},
        "orders": {"model": model, "cash": 1e5},
        "forecast": {"test_start": middle, "out": folder / "forecasts.csv"},
        "execute": order | {"steps": bars // 200},
        "hedge": {"spot": 100, "strike": 100, "days": bars // 50, "volatility": 0.2},
    }


def main(names):
    print(f"{'Seconds':24}{'cold':>7}{'warm':>7}{'Python':>8}{'peak GB':>9}")
    for size, shape in SIZES.items():
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["TRADEWIND_DATA_DIR"] = scratch
            data, cases = inputs(Path(scratch), *shape)
            for name, settings in cases.items():
                command = name.split()[0]
                if names and command not in names:
                    continue
                given = () if command in ("execute", "hedge") else (data,)
                flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
                again = {"overwrite": True} if "out" in settings else {}
                words = command, *given, *flags, *["--overwrite"] * len(again)
                cold, warm = (commands.tradewind(*words, cache=Path(scratch, name)) for _ in range(2))
                for _ in range(2):
                    started = time.perf_counter()
                    getattr(tradewind, command)(*given, **settings, **again)
                    seconds = time.perf_counter() - started
                print(
                    f"{name + ', ' + size:24}{cold.seconds:7.1f}{warm.seconds:7.1f}{seconds:8.2f}{cold.peak_gb:9.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:])
