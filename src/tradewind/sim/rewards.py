"""Rewards. Each is one function of a `Tick`, and so is a reward of your own."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

ADAPTATION = 0.01
"""The weight of the newest return in the running moments."""


class Moments(NamedTuple):
    """Running means of the net return, its square, and its square when negative."""

    mean: Array
    square: Array
    downside: Array

    def after(self, net: Array) -> "Moments":
        newest = net, net**2, jnp.minimum(net, 0) ** 2
        return Moments(*(old + ADAPTATION * (new - old) for old, new in zip(self, newest, strict=True)))


class Tick(NamedTuple):
    """One bar of an episode. Every field is a scalar."""

    net: Array
    """The account's return after all costs."""
    anchor: Array
    """The anchor's return."""
    equity: Array
    """Before the bar."""
    first_equity: Array
    peak: Array
    """The episode's highest equity before the bar."""
    moments: Moments
    """From before the bar."""
    turnover: Array
    """Value traded, over equity."""
    exposure: Array
    """Gross exposure after the bar."""
    unrealised: Array
    """Unrealised profit on open positions, over equity."""
    last: Array
    """Whether the episode ends here."""
    volatility: Array
    """Of an equal-weight book, per bar, in the training data."""
    recent_volatility: Array
    """Of that book, over about the last 60 bars before this one."""
    risk_aversion: Array
    tracking_aversion: Array


Reward = Callable[[Tick], Array]


def utility(tick: Tick) -> Array:
    """Mean-variance utility over the anchor's, less a charge for straying from it."""
    excess = tick.net - tick.anchor
    risk = tick.risk_aversion * (tick.net**2 - tick.anchor**2) + tick.tracking_aversion * excess**2
    return excess - risk / 2


def value_change(tick: Tick) -> Array:
    return tick.net * tick.equity


def log_return(tick: Tick) -> Array:
    return jnp.log1p(jnp.maximum(tick.net, -0.9999))


def excess_return(tick: Tick) -> Array:
    return tick.net - tick.anchor


def _deviation(tick: Tick, variance: Array) -> Array:
    # A book in cash has no risk, and a ratio to it must not explode.
    return jnp.sqrt(jnp.maximum(variance, (0.1 * tick.volatility) ** 2))


def sharpe(tick: Tick) -> Array:
    """The return over the running deviation, whose mean is the Sharpe ratio per bar."""
    after = tick.moments.after(tick.net)
    return tick.net / _deviation(tick, after.square - after.mean**2)


def differential_sharpe(tick: Tick) -> Array:
    """Moody and Saffell 2001: the first-order effect of this return on the running Sharpe ratio."""
    mean, square, _ = tick.moments
    change = square * (tick.net - mean) - mean * (tick.net**2 - square) / 2
    return change / _deviation(tick, square - mean**2) ** 3


def sortino(tick: Tick) -> Array:
    return tick.net / _deviation(tick, tick.moments.after(tick.net).downside)


def drawdown_penalty(tick: Tick) -> Array:
    """The log return, less half of any deepening of the drawdown."""
    before = 1 - tick.equity / tick.peak
    after = 1 - tick.equity * (1 + tick.net) / tick.peak
    return log_return(tick) - jnp.maximum(after - before, 0) / 2


def volatility_scaled(tick: Tick) -> Array:
    """The net return, scaled from the market's recent volatility to its usual one (after Zhang et al. 2020)."""
    return tick.net * tick.volatility / _deviation(tick, tick.recent_volatility**2)


def shaped(tick: Tick) -> Array:
    """The return, a penalty for idle cash, a bonus for holding a profit, and the episode's profit at its end."""
    idle = 0.02 * tick.volatility * jnp.maximum(1 - tick.exposure, 0)
    holding = 0.01 * jnp.maximum(tick.unrealised, 0)
    profit = tick.equity * (1 + tick.net) / tick.first_equity - 1
    return tick.net - idle + holding + jnp.where(tick.last, profit, 0)


REWARDS: dict[str, Reward] = {
    reward.__name__: reward
    for reward in (
        *(utility, value_change, log_return, excess_return, sharpe, differential_sharpe, sortino),
        *(drawdown_penalty, volatility_scaled, shaped),
    )
}


def unit(reward: Reward, volatility: float, cash: float) -> float:
    """The usual size of a reward. Agents learn from rewards divided by it."""
    if reward in (sharpe, differential_sharpe, sortino):
        return 1.0
    return volatility * (cash if reward is value_change else 1.0)
