"""Training speed of SAC, TD3, DDPG and DQN beside Stable-Baselines3, SBX and, for SAC, rejax.

    python -m benchmarks.offpolicy_speed [--agent sac dqn] [--size 64 256] [--no-peers]

Everyone gets one copy of an environment that costs nothing, two hidden layers of `size` rectifiers, a batch
of `size`, and one gradient step for each step. Figures are medians of three runs, with compile time apart.
The last rows vary the replay buffer's size; their time includes setting the buffer up.
"""

import argparse
import time

import equinox as eqx
import jax
import jax.numpy as jnp

from benchmarks.peers import rate, run_peer
from tradewind.agents import registry, training
from tradewind.agents.protocol import Observation, Outcome, Spec

INPUTS, ACTIONS, REPLAY = 32, 4, 100_000


class Free(eqx.Module):
    """Each observation is a row of a small table."""

    table: jax.Array

    @property
    def spec(self):
        menu = tuple((k / ACTIONS,) * ACTIONS for k in range(ACTIONS))
        return Spec(1, INPUTS, 0, ACTIONS, menu, len(self.table))

    def reset(self, key):
        return jnp.int32(0)

    def observe(self, row):
        return Observation(self.table[row][None], jnp.zeros(0), jnp.ones(1, bool))

    def step(self, row, action, key):
        row = (row + 1) % len(self.table)
        return row, Outcome(action[0, 0], action[:, 0], row == 0, jnp.array(False))


def ours(name, size, steps, replay=REPLAY):
    params = {"network": "flat", "hidden": (size, size), "gather": 1, "batch": size, "replay": replay}
    # The peers' rate, no weight decay, and their plain DQN.
    params |= {"learning_rate": 3e-4, "weight_decay": 0} | (
        {"double": False, "dueling": False} if name == "dqn" else {}
    )
    agent, key = registry.make(name, params | {"steps": steps}), jax.random.key(0)
    env = Free(jax.random.normal(key, (64, INPUTS)))

    started = time.perf_counter()
    training.train(registry.make(name, params | {"steps": 1}), env, key)
    compiling = time.perf_counter() - started
    return rate(lambda: training.train(agent, env, key), steps, 3) | {"compile_seconds": compiling}


def peers(name, size, steps):
    shape = {"algorithm": name, "steps": steps, "inputs": INPUTS, "actions": ACTIONS}
    for library in ("stable_baselines3", "sbx"):
        sizes = {"hidden": [size, size], "batch": size, "replay": REPLAY}
        yield library, run_peer("baselines_offpolicy", library=library, **shape, **sizes)
    if name == "sac":
        config = {
            "hidden_layer_sizes": [size, size],
            "agent_kwargs": {"activation": "relu"},
            "batch_size": size,
        }
        config |= {"buffer_size": REPLAY, "fill_buffer": 0, "num_envs": 1, "num_epochs": 1}
        yield "rejax", run_peer("rejax_free", **shape | {"steps": 4 * steps}, config=config)


def show(label, run, base):
    cpu, base_cpu = (each["cpu_seconds"] / each["steps"] for each in (run, base))
    print(
        f"{label:36}{run['steps_per_second']:8,.0f} steps/s {1e6 * cpu:8,.0f} CPU µs a step"
        f"  compile {run['compile_seconds']:4.1f} s"
        f"  ratio {base['steps_per_second'] / run['steps_per_second']:5.2f} (by CPU time {cpu / base_cpu:.2f})",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--agent", nargs="+", default=["sac", "td3", "ddpg", "dqn"])
    parser.add_argument("--size", nargs="*", type=int, default=[64, 256])
    parser.add_argument("--replay", nargs="*", type=int, default=[1_000, 30_000, 1_000_000])
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    for size in options.size:
        for name in options.agent:
            steps = 20 * max(1280 // size, 1)
            base = ours(name, size, steps * max(640 // size, 1))
            show(f"{name} {size}x{size} tradewind", base, base)
            for library, run in () if options.no_peers else peers(name, size, steps):
                show(f"{name} {size}x{size} {library}", run, base)
    runs = [ours("dqn", 64, 40_000, replay) for replay in options.replay]
    for replay, run in zip(options.replay, runs, strict=True):
        show(f"dqn 64x64 replay {replay:,}", run, runs[0])


if __name__ == "__main__":
    main()
