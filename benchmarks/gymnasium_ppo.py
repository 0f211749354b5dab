"""Stable-Baselines3's `check_env` on each market environment, then its PPO on the cosine wave.

PPO trains through `SingleAsset-v0` on 1,500 bars. Tradewind backtests the policy on the next 500, at 10 bp.
"""

import argparse
import os
import sys
import tempfile

from benchmarks.peers import run_peer


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=16_384)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRADEWIND_DATA_DIR"] = folder  # this is no trial of the user's
        result = run_peer("baselines_cosine", steps=options.steps, seed=options.seed)
    print("check_env passed:", ", ".join(result["checked"]))
    growth = result["log_returns"]
    for name, value in growth.items():
        print(f"{name:22} log return {value:7.3f}")
    return int(growth["policy"] < growth["foresight, no costs"] / 2)


if __name__ == "__main__":
    sys.exit(main())
