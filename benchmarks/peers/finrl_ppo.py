"""Stable-Baselines3's PPO on FinRL's `StockTradingEnv`, at FinRL's settings.

One environment, 2,048 steps a rollout, batch 64, 10 epochs, a 64×64 MLP, and 301 inputs for 30 assets.
"""

from stable_baselines3 import PPO

from benchmarks.peers import finrl_envs, rate, serve


def main(steps: int = 4096, assets: int = 30, bars: int = 2516) -> dict:
    """The median of three runs. `steps` is rounded up to whole rollouts. Imports and set-up are not timed."""
    env, _ = finrl_envs.pandas_env(finrl_envs.random_closes(bars, assets)).get_sb_env()
    model = PPO("MlpPolicy", env, seed=0, device="cpu", **finrl_envs.CONFIG["PPO_PARAMS"])
    steps += -steps % model.n_steps
    return rate(lambda: model.learn(steps), steps, 3) | {"inputs": env.observation_space.shape[0]}


if __name__ == "__main__":
    serve(main)
