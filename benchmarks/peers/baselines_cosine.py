"""Stable-Baselines3 on Tradewind's environments: its checker, and its PPO on the cosine wave."""

import warnings

from benchmarks.peers import borrow_tradewind, serve


def main(steps: int, seed: int) -> dict:
    borrow_tradewind()
    import gymnasium
    import numpy as np
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_checker import check_env

    import tradewind.gym
    from tradewind.data import synthetic

    torch.set_num_threads(1)
    wave, several = synthetic.cosine(), synthetic.null(300, 5)
    markets = {"Portfolio-v0": several, "Shares-v0": several, "SingleAsset-v0": wave}
    envs = {name: gymnasium.make(f"tradewind/{name}", data=market) for name, market in markets.items()}
    with warnings.catch_warnings(action="error"):
        for env in envs.values():
            check_env(env)

    env = gymnasium.make("tradewind/SingleAsset-v0", data=wave, end=wave.times[1499], episode=200)
    model = PPO("MlpPolicy", env, gamma=0.9, seed=seed, device="cpu").learn(steps)
    equity = tradewind.gym.backtest(lambda seen: model.predict(seen, deterministic=True), env).equity
    growth = np.log(equity.iloc[-1] / equity.iloc[0])
    perfect = np.abs(np.diff(np.log(wave.close[1500:, 0]))).sum()
    return {"checked": list(envs), "log_returns": growth.to_dict() | {"foresight, no costs": perfect}}


if __name__ == "__main__":
    serve(main)
