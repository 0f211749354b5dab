"""The record of one strategy's backtest."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from tradewind.sim.records import Reason
from tradewind.sim.tape import Tape
from tradewind.splits import Run
from tradewind.strategy.gate import simple_returns
from tradewind.strategy.inputs import Inputs
from tradewind.strategy.replay import Detail, Leg, Totals, opening, replay


class Entry(NamedTuple):
    """A strategy, ready to run: consecutive legs on a tape."""

    legs: tuple[Leg, ...]
    tape: Tape

    @property
    def bars(self) -> Run:
        """From the first decision to the last valuation."""
        return Run(self.legs[0].bars.start, self.legs[-1].bars.stop + 1)


@dataclass(frozen=True, eq=False)
class Record:
    """Row k of `totals` and `detail` belongs to `times[k + 1]`: the bar on which decision k is filled."""

    entry: Entry
    times: pd.DatetimeIndex
    symbols: tuple[str, ...]
    equity: np.ndarray
    """At each of `times`, starting with the opening cash."""
    totals: Totals
    detail: Detail | None

    @classmethod
    def of(cls, entry: Entry, inputs: Inputs, detail: bool = False) -> "Record":
        cash, market = inputs.settings.cash, inputs.market
        result = replay(entry.legs, entry.tape, opening(entry.tape, entry.bars.start, cash), detail=detail)
        equity = np.append(cash, result.totals.equity)
        return cls(
            entry, market.times[slice(*entry.bars)], market.symbols, equity, result.totals, result.detail
        )

    @cached_property
    def returns(self) -> np.ndarray:
        return simple_returns(self.equity)

    @property
    def excess_returns(self) -> np.ndarray:
        """Over the rate on cash."""
        rate = self.entry.tape.frames.bar.interest
        return self.returns if rate is None else self.returns - rate[self._filled]

    @property
    def _filled(self) -> slice:
        return slice(self.entry.bars.start + 1, self.entry.bars.stop)

    @property
    def _detail(self) -> Detail:
        if self.detail is None:
            raise ValueError("This record was run without detail.")
        return self.detail

    def weights(self) -> np.ndarray:
        """[step, asset], at the close."""
        values = self._detail.held * self.entry.tape.frames.bar.close[self._filled]
        return values / np.where(self.totals.equity > 0, self.totals.equity, np.inf)[:, None]

    def profit(self) -> np.ndarray:
        """[asset]: gains and dividends less trading costs, before financing."""
        detail, bar = self._detail, self.entry.tape.frames.bar
        dividends = (detail.held - detail.units) * bar.dividend[self._filled]
        flows = (dividends - detail.units * detail.price - detail.fee).sum(axis=0)
        return flows + detail.held[-1] * bar.close[self.entry.bars.stop - 1]

    def orders(self, filled_only: bool = False) -> pd.DataFrame:
        """Every order: the units wanted, the units filled, and why they differ."""
        detail = self._detail
        shown = detail.units != 0
        if not filled_only:
            shown |= (detail.wanted != 0) & (detail.reasons != 0)
        step, asset = np.nonzero(shown)
        codes, distinct = pd.factorize(detail.reasons[shown])
        return pd.DataFrame(
            {
                "time": self.times[1:][step],
                "symbol": pd.Categorical.from_codes(asset, self.symbols),
                **{name: getattr(detail, name)[shown] for name in ("wanted", "units", "price", "fee")},
                "reason": pd.Categorical.from_codes(codes, [str(Reason(int(bits))) for bits in distinct]),
            },
            copy=False,
        )
