"""Carry the journal's batches to a broker.

Nothing is remembered outside the journal, so going on after a crash is the same as going on.
"""

from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from tradewind.live.batch import add_flattening
from tradewind.live.brokers.base import TIMEOUT, Broker, Receipt, Refused
from tradewind.live.hours import Clock
from tradewind.live.journal import (
    CANCELLED,
    OPEN,
    PLANNED,
    REJECTED,
    SENDING,
    SKIPPED,
    UNKNOWN,
    UNSETTLED,
    Batch,
    Journal,
    Order,
)
from tradewind.live.sizing import Unsent, same, size

GRACE = 3 * TIMEOUT
"""Seconds after which a request that the broker has not seen is taken never to arrive."""


EXPIRED = "expired before it was sent"


def obstacle(journal: Journal, batch: Batch, now: float) -> str | None:
    """Why nothing more of this batch may ever be sent."""
    if now >= batch.expires:
        return EXPIRED
    return "halted" if not batch.flatten and journal.get("halted") else None


def hold_for_paper(journal: Journal, now: float, autonomous: bool) -> None:
    """The paper account's clerk. An open order waits in the journal for the next bar."""
    with journal.transaction():
        for batch in journal.batches():
            if over := obstacle(journal, batch, now):
                journal.move(batch, PLANNED, SKIPPED, over)
                if now < batch.opens:
                    journal.move(batch, OPEN, CANCELLED, over)
            elif autonomous or now < batch.approved_until:
                journal.open_on_paper(batch.id, now)


class Clerk(NamedTuple):
    journal: Journal
    broker: Broker
    clock: Clock
    timeout: float
    max_move: float
    autonomous: bool

    def work(self) -> bool:
        """Do all that can be done now. Gives whether more will be possible within seconds."""
        journal = self.journal
        busy = any([self._advance(batch) for batch in journal.batches()])  # noqa: C419  every batch gets its turn
        if journal.get("flatten") and not journal.batches():
            closes = journal.get("closes", {})
            units = self.broker.positions(list(closes)).units if closes else {}
            with journal.transaction():
                if journal.get("flatten"):
                    add_flattening(journal, self.clock.now(), units, closes)
                    journal.set("flatten", None)
            return self.work()
        return busy

    def _advance(self, batch: Batch) -> bool:
        journal = self.journal
        while True:
            over = obstacle(journal, batch, self.clock.now())
            for order in journal.orders("batch = ? AND status IN (?, ?)", batch.id, SENDING, OPEN):
                self._follow(order, cancel=over is not None)
            if over:
                journal.move(batch, PLANNED, SKIPPED, over)
            orders = journal.orders("batch = ?", batch.id)
            left = [order for order in orders if order.status in UNSETTLED]
            if not left:
                journal.amend(batch, done=True)
                return False
            flying = any(order.status != PLANNED for order in left)
            due = [order for order in left if order.stage == left[0].stage and order.status == PLANNED]
            if not due or any(order.status == SENDING for order in left):
                return True
            if not self._may_send(batch) or not self.broker.is_open():
                return flying
            if not self._send_stage(batch, orders, due):
                return True

    def _may_send(self, batch: Batch) -> bool:
        (batch,), now = self.journal.batches("id = ?", batch.id), self.clock.now()
        approved = self.autonomous or now < batch.approved_until
        return approved and now >= batch.opens and not obstacle(self.journal, batch, now)

    def _follow(self, order: Order, cancel: bool) -> None:
        """Bring one sent order up to date with the broker."""
        age = self.clock.now() - (order.since or 0)
        if receipt := self.broker.find(order):
            order = self._record(order, receipt)
            if order.status == OPEN and (cancel or age > self.timeout):
                with suppress(Refused):  # too late: the next look shows how it ended
                    self.broker.cancel(order)
        elif age > GRACE:
            position = self.broker.positions([order.symbol]).units.get(order.symbol, 0.0)
            if order.status == SENDING and same(position, order.before or 0.0):
                self.journal.update(order, status=PLANNED, since=None, sent=0.0)
                return
            with self.journal.transaction():
                self.journal.update(order, status=UNKNOWN, note="the broker has no record of it")
                problem = (
                    f"the broker has no record of order {order.id} for {order.symbol}, which may have filled"
                )
                self.journal.halt(self.clock.now(), f"{problem}. Check the account at the broker.")

    def _record(self, order: Order, receipt: Receipt) -> Order:
        changes = receipt._replace(fee=order.fee if receipt.fee is None else receipt.fee)._asdict()
        return order if order._replace(**changes) == order else self.journal.update(order, **changes)

    def _send_stage(self, batch: Batch, orders: list[Order], due: list[Order]) -> bool:
        """Gives whether any order moved on."""
        symbols = [order.symbol for order in due]
        positions = self.broker.positions(symbols)
        terms = {symbol: self.broker.terms(symbol) for symbol in symbols}
        quotes, now = self.broker.quotes(symbols), self.clock.now()
        prices = {
            s: q.price
            for s, q in quotes.items()
            if 0 < q.price < float("inf") and now - q.time <= self.timeout
        }
        if batch.flatten:  # getting out must not depend on a price feed
            prices = {order.symbol: order.close for order in due} | prices

        sizes: dict[Order, Decimal | Unsent] = {}
        if priced := [order for order in due if order.symbol in prices]:
            sizes = size(batch, orders, priced, positions, prices, terms, self.max_move)
        for order in due:
            if order.symbol in prices:
                continue
            if order.since is None:
                self.journal.update(order, since=now)
            elif now - order.since > self.timeout:
                sizes[order] = Unsent(SKIPPED, "stale, zero or missing price")

        for order, units in sizes.items():
            if isinstance(units, Unsent):
                self.journal.update(order, status=units.status, note=units.why)
                continue
            with self.journal.transaction():
                # Checked with the journal locked, so that a halt either comes first or finds this order.
                if not self._may_send(batch) or self.clock.now() - now > self.timeout:
                    break
                intent = {"sent": float(units), "before": positions.units.get(order.symbol, 0.0)}
                order = self.journal.update(
                    order, status=SENDING, since=self.clock.now(), quote=prices[order.symbol], **intent
                )
            self._submit(order, units)
        return bool(sizes)

    def _submit(self, order: Order, units: Decimal) -> None:
        """Any error but a refusal leaves the order as `sending`, for `_follow` to look up."""
        try:
            self._record(order, self.broker.submit(order, units))
        except Refused as refusal:
            # A second try can be refused because the first went through after all.
            if receipt := self.broker.find(order):
                self._record(order, receipt)
            else:
                self.journal.update(order, status=REJECTED, note=str(refusal))
