"""Stable-Baselines3's PPO, at its defaults, on the planted market through Tradewind's Gymnasium environment."""

import time

from benchmarks.peers import borrow_tradewind, serve


def main(seed: int, steps: int) -> dict:
    borrow_tradewind()
    import gymnasium
    from stable_baselines3 import PPO

    import tradewind.gym
    from benchmarks import learning
    from tradewind.data import synthetic

    market = synthetic.planted(seed=seed)
    settings = {"end": market.times[learning.TRAIN - 1], "features": learning.COLUMNS, "episode": 252}
    env = gymnasium.make("tradewind/Portfolio-v0", data=market, **settings)
    started = time.perf_counter()
    model = PPO("MlpPolicy", gymnasium.wrappers.NormalizeReward(env), seed=0, device="cpu").learn(steps)
    seconds = time.perf_counter() - started
    equity = tradewind.gym.backtest(lambda seen: model.predict(seen, deterministic=True), env).equity[
        "policy"
    ]
    return {"share": learning.share_of(market, equity.pct_change().dropna().to_numpy()), "seconds": seconds}


if __name__ == "__main__":
    serve(main)
