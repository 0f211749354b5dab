"""What the runner asks of a broker. Symbols are spelled as in the user's data, and units are signed."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple, Protocol
from urllib.parse import quote

from tradewind.errors import UserError
from tradewind.live.journal import Order

TIMEOUT = 10.0
"""Seconds for one request."""


class BrokerError(UserError):
    """No usable answer. If the request was an order, it may or may not have been taken."""


class Refused(BrokerError):
    """The broker understood the request, and said no."""


class Positions(NamedTuple):
    cash: float
    buying_power: float
    units: dict[str, float]
    free: dict[str, float]
    """How much of each position no open order has claimed; never negative."""


class Quote(NamedTuple):
    price: float
    time: float


class Terms(NamedTuple):
    tradable: bool = False
    step: float = 1.0
    short_step: float | None = None
    """None if it cannot be sold short."""
    min_units: float = 0.0
    min_value: float = 0.0
    min_close: float = 0.0
    """The least value of an order, and of one that closes a whole position."""


class Receipt(NamedTuple):
    """An order as the broker has it. It may have filled in part, whatever its status."""

    broker_id: str
    status: str
    filled: float
    price: float
    fee: float | None = None


class Broker(Protocol):
    can_short: bool

    def identity(self) -> str:
        """Names the account, and holds no key."""

    def is_open(self) -> bool: ...

    def positions(self, symbols: Sequence[str]) -> Positions: ...

    def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        """A symbol with no price is left out."""

    def terms(self, symbol: str) -> Terms: ...

    def submit(self, order: Order, units: Decimal) -> Receipt:
        """Send one market order under the id `order.id`, exactly once."""

    def find(self, order: Order) -> Receipt | None:
        """None only if the broker says that it has no such order."""

    def cancel(self, order: Order) -> None:
        """Ask for it to be cancelled. Only `find` tells what became of it."""


def scrub(text: str, secrets: Iterable[str]) -> str:
    """A broker's message, made fit for a journal: some echo the request, keys and all."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[key]").replace(quote(secret, safe=""), "[key]")
    return " ".join(text.split())[:300]
