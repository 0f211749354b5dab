"""The account values that FinRL's `StockTradingEnv` gives for a fixed list of actions."""

import numpy as np

from benchmarks.peers import finrl_envs, serve


def main(arrays: str, cash: float, fee: float, max_shares: int) -> dict:
    """`arrays` is an .npz file of `closes` [bar, asset] and `actions` [bar - 1, asset]."""
    with np.load(arrays) as saved:
        env = finrl_envs.pandas_env(saved["closes"], cash, fee, max_shares)
        env.reset()
        for action in saved["actions"]:
            env.step(action)
    return {"values": [float(value) for value in env.asset_memory], "trades": env.trades}


if __name__ == "__main__":
    serve(main)
