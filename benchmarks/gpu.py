"""Training on a GPU beside the same machine's CPU. It needs the cuda extra.

    python -m benchmarks.gpu --agent direct ppo --seeds 1 5 32

Each row trains the planted market twice, so that compilation is timed apart, and shows the share earned.
"""

import argparse

import jax

from benchmarks import learning, ppo_speed
from benchmarks.peers import rate, run_peer
from tradewind.agents import registry, training
from tradewind.data import synthetic


def beside_baselines():
    """PPO with 64 environments, as in `benchmarks.ppo_speed`: one policy, 64 at once, and Stable-Baselines3."""
    row, env = ppo_speed.ROWS["wide"], ppo_speed.market()
    peer = run_peer("baselines_wide", device="cuda", inputs=ppo_speed.INPUTS, actions=ppo_speed.ASSETS, **row)
    print(f"Stable-Baselines3 {peer['steps_per_second']:12,.0f} steps/s")
    agent = registry.make("ppo", row | {"network": "flat", "hidden": (64, 64), "learning_rate": 2.5e-4})
    for count in (1, 64):

        def train(count=count):
            with jax.default_matmul_precision("highest"):
                training.train(agent, env, jax.random.split(jax.random.key(0), count), axes=(None, None))

        train()
        speed = rate(train, count * row["steps"])["steps_per_second"]
        print(f"Tradewind, {count:2} seeds {speed:10,.0f} steps/s, {speed / peer['steps_per_second']:.0f}x")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--agent", nargs="+", default=["direct", "ppo", "sac"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 5, 32])
    parser.add_argument("--device", nargs="+", default=["gpu", "cpu"])
    parser.add_argument("--workers", type=int)
    parser.add_argument("--peer", action="store_true", help="also time Stable-Baselines3 on the same card")
    options = parser.parse_args()
    print(jax.devices("gpu")[0].device_kind, "with JAX", jax.__version__)
    if options.peer:
        beside_baselines()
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
