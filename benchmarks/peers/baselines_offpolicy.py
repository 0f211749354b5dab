"""An off-policy algorithm of Stable-Baselines3 or SBX, on an environment that costs nothing."""

import importlib
import time

import gymnasium
import numpy as np

from benchmarks.peers import rate, serve


class Free(gymnasium.Env):
    """Each observation is a row of a small table."""

    def __init__(self, inputs, actions, discrete):
        self.table = np.random.default_rng(0).standard_normal((64, inputs), np.float32)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (inputs,))
        self.action_space = (
            gymnasium.spaces.Discrete(actions) if discrete else gymnasium.spaces.Box(-1, 1, (actions,))
        )

    def reset(self, *, seed=None, options=None):
        self.row = 0
        return self.table[0], {}

    def step(self, action):
        self.row = (self.row + 1) % len(self.table)
        return self.table[self.row], float(action.flat[0]), self.row == 0, False, {}


def main(library, algorithm, steps, inputs, actions, hidden, batch, replay, repeats=3):
    """The median of `repeats` runs of `steps` steps, each with one gradient step, after a warm-up."""
    model = getattr(importlib.import_module(library), algorithm.upper())(
        "MlpPolicy",
        Free(inputs, actions, discrete=algorithm == "dqn"),
        policy_kwargs={"net_arch": hidden},
        batch_size=batch,
        buffer_size=replay,
        learning_starts=batch,
        train_freq=1,
        gradient_steps=1,
        seed=0,
        device="cpu",
    )
    started = time.perf_counter()
    model.learn(batch + 10)
    compiling = time.perf_counter() - started
    return rate(lambda: model.learn(steps, reset_num_timesteps=False), steps, repeats) | {
        "compile_seconds": compiling
    }


if __name__ == "__main__":
    serve(main)
