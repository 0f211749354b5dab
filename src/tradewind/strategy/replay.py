"""Run a strategy through the step, bar by bar, in float64."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tradewind.runtime import cache_compilations, exact, quick_jit
from tradewind.sim.records import Account
from tradewind.sim.rules import Rules
from tradewind.sim.step import cash_after, financing, step
from tradewind.sim.tape import Tape
from tradewind.splits import Run
from tradewind.strategy.kinds import Strategy

CHUNK = 256
"""Bars in one compiled call. A fixed size lets one program serve data of any length."""
_LONG_CHUNK = 8192
"""For a long run on a few assets, where the calls would take longer than the bars."""


class Leg(NamedTuple):
    """A strategy and its rules, deciding at the closes of a run of bars."""

    strategy: Strategy
    rules: Rules
    bars: Run


class Totals(NamedTuple):
    """[step]: the account after the bar that follows each decision."""

    equity: Any
    cash: Any
    traded: Any
    fees: Any
    slippage: Any
    """What spread, slippage, impact and haircuts cost."""
    financing: Any
    """Borrow, funding and interest paid, less interest earned."""


class Detail(NamedTuple):
    """[step, asset]"""

    wanted: Any
    units: Any
    price: Any
    fee: Any
    reasons: Any
    held: Any


@dataclass(frozen=True, eq=False)
class Replay:
    totals: Totals
    account: Account
    memory: Any
    _details: list[Detail]

    @cached_property
    def detail(self) -> Detail:
        """Only if it was asked for. Joining it is a good part of a wide backtest's time, so it waits until needed."""
        if not self._details:
            raise ValueError("This replay was run without detail.")
        joined = Detail(*map(np.concatenate, zip(*self._details, strict=True)))
        self._details.clear()
        return joined


def _bars(strategy: Strategy, rules: Rules, tape: Tape, account: Account, memory: Any, count: int) -> Any:
    def advance(bar: Any, account: Account, memory: Any) -> Any:
        frame, following = tape.at(bar), tape.at(bar + 1).bar
        memory, decision = strategy.decide(memory, rules, frame, account)
        before = account
        account, orders, fills = step(rules, before, frame.bar, decision, following)
        carry, interest = financing(rules, cash_after(before, fills, following), account.units, following)
        lost = (fills.units * (fills.price - following.open)).sum()
        traded = jnp.abs(fills.units * fills.price).sum()
        totals = Totals(account.equity, account.cash, traded, fills.fee.sum(), lost, carry.sum() + interest)
        return account, memory, (totals, Detail(orders.wanted * following.split, *fills, account.units))

    def record(bar: Array, carry: Any) -> Any:
        account, memory, row = advance(bar, *carry[:2])
        write = jax.lax.dynamic_update_index_in_dim
        return account, memory, jax.tree.map(lambda rows, new: write(rows, new, bar, 0), carry[2], row)

    vector = jnp.zeros_like(tape.frames.bar.close[1:], float)
    scalar = jnp.zeros(len(vector))
    rows = Totals(*[scalar] * 6), Detail._make([vector] * 6)._replace(reasons=vector.astype(jnp.int32))
    account, memory, rows = jax.lax.fori_loop(0, count, record, (account, memory, rows))
    return account, memory, *rows


_scan = quick_jit(_bars)
_lean_scan = quick_jit(lambda *given: _bars(*given)[:3], large=True)


def opening(tape: Tape, bar: int, cash: float, units: Any = None) -> Account:
    """An account at the close of `bar`."""
    close = tape.frames.bar.close[bar]
    return Account.of(cash, 0 * close if units is None else units, close)


def recall(leg: Leg, tape: Tape) -> Any:
    """The strategy's memory just before the leg, rebuilt from the bars that precede it."""
    memory = leg.strategy.start(tape.frames.bar.close.shape[1])
    if not jax.tree.leaves(memory) or leg.bars.start == 0:
        return memory
    earlier = Run(max(0, leg.bars.start - CHUNK), leg.bars.start)
    return replay([leg._replace(bars=earlier)], tape, opening(tape, earlier.start, 1e6), memory=memory).memory


def replay(
    legs: Sequence[Leg],
    tape: Tape,
    account: Account,
    *,
    detail: bool = False,
    memory: Any = None,
    lean: bool = False,
) -> Replay:
    """Carry one account through consecutive legs. `memory` starts the first; otherwise each leg recalls its own.

    `lean` runs a program of its own that works out no detail. It pays for its compiling only on wide markets.
    """
    if not 0 <= legs[0].bars.start < legs[-1].bars.stop < len(tape.frames.bar.close):
        raise IndexError("Each decision needs a bar of its own and the one after it.")
    cache_compilations()
    scan = _lean_scan if lean else _scan
    pieces, bars = [], max(leg.bars.bars for leg in legs)
    chunk = _LONG_CHUNK if bars > 8 * _LONG_CHUNK and len(account.units) <= 64 else CHUNK
    for index, leg in enumerate(legs):
        if index or memory is None:
            memory = recall(leg, tape)
        with exact():
            strategy, rules = jax.device_put((leg.strategy, leg.rules))
            account, memory = jax.device_put((account, memory))
            for start in range(leg.bars.start, leg.bars.stop, chunk):
                count = min(chunk, leg.bars.stop - start)
                account, memory, *rows = scan(
                    strategy, rules, tape.rows(start, chunk + 1), account, memory, count
                )
                pieces.append((count, *(rows if detail else rows[:1])))

    def cut(rows: Any, count: int) -> Any:
        return rows._make(np.asarray(column)[:count] for column in rows)

    totals = Totals(*map(np.concatenate, zip(*(cut(piece[1], piece[0]) for piece in pieces), strict=True)))
    details = [cut(piece[2], piece[0]) for piece in pieces if detail]
    return Replay(totals, jax.device_get(account), jax.device_get(memory), details)
