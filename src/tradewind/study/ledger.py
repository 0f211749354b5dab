"""The trial ledger: every strategy that was tested, so that the verdict can allow for the search."""

import contextlib
import hashlib
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tradewind.errors import UserError
from tradewind.evaluate.contest import Contest
from tradewind.files import user_dir

FORMAT = 1
_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS universes (symbols TEXT UNIQUE, id INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS trials (
    key TEXT PRIMARY KEY, name TEXT, universe INTEGER, first_day TEXT, last_day TEXT,
    recorded TEXT DEFAULT CURRENT_TIMESTAMP
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction. SQLite's locks make runs that finish together take turns."""
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as connection, connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise UserError(
                    f"The trial ledger {path} was written by a newer Tradewind. Upgrade to use it."
                )
            if not version:
                connection.executescript(_TABLES)
            yield connection
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"Cannot use the trial ledger {path}: {error}. Restore it, or move it away and declare what it "
            "held with --prior-trials."
        ) from None


def location() -> Path:
    """The ledger's file, once it is known to be usable."""
    with _opened(path := user_dir("data") / "trials.sqlite"):
        return path


@dataclass(frozen=True)
class Attempt:
    """The trials of one study or backtest."""

    path: Path
    names: dict[str, str]
    """By key."""
    symbols: tuple[str, ...]
    first_day: str
    last_day: str

    @classmethod
    def of(cls, contest: Contest) -> "Attempt":
        """A trial is known by its equity, gated and ungated, and the anchor's.

        So a rerun counts once, while anything that changes a trade (a seed, a cost, a date, the body of a
        user's function) makes a new trial.
        """
        names, records = {}, contest.records
        for name in contest.candidates:
            if name != contest.anchor:
                shown = [
                    records[each] for each in (name, f"{name}_ungated", contest.anchor) if each in records
                ]
                names[hashlib.sha256(b"".join(each.equity.tobytes() for each in shown)).hexdigest()] = name
        anchor = records[contest.anchor]
        symbols = tuple(sorted({symbol.upper() for symbol in anchor.symbols}))
        # The first time only opens the account, so tests that follow one another share no day.
        return cls(location(), names, symbols, *(anchor.times[bar].date().isoformat() for bar in (1, -1)))

    def record(self) -> None:
        symbols = json.dumps(self.symbols)
        with _opened(self.path) as ledger:
            ledger.execute("INSERT OR IGNORE INTO universes (symbols) VALUES (?)", [symbols])
            ledger.executemany(
                "INSERT OR IGNORE INTO trials (key, name, first_day, last_day, universe) "
                "SELECT ?, ?, ?, ?, id FROM universes WHERE symbols = ?",
                [(key, name, self.first_day, self.last_day, symbols) for key, name in self.names.items()],
            )

    def others(self) -> int:
        """How many other trials so far share a symbol and a test day with these."""
        with _opened(self.path) as ledger:
            rows = ledger.execute(
                "SELECT symbols, json_group_array(key) FROM trials JOIN universes ON universe = id "
                "WHERE first_day <= ? AND last_day >= ? GROUP BY id",
                [self.last_day, self.first_day],
            ).fetchall()
        ours = set(self.symbols)
        overlapping = (json.loads(keys) for symbols, keys in rows if not ours.isdisjoint(json.loads(symbols)))
        return sum(key not in self.names for keys in overlapping for key in keys)
