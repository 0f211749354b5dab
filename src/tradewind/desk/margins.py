"""Means with their intervals, and the margin between what was learned and a baseline."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.special


def interval(values: np.ndarray, groups: np.ndarray | None = None) -> list[float]:
    """The 95% interval of the mean. Values in one group may be correlated, as one day's orders are."""
    deviations = values - values.mean()
    if groups is not None:
        deviations = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
    count = len(deviations)
    error = np.sqrt((deviations**2).sum() * count / (count - 1)) / len(values)
    reach = scipy.special.stdtrit(count - 1, 0.975) * error
    return [float(values.mean() - reach), float(values.mean() + reach)]


def contrast(learned: np.ndarray, baseline: np.ndarray, groups: np.ndarray | None = None) -> dict[str, Any]:
    """How much lower the learned strategy scores than a baseline, on the same paths or days."""
    saving = baseline - learned
    return {"saving": float(saving.mean()), "saving_interval": interval(saving, groups)}


def beaten(strategies: Mapping[str, Mapping[str, Any]], margin: float) -> list[str]:
    """A warning if a baseline is better than what was learned, beyond both chance and `margin`."""
    better = [name for name, row in strategies.items() if row.get("saving_interval", [0, 0])[1] < -margin]
    return [f"What was learned does worse than: {', '.join(better)}."] if better else []
