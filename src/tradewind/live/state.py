"""What the runner carries from one bar to the next, and its form in the journal."""

import json
from dataclasses import dataclass, fields, replace
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from tradewind.live.journal import Journal
from tradewind.sim.records import Account

_ARRAYS = ("closes", "account", "shadow", "reasons", "memory")


@dataclass(frozen=True, eq=False)
class State:
    """The account at the close of `bar`."""

    bar: str
    start: str
    """The first bar, at which the anchor began."""
    symbols: tuple[str, ...]
    closes: np.ndarray
    """[2, asset]: the last two closes as they were then, which show whether a vendor has since restated them."""
    account: Account
    shadow: Account
    """The backtest's account, from the same start."""
    reasons: np.ndarray
    """The `Reason` bits of this bar's decision, or those of an order held back if there was none."""
    memory: list[np.ndarray]
    """The leaves of the strategy's memory from just before this bar."""
    model: str
    """The model that the memory belongs to; empty if it must be rebuilt."""
    decided: bool = False
    capital: float | None = None
    purse: float = 0.0
    """Under a cap on capital, the cash that is the model's own."""
    growth: float = 1.0
    """What 1 has become by trading alone. Deposits and withdrawals leave it be."""
    peak: float = 1.0
    day: float = 0.0
    day_start: float = 1.0
    """The growth at the end of the session before `day`."""

    def save(self, journal: Journal) -> None:
        header = {item.name: getattr(self, item.name) for item in fields(self) if item.name not in _ARRAYS}
        arrays = {"closes": self.closes, "reasons": self.reasons}
        arrays |= {f"memory.{index}": leaf for index, leaf in enumerate(self.memory)}
        for name in ("account", "shadow"):
            arrays |= {f"{name}.{field}": value for field, value in getattr(self, name)._asdict().items()}
        packed = safetensors.numpy.save({name: np.array(value, order="C") for name, value in arrays.items()})
        journal.write("REPLACE INTO state VALUES (1, ?, ?)", json.dumps(header), packed)

    @classmethod
    def load(cls, journal: Journal) -> "State | None":
        for text, packed in journal.rows("SELECT header, arrays FROM state"):
            header, arrays = json.loads(text), safetensors.numpy.load(packed)
            for name in ("account", "shadow"):
                header[name] = Account(*(arrays[f"{name}.{field}"] for field in Account._fields))  # type: ignore[arg-type]
            count = sum(name.startswith("memory.") for name in arrays)
            header |= {
                "memory": [arrays[f"memory.{k}"] for k in range(count)],
                "symbols": tuple(header["symbols"]),
            }
            return cls(**header, closes=arrays["closes"], reasons=arrays["reasons"])
        return None

    def for_symbols(self, symbols: tuple[str, ...], closes: np.ndarray) -> "State":
        """The state on another set of symbols, whose `closes` at this bar are given. New ones are not held."""
        if symbols == self.symbols:
            return self
        places = {symbol: place for place, symbol in enumerate(self.symbols)}
        old = np.array([places.get(symbol, -1) for symbol in symbols])

        def moved(values: Any, blank: Any) -> Any:
            return np.where(old >= 0, values[..., old], blank) if np.ndim(values) else values

        blank = Account.of(0.0, np.zeros(len(symbols)), closes[-1])  # type: ignore[arg-type]
        account, shadow = (jax.tree.map(moved, each, blank) for each in (self.account, self.shadow))
        # The backtest cannot go on valuing what the data has dropped, so it takes the last close in cash.
        gone = ~np.isin(self.symbols, symbols)
        shadow = shadow._replace(cash=shadow.cash + (self.shadow.units * self.closes[-1])[gone].sum())
        arrays = {"closes": moved(self.closes, closes), "reasons": moved(self.reasons, np.int32(0))}
        return replace(self, symbols=symbols, account=account, shadow=shadow, model="", **arrays)

    def restated(self, closes: np.ndarray) -> tuple["State", np.ndarray]:
        """The state in the units of today's data, and new units for each old one.

        Most vendors show a split by dividing all earlier prices. A correction changes only one of them.
        """
        ratios = self.closes / closes
        change = np.abs(np.log(ratios[-1]))
        whole = (change > 1e-4) & (np.abs(np.log(ratios[0] / ratios[-1])) < 0.1 * change)
        if not whole.any():
            return self, np.ones(len(whole))
        ratio = np.where(whole, ratios[-1], 1.0)
        account, shadow = (
            each._replace(units=each.units * ratio, entry=each.entry / ratio)
            for each in (self.account, self.shadow)
        )
        return replace(self, account=account, shadow=shadow, closes=self.closes / ratio), ratio
