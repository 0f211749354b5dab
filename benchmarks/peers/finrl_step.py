"""Steps a second of FinRL's `numpy` or `pandas` environment, under random actions."""

import numpy as np

from benchmarks.peers import finrl_envs, rate, serve


def main(env: str = "numpy", steps: int = 2000, assets: int = 30, bars: int = 2516, repeats: int = 5) -> dict:
    """The median of `repeats` runs of `steps` steps."""
    make = {"numpy": finrl_envs.numpy_env, "pandas": finrl_envs.pandas_env}[env]
    market = make(finrl_envs.random_closes(bars, assets))
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, assets)).astype(np.float32)

    def play():
        market.reset()
        for action in actions:
            if market.step(action)[2]:
                market.reset()

    return rate(play, steps, repeats)


if __name__ == "__main__":
    serve(main)
