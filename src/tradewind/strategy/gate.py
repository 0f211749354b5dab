"""The gate: how much of a learned tilt to trade, from its record on blocks that it was not trained on.

It is shrinkage, not evidence. The blocks are correlated, so its score is wider than a t-statistic.
"""

from typing import NamedTuple

import numpy as np

from tradewind.sim.records import Account
from tradewind.sim.rules import Rules
from tradewind.sim.tape import Tape
from tradewind.splits import Run
from tradewind.strategy.kinds import Strategy
from tradewind.strategy.replay import Leg, replay

OPENS_AT, OPEN_AT = 1.0, 2.5
"""The scores at which the gate starts to open, and is fully open."""
MOST_BARS = 10_000
"""Of a block. More would add time and little certainty."""


class Gain(NamedTuple):
    """Per bar, not annualised."""

    sharpe: float
    error: float

    @property
    def score(self) -> float:
        return self.sharpe / self.error if self.error > 1e-9 else 0.0


def influence(returns: np.ndarray) -> tuple[float, np.ndarray]:
    """The Sharpe ratio per bar, and each bar's influence on it. Returns that never vary have neither."""
    if len(returns) < 2 or returns.std() < 1e-12:
        return 0.0, np.zeros(len(returns))
    sharpe, standard = returns.mean() / returns.std(), (returns - returns.mean()) / returns.std()
    return float(sharpe), standard - sharpe * (standard**2 - 1) / 2


def gain(returns: np.ndarray, anchor: np.ndarray) -> Gain:
    """The difference of two paired Sharpe ratios, with its standard error by the delta method."""
    (ours, our_influence), (theirs, their_influence) = influence(returns), influence(anchor)
    return Gain(ours - theirs, float((our_influence - their_influence).std() / np.sqrt(len(returns))))


def opening_for(score: float) -> float:
    return float(np.clip((score - OPENS_AT) / (OPEN_AT - OPENS_AT), 0, 1))


def block_returns(strategy: Strategy, rules: Rules, tape: Tape, block: Run, cash: float) -> np.ndarray:
    """Net returns over the rate on cash in the block, for an account that enters it holding the anchor."""
    start = max(block.start, block.stop - MOST_BARS)
    bar = tape.frames.bar
    account = Account.holding(tape.frames.anchor.before[start], cash, bar.close[start])
    equity = np.append(
        cash, replay([Leg(strategy, rules, Run(start, block.stop - 1))], tape, account).totals.equity
    )
    return simple_returns(equity) - (0 if bar.interest is None else bar.interest[start + 1 : block.stop])


def simple_returns(equity: np.ndarray) -> np.ndarray:
    """Ruin is a return of -100%, and nothing follows it."""
    solvent = np.minimum.accumulate(equity > 0)
    return np.where(solvent[:-1], np.maximum(equity[1:], 0) / np.where(solvent[:-1], equity[:-1], 1) - 1, 0)
