"""Training on a GPU beside the same machine's CPU. It needs the cuda extra.

    python -m benchmarks.gpu --agent direct ppo --seeds 1 5 32

Each row trains the planted market twice, so that compilation is timed apart, and shows the share earned.
"""

import argparse

import jax

from benchmarks import learning
from tradewind.data import synthetic


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--agent", nargs="+", default=["direct", "ppo", "sac"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 5, 32])
    parser.add_argument("--device", nargs="+", default=["gpu", "cpu"])
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    print(jax.devices("gpu")[0].device_kind, "with JAX", jax.__version__)
    market = synthetic.planted(seed=0)
    for agent in options.agent:
        for seeds in options.seeds:
            for device in options.device:
                settings = {"agent": agent, "seeds": seeds, "device": device, "workers": options.workers}
                _, first = learning.trained(market, features=learning.COLUMNS, **settings)
                model, again = learning.trained(market, features=learning.COLUMNS, **settings)
                share = learning.share_of(market, learning.record(market, model).returns)
                print(
                    f"{agent:8}{seeds:4} seeds  {device}  {first:6.1f} s, then {again:6.1f} s  share {share:.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
