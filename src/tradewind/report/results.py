"""The results of a study or backtest, and their files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from tradewind.files import to_json, write_csv, write_text

FILES = ("summary.json", "equity.csv", "trades.csv", "orders.csv", "report.html")


@dataclass(frozen=True, eq=False)
class Results:
    summary: dict[str, Any]
    equity: pd.DataFrame
    orders: pd.DataFrame
    model: Any = None

    @property
    def trades(self) -> pd.DataFrame:
        return self.orders.loc[self.orders["units"] != 0, ["time", "strategy", "symbol", "units", "price", "fee"]]

    def save(self, folder: Path) -> None:
        write_csv(folder / "equity.csv", self.equity.reset_index())
        write_csv(folder / "trades.csv", self.trades)
        write_text(folder / "summary.json", to_json(self.summary))
