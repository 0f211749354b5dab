"""An account's journal: one SQLite file that says what was decided, sent and filled."""

import json
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from tradewind.errors import UserError
from tradewind.files import user_dir

FORMAT = 1
FILE = "journal.sqlite"
_APPLICATION = int.from_bytes(b"TWND")

# Times are seconds since 1970 in UTC, except that a bar goes by its stamp in the data.
_SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE state (id INTEGER PRIMARY KEY CHECK (id = 1), header TEXT NOT NULL, arrays BLOB NOT NULL);
CREATE TABLE batches (
    id INTEGER PRIMARY KEY, bar TEXT NOT NULL, flatten INTEGER NOT NULL, opens REAL NOT NULL,
    expires REAL NOT NULL, cash REAL NOT NULL, max_order REAL, approved_until REAL NOT NULL DEFAULT 0,
    done INTEGER NOT NULL DEFAULT 0);
CREATE UNIQUE INDEX one_decision_a_bar ON batches (bar) WHERE NOT flatten;
CREATE INDEX batches_in_hand ON batches (done);
CREATE TABLE orders (
    id TEXT PRIMARY KEY, batch INTEGER NOT NULL REFERENCES batches, symbol TEXT NOT NULL, stage INTEGER NOT NULL,
    units REAL NOT NULL, held REAL NOT NULL, close REAL NOT NULL, lot REAL NOT NULL, status TEXT NOT NULL,
    note TEXT NOT NULL, since REAL, sent REAL NOT NULL, before REAL, quote REAL, broker_id TEXT,
    filled REAL NOT NULL, price REAL NOT NULL, fee REAL NOT NULL, booked TEXT, open REAL);
CREATE INDEX orders_of_batch ON orders (batch);
CREATE INDEX orders_to_book ON orders (booked);
CREATE TABLE bars (bar TEXT PRIMARY KEY, equity REAL NOT NULL, growth REAL NOT NULL, backtest REAL NOT NULL);
CREATE TABLE events (id INTEGER PRIMARY KEY, time REAL NOT NULL, text TEXT NOT NULL)
"""

PLANNED, SENDING, OPEN = "planned", "sending", "open"
"""`sending` is written before the request leaves: the broker may or may not have such an order."""
FILLED, CANCELLED, REJECTED, SKIPPED, TOO_SMALL, UNKNOWN = (
    *("filled", "cancelled", "rejected"),
    *("skipped", "too small", "unknown"),
)
UNSETTLED = (PLANNED, SENDING, OPEN)


class Batch(NamedTuple):
    """The orders of one decision, or of one request to flatten."""

    id: int
    bar: str
    flatten: bool
    opens: float
    expires: float
    """When the next bar ends, and the decision is out of date."""
    cash: float
    """What buys may spend before any sale."""
    max_order: float | None
    approved_until: float
    done: bool


class Order(NamedTuple):
    id: str
    """The client order id."""
    batch: int
    symbol: str
    stage: int
    units: float
    """Signed, as decided."""
    held: float
    close: float
    """The position and the price that the decision saw."""
    lot: float = 0.0
    status: str = PLANNED
    note: str = ""
    since: float | None = None
    """When it was sent or, while planned, began to wait for a price."""
    sent: float = 0.0
    """Signed units, after the broker's rules, cash and any split."""
    before: float | None = None
    quote: float | None = None
    """The position and the price just before sending."""
    broker_id: str | None = None
    filled: float = 0.0
    price: float = 0.0
    fee: float = 0.0
    booked: str | None = None
    """The bar at which it entered the account."""
    open: float | None = None
    """That bar's open, at which a backtest fills."""


def folder_of(account: str | Path | None) -> Path:
    return user_dir("data") / "account" if account is None else Path(account).expanduser()


