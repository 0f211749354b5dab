"""How much better than the naive forecast: on held-out blocks to choose a model, and on test bars to report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

from tradewind.forecasts.examples import CLIP, Examples
from tradewind.forecasts.targets import Labels

CONVINCING = 2.0
"""The t-statistic that counts as skill."""
LEAST_TRUST = 0.05
"""A model that showed nothing still orders the assets, but barely moves the naive forecast."""


class Evidence(NamedTuple):
    gain: float
    """The share of the naive forecast's squared error that the output removes, at its best weight."""
    trust: float
    """The weight to give the output: its held-out slope, shrunk as far as chance could explain it."""


def _runs(bars: np.ndarray, horizon: int) -> np.ndarray:
    return (bars - bars.min()) // (3 * horizon - 2)


def t_statistic(departure: np.ndarray, surprise: np.ndarray, bars: np.ndarray, horizon: int) -> float:
    """Whether departures from the naive forecast go with its errors (Clark and West 2007).

    Assets move together and labels overlap, so the errors are clustered in runs of bars.
    """
    runs = np.bincount(_runs(bars, horizon), departure * surprise)
    spread = runs.std(ddof=1) if len(runs) > 2 else 0.0
    return float(runs.mean() / spread * len(runs) ** 0.5) if spread > 0 else 0.0


def weigh(outputs: Sequence[np.ndarray], blocks: Sequence[Examples]) -> Evidence:
    """Judge the outputs that models gave on the blocks that were held out from them."""
    output = np.concatenate([each - each.mean() for each in outputs]).astype(float)
    y, bars = (np.concatenate([getattr(block, name) for block in blocks]) for name in ("y", "bars"))
    agreement, size = float(output @ y), float(output @ output)
    if agreement <= 0 or size < 1e-12:
        return Evidence(agreement / len(y), LEAST_TRUST)
    slope = min(agreement / size, 1.0)
    t = max(t_statistic(output, y, bars, blocks[0].labels.horizon), CONVINCING)
    trust = max(slope * (1 - (CONVINCING / t) ** 2), LEAST_TRUST)
    return Evidence((2 * slope * agreement - slope**2 * size) / float(y @ y), trust)


def measure(forecast: np.ndarray, naive: np.ndarray, labels: Labels, counted: np.ndarray) -> dict[str, Any]:
    """A forecast's record beside the naive one's, over the `counted` cells whose outcome is known."""
    cells = counted & np.isfinite(forecast) & np.isfinite(labels.outcome)
    figures: dict[str, Any] = {"target": labels.target, "horizon": labels.horizon, "count": int(cells.sum())}
    if cells.sum() < 2:
        return figures | {"skilful": False}
    outcome, ours, theirs = labels.outcome[cells], forecast[cells], naive[cells]
    if labels.target == "volatility":
        # Recent volatility is so noisy that, where risk never changes, any model beats it.
        steady = pd.DataFrame(labels.outcome).shift(labels.horizon).expanding().mean().to_numpy()[cells]
        steady = np.where(np.isnan(steady), theirs, steady)
        theirs = min(theirs, steady, key=lambda values: float(np.mean((values - outcome) ** 2)))
    for prefix, values in (("", ours), ("naive_", theirs)):
        figures[f"{prefix}correlation"] = _correlation(values, outcome)
        figures[f"{prefix}error"] = float(np.sqrt(np.mean((values - outcome) ** 2)))
        if labels.target != "volatility":
            even = 0.5 if labels.target == "direction" else 0.0
            figures[f"{prefix}hit_rate"] = float(np.mean((values > even) == (outcome > even)))
    r2 = 1 - (figures["error"] / figures["naive_error"]) ** 2 if figures["naive_error"] else 0.0
    # In the units that models learn in, so that one crash does not decide the test.
    departure, surprise = (
        ((each - theirs) / labels.unit[cells]).clip(-CLIP, CLIP) for each in (ours, outcome)
    )
    bars = np.nonzero(cells)[0]
    t = t_statistic(departure, surprise, bars, labels.horizon)
    # A few runs reach a high t by chance, so it becomes the normal score that is as rare.
    rarity = stdtr(max(_runs(bars, labels.horizon).max(), 1), -abs(t))
    t = float(np.sign(t) * min(abs(t), -ndtri(rarity)))
    # A naive forecast that steps once or twice can correlate with outcomes by luck alone, and carry a model with it.
    beyond = _correlation(ours - theirs, outcome - theirs)
    return figures | {
        "correlation_beyond_naive": beyond,
        "r2": r2,
        "t": t,
        "skilful": r2 > 0 and t > CONVINCING,
    }


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if min(np.ptp(first), np.ptp(second)) > 1e-12 else 0.0
