"""FinRL's two stock environments, set up as its tutorial does."""

import importlib.util
import runpy
from pathlib import Path

import numpy as np
import pandas as pd


def load(file: str) -> dict:
    """The names in one of FinRL's files. `import finrl` would need packages that these files do not."""
    package = importlib.util.find_spec("finrl").submodule_search_locations[0]
    return runpy.run_path(str(Path(package, file)))


CONFIG = load("config.py")
INDICATORS = CONFIG["INDICATORS"]


def random_closes(bars: int, assets: int) -> np.ndarray:
    return 100 * np.exp(np.random.default_rng(0).normal(0.0002, 0.015, (bars, assets)).cumsum(axis=0))


def _indicators(closes: np.ndarray) -> np.ndarray:
    """Noise under the eight indicators' names: the environments only copy them into the state."""
    return np.random.default_rng(1).normal(size=(*closes.shape, len(INDICATORS)))


def pandas_env(closes: np.ndarray, cash: float = 1e6, fee: float = 0.001, max_shares: int = 100):
    """`StockTradingEnv`, which the tutorial trains on, over closes of shape [bar, asset]."""
    bars, assets = closes.shape
    columns = {
        "date": pd.bdate_range("2009-01-02", periods=bars).strftime("%Y-%m-%d").repeat(assets),
        "tic": np.tile([f"A{asset:03d}" for asset in range(assets)], bars),
        "close": closes.ravel(),
        **dict(zip(INDICATORS, _indicators(closes).reshape(closes.size, -1).T, strict=True)),
    }
    return load("meta/env_stock_trading/env_stocktrading.py")["StockTradingEnv"](
        df=pd.DataFrame(columns).set_index(np.arange(bars).repeat(assets)),
        stock_dim=assets,
        hmax=max_shares,
        initial_amount=cash,
        num_stock_shares=[0] * assets,
        buy_cost_pct=[fee] * assets,
        sell_cost_pct=[fee] * assets,
        reward_scaling=1e-4,
        state_space=1 + (2 + len(INDICATORS)) * assets,
        action_space=assets,
        tech_indicator_list=INDICATORS,
    )


def numpy_env(closes: np.ndarray):
    """The faster environment that FinRL has for ElegantRL."""
    config = {
        "price_array": closes,
        "tech_array": _indicators(closes).reshape(len(closes), -1),
        "turbulence_array": np.zeros(len(closes)),
        "if_train": False,
    }
    return load("meta/env_stock_trading/env_stocktrading_np.py")["StockTradingEnv"](config)