class Journal:
    """Each write is on disk when it returns. Several processes may use one journal."""

    def __init__(self, account: str | Path | None, create: bool = False) -> None:
        self.folder = folder_of(account)
        path = self.folder / FILE
        if not path.exists() and not create:
            raise UserError(f"There is no account in {self.folder}. Start one with `tradewind trade run`.")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._db = sqlite3.connect(path, timeout=30, isolation_level=None)
            self._prepare(path)
        except sqlite3.DatabaseError as error:
            raise UserError(f"Cannot open the journal {path}: {error}.") from None

    def _prepare(self, path: Path) -> None:
        self._db.execute("PRAGMA synchronous = FULL")
        if not self.rows("SELECT 1 FROM sqlite_master"):
            self._db.execute("PRAGMA journal_mode = WAL")
            with self.transaction():
                for statement in _SCHEMA.split(";"):
                    self._db.execute(statement)
                self._db.execute(f"PRAGMA application_id = {_APPLICATION}")
                self._db.execute(f"PRAGMA user_version = {FORMAT}")
                self.set("uid", uuid.uuid4().hex)
        ((application, version),) = self.rows("SELECT * FROM pragma_application_id, pragma_user_version")
        if application != _APPLICATION:
            raise UserError(f"{path} is not a Tradewind journal.")
        if version > FORMAT:
            raise UserError(
                f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade Tradewind."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block's writes, or none. An inner block is part of the outer one."""
        if self._db.in_transaction:
            yield
            return
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def rows(self, query: str, *values: Any) -> list[Any]:
        return self._db.execute(query, values).fetchall()

    def write(self, statement: str, *values: Any) -> int:
        return self._db.execute(statement, values).lastrowid or 0

    def get(self, name: str, default: Any = None) -> Any:
        found = self.rows("SELECT value FROM facts WHERE name = ?", name)
        return json.loads(found[0][0]) if found else default

    def set(self, name: str, value: Any) -> None:
        self.write("REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def log(self, time: float, text: str) -> None:
        """Record an event, unless it only repeats the last."""
        if self.rows("SELECT text FROM events ORDER BY id DESC LIMIT 1") != [(text,)]:
            self.write("INSERT INTO events (time, text) VALUES (?, ?)", time, text)

    def halt(self, time: float, reason: str) -> None:
        """Throw the kill switch. Only a person resets it."""
        with self.transaction():
            self.set("halted", self.get("halted") or reason)
            self.log(time, f"Halted: {reason}")

    def add_batch(
        self,
        bar: str,
        opens: float,
        expires: float,
        cash: float,
        max_order: float | None,
        flatten: bool = False,
    ) -> int:
        statement = (
            "INSERT INTO batches (bar, flatten, opens, expires, cash, max_order) VALUES (?, ?, ?, ?, ?, ?)"
        )
        return self.write(statement, bar, flatten, opens, expires, cash, max_order)

    def batches(self, where: str = "done = 0", *values: Any) -> list[Batch]:
        return [Batch(*row) for row in self.rows(f"SELECT * FROM batches WHERE {where} ORDER BY id", *values)]

    def amend(self, batch: Batch, **changes: Any) -> None:
        columns = ", ".join(f"{name} = ?" for name in changes)
        self.write(f"UPDATE batches SET {columns} WHERE id = ?", *changes.values(), batch.id)

    def add(self, order: Order) -> None:
        self.write(f"INSERT INTO orders VALUES ({', '.join('?' * len(order))})", *order)

    def orders(self, where: str = "1", *values: Any) -> list[Order]:
        query = f"SELECT * FROM orders WHERE {where} ORDER BY batch, stage, symbol"
        return [Order(*row) for row in self.rows(query, *values)]

    def update(self, order: Order, **changes: Any) -> Order:
        columns = ", ".join(f"{name} = ?" for name in changes)
        self.write(f"UPDATE orders SET {columns} WHERE id = ?", *changes.values(), order.id)
        return order._replace(**changes)

    def move(self, batch: Batch, old: str, new: str, note: str) -> None:
        """Change the status of all of a batch's orders that have the status `old`."""
        self.write(
            "UPDATE orders SET status = ?, note = ? WHERE batch = ? AND status = ?", new, note, batch.id, old
        )

    def open_on_paper(self, batch: int, now: float) -> None:
        statement = "UPDATE orders SET status = ?, sent = units, since = ? WHERE batch = ? AND status = ?"
        self.write(statement, OPEN, now, batch, PLANNED)
