"""Performance figures, by the usual conventions (those of empyrical)."""

import numpy as np

from tradewind.evaluate.record import Record
from tradewind.evaluate.statistics import FLAT


def sharpe(excess_returns: np.ndarray, periods_per_year: float) -> float:
    """Annualised. Returns that never vary, such as those of cash, have 0."""
    deviation = excess_returns.std(ddof=1) if len(excess_returns) > 1 else 0.0
    return float(excess_returns.mean() / deviation * periods_per_year**0.5) if deviation > FLAT else 0.0


def drawdown(equity: np.ndarray) -> np.ndarray:
    """The fall from the highest equity so far: from 0 down to -1."""
    return np.maximum(equity, 0) / np.maximum.accumulate(equity) - 1


def return_figures(returns: np.ndarray, excess: np.ndarray, periods_per_year: float) -> dict[str, float]:
    with np.errstate(over="ignore"):
        annual_return = np.prod(1 + returns) ** (periods_per_year / len(returns)) - 1
    return {
        "annual_return": annual_return,
        "annual_volatility": returns.std(ddof=1) * periods_per_year**0.5 if len(returns) > 1 else 0.0,
        "sharpe": sharpe(excess, periods_per_year),
    }


def measure(record: Record, periods_per_year: float) -> dict[str, float]:
    """`turnover` is value traded over equity, a year. `costs` are fees, spread, slippage and impact, in cash."""
    returns, excess, totals = record.returns, record.excess_returns, record.totals
    downside = np.sqrt(np.mean(np.minimum(excess, 0) ** 2))
    figures = {
        "final_value": record.equity[-1],
        "total_return": np.prod(1 + returns) - 1,
        **return_figures(returns, excess, periods_per_year),
        "sortino": excess.mean() / downside * periods_per_year**0.5 if downside > FLAT else np.nan,
        "max_drawdown": drawdown(record.equity).min(),
        "turnover": record.of_equity(totals.traded).mean() * periods_per_year,
        "costs": record.costs.sum(),
        "financing": totals.financing.sum(),
    }
    return {name: float(value) for name, value in figures.items()}
