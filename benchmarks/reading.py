"""Time `load` on a long CSV beside `pandas.read_csv` (pyarrow engine) plus a pivot of the closes.

python -m benchmarks.reading [--rows 5000000] [--symbols 1000] [--minutes]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from tradewind.data.load import load

TARGET = 2.0


def write_bars(path: Path, rows: int, symbols: int, minutes: bool) -> None:
    rng = np.random.default_rng(0)
    bars = rows // symbols
    times = pd.date_range("2000-01-03", periods=bars, freq="min" if minutes else "B")
    close = 100 * np.exp(rng.normal(0, 0.0005 if minutes else 0.01, (bars, symbols)).cumsum(axis=0)).ravel()
    opens = close * np.exp(rng.normal(0, 0.003, close.size))
    prices = {
        "open": opens,
        "high": np.maximum(opens, close) * 1.004,
        "low": np.minimum(opens, close) * 0.996,
        "close": close,
    }
    table = {
        "date": times.to_numpy().astype("datetime64[s]" if minutes else "datetime64[D]").repeat(symbols),
        "tic": pa.array([f"S{k:04d}" for k in range(symbols)]).take(np.tile(np.arange(symbols), bars)),
        **{name: values.round(4) for name, values in prices.items()},
        "volume": rng.integers(10**4, 10**7, close.size),
    }
    options = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    pyarrow.csv.write_csv(pa.table(table), path, options)


def with_pandas(path: Path) -> np.ndarray:
    return pd.read_csv(path, engine="pyarrow").pivot(index="date", columns="tic", values="close").to_numpy()


def with_tradewind(path: Path) -> np.ndarray:
    return load(path).close


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--symbols", type=int, default=1000)
    parser.add_argument("--minutes", action="store_true", help="minute bars rather than daily ones")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bars.csv"
        write_bars(path, options.rows, options.symbols, options.minutes)
        seconds, closes = {with_pandas: [], with_tradewind: []}, {}
        for _ in range(options.repeats):
            for reader, runs in seconds.items():
                wall, cpu = time.perf_counter(), time.process_time()
                closes[reader] = reader(path)
                runs.append((time.perf_counter() - wall, time.process_time() - cpu))
        np.testing.assert_array_equal(*closes.values())
        print(f"{options.rows:,} rows, {options.symbols:,} symbols, {path.stat().st_size / 1e6:.0f} MB")
    theirs, ours = (np.min(runs, axis=0) for runs in seconds.values())
    for label, (wall, cpu) in (("pandas + pivot", theirs), ("tradewind", ours)):
        print(f"{label:<16}{wall:6.2f} s wall {cpu:6.2f} s CPU (best of {options.repeats})")
    wall, cpu = ours / theirs
    print(f"{'ratio':<16}{wall:6.2f}   wall {cpu:6.2f}   CPU (target: at most {TARGET:g})")


if __name__ == "__main__":
    main()
