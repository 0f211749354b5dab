"""Whole commands beside FinRL, in one run: the default Dow study, tuning, workers and `--help`.

    python -m benchmarks.study_speed [study] [tuning] [workers] [help]

The study's ratio compares each tool's default algorithm: 6 folds x 5 seeds of `direct`, with the gate, the
final model, the verdict and the report, against 30 trainings of FinRL's PPO for 50,000 steps.
"""

import functools
import sys
import tempfile
from statistics import median

from benchmarks.commands import PANELS, on_cores, python, tradewind
from benchmarks.peers import run_peer

DOW = PANELS / "dow30_daily.parquet"
STUDY = "run", DOW, "--test-start", "2019-01-01"


@functools.cache
def finrl_training() -> float:
    """Seconds for 50,000 steps, scaled from a shorter run."""
    speed = run_peer("finrl_ppo")["steps_per_second"]
    print(f"FinRL PPO: {speed:.0f} steps/s, so {50_000 / speed:.0f} s a training")
    return 50_000 / speed


def study(cache):
    finrl = 30 * finrl_training()
    tradewind(*STUDY, cache=cache)
    for label, folder in (("cold", None), ("warm", cache)):
        seconds, peak = median_of(3, lambda folder=folder: tradewind(*STUDY, cache=folder))
        print(
            f"Dow study, {label} compile cache: {seconds:.1f} s, {finrl / seconds:.0f}x FinRL, peak {peak:.2f} GB"
        )


def tuning(cache):
    finrl = finrl_training()
    command = "tune", DOW, "--end", "2018-12-31", "--test-start", "2018-01-01", "--trials", 100, "--seeds", 1
    seconds = tradewind(*command).seconds
    print(
        f"100 trials in each of 2 windows, cold: {seconds:.1f} s, {seconds / 2 / finrl:.2f} of a FinRL training each"
    )


def workers(cache):
    tradewind(*STUDY, "--seeds", 1, cache=cache)
    for seeds in (5, 25):
        command = *STUDY, "--seeds", seeds
        tradewind(*command, "--end", "2019-03-01", cache=cache)
        one, two = (on_cores(n)(tradewind)(*command, "--workers", n, cache=cache).seconds for n in (1, 2))
        print(f"{seeds} seeds: one worker on one core {one:.1f} s, two on two {two:.1f} s, {one / two:.2f}x")


def help(cache):
    ours, theirs = (
        median_of(9, call)[0] for call in (lambda: tradewind("--help"), lambda: python("-c", "import pandas"))
    )
    print(f"tradewind --help {ours:.3f} s, import pandas {theirs:.3f} s")


def median_of(count, call):
    return tuple(map(median, zip(*(call() for _ in range(count)), strict=True)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (study, tuning, workers, help)}
    with tempfile.TemporaryDirectory() as warm:
        for name in sys.argv[1:] or parts:
            parts[name](warm)
