"""Bring the account up to the latest bar with `book`, and then into line with the broker."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from tradewind.errors import UserError
from tradewind.live.brokers.base import Broker, Positions
from tradewind.live.journal import FILLED, OPEN, TOO_SMALL, Order
from tradewind.live.sizing import split_ratio
from tradewind.live.state import State
from tradewind.runtime import exact, quick_jit
from tradewind.settings.live import SafetySettings
from tradewind.sim.records import Account, Bar, Fills, Reason
from tradewind.sim.rules import Rules
from tradewind.sim.step import book

HELD_BACK = np.int32(Reason.VOLUME_CAP)
"""Marks an order that did not get through. `book` then has the anchor try again at the next bar."""

_FEE_IN_KIND = 0.015  # exchanges take their fee in the coin that was bought, which is no news
_NEARLY = 0.9
_book = quick_jit(book)


class NotNow(Exception):
    """Deciding is not safe at present. It may become so with no one's help."""


class Snapshot(NamedTuple):
    """What the broker holds, and at what prices."""

    positions: Positions
    prices: dict[str, float]

    @classmethod
    def of(cls, broker: Broker, symbols: Sequence[str]) -> "Snapshot":
        positions = broker.positions(symbols)
        quotes = broker.quotes([symbol for symbol, units in positions.units.items() if units])
        return cls(positions, {symbol: quote.price for symbol, quote in quotes.items()})


def unfinished(order: Order) -> bool:
    """Whether to try again. A buy that shrank for want of cash is waiting for a sale that was held back."""
    if order.status == FILLED:
        return abs(order.filled) < _NEARLY * abs(order.units)
    return order.status not in (OPEN, TOO_SMALL)


def held_back(reasons: np.ndarray, symbols: Sequence[str], which: Sequence[str]) -> np.ndarray:
    return np.asarray(reasons | np.where(np.isin(symbols, which), HELD_BACK, np.int32(0)))


def restatement(order: Order, ratio: float, price: float) -> float:
    """`ratio`, if the order filled before a split that the data has since restated to `price`; or else 1."""
    if not order.filled or ratio == 1:
        return 1.0
    gap = np.log(order.price / price)
    return ratio if abs(gap - np.log(ratio)) < abs(gap) else 1.0


def broker_fills(state: State, orders: list[Order], bar: Bar, restated: np.ndarray) -> Fills:
    units, value, fee = np.zeros((3, len(state.symbols)))
    for order in orders:
        if order.filled and order.symbol in state.symbols:
            asset = state.symbols.index(order.symbol)
            units[asset] += order.filled * restatement(order, restated[asset], float(bar.open[asset]))
            value[asset] += order.filled * order.price
            fee[asset] += order.fee
    price = np.divide(value, units, out=np.array(bar.open), where=units != 0)
    # A buy and the sale that flattens it can leave no units, and yet have moved cash.
    return Fills(units, price, fee + np.where(units == 0, value, 0), state.reasons)  # type: ignore[arg-type]


def booked(state: State, rules: Rules, fills: Fills, bar: Bar, day: float) -> State:
    """The state one bar on."""
    with exact():
        account = jax.device_get(_book(rules, state.account, fills, bar))
    before = float(state.account.equity)
    growth = state.growth * max(float(account.equity), 0.0) / before if before > 0 else state.growth
    return replace(
        state,
        account=account,
        decided=False,
        purse=state.purse + float(account.cash - state.account.cash),
        growth=growth,
        peak=max(state.peak, growth),
        day=day,
        day_start=state.day_start if day == state.day else state.growth,
    )


def breach(state: State, limits: SafetySettings) -> str | None:
    if state.growth <= state.day_start * (1 - limits.halt_daily_loss):
        lost = 1 - state.growth / max(state.day_start, 1e-300)
        return f"{lost:.1%} was lost in the day, and halt_daily_loss is {limits.halt_daily_loss:.1%}."
    if state.growth <= state.peak * (1 - limits.halt_drawdown):
        return f"the drawdown is {1 - state.growth / state.peak:.1%}, and halt_drawdown is {limits.halt_drawdown:.1%}."
    return None


def reconciled(
    state: State, broker: Snapshot, managed: np.ndarray, limits: SafetySettings, first: bool
) -> tuple[State, list[str]]:
    """The state with the broker's positions and cash, and a note on each difference from the books."""
    account, close, notes = state.account, state.closes[-1], []
    positions, expected = broker.positions, np.asarray(account.units)
    units = np.array([positions.units.get(symbol, 0.0) for symbol in state.symbols]) * managed
    for asset in np.flatnonzero(np.abs(units - expected) > _FEE_IN_KIND * np.abs(expected) + 1e-8):
        symbol = state.symbols[asset]
        price = broker.prices.get(symbol, 0.0)
        if ratio := split_ratio(units[asset], expected[asset], price, close[asset]):
            notes.append(f"{symbol} has split {ratio:.6g} for 1 at the broker, and not yet in the data.")
            units[asset] = expected[asset]
        elif units[asset] and not abs(price / close[asset] - 1) <= limits.max_price_move:
            raise NotNow(
                f"The broker has {units[asset]:g} {symbol} at {price:g}, where the books have {expected[asset]:g} at "
                f"{close[asset]:g}. Check for a split or a merger, and that the data is as quoted."
            )
        elif not first:
            notes.append(
                f"The broker has {units[asset]:g} {symbol}, not {expected[asset]:g}. Its figure stands."
            )

    cash, purse = positions.cash, state.purse - float((units - expected) @ close)
    if limits.capital is not None:
        if state.capital is None:
            if (invested := float(np.abs(units) @ close)) > limits.capital and first:
                raise UserError(
                    f"The account already holds {invested:,.0f} in the model's symbols, which is over the capital of "
                    f"{limits.capital:,.0f}, so some would be sold. Raise --capital, or leave them out with --symbols."
                )
            purse = min(limits.capital - float(units @ close), cash)
        else:
            purse += limits.capital - state.capital
        cash = min(cash, purse)
    account = _holding(account, cash, units, close)
    return replace(state, account=account, purse=purse, capital=limits.capital), notes


def _holding(account: Account, cash: float, units: np.ndarray, close: np.ndarray) -> Account:
    equity = np.float64(cash + units @ close)
    peak = account.peak * equity / account.equity if account.equity > 0 else equity  # a deposit is no gain
    entry = np.where(units * account.units > 0, account.entry, close)
    halted = account.halted & (account.equity > 0)  # `book` takes an account that was emptied to be ruined
    return Account(np.float64(cash), units, equity, entry, peak, halted, account.wait, account.unfinished)  # type: ignore[arg-type]
