"""Turn a decision into a batch of orders in the journal, in the order in which they may be sent."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from decimal import Decimal

from tradewind.live.journal import TOO_SMALL, Journal, Order

SELL, COVER, SHORT, BUY = range(4)
"""Stages. Each waits until all orders of those before it have ended, so a position closes before it reverses."""


def round_down(units: float, step: float) -> Decimal:
    """Toward zero, in decimal. The nudge keeps 0.3 - 0.1, which is 0.19999999999999998, from losing a step."""
    size = Decimal(repr(float(step)))
    steps = Decimal(repr(float(units))) / size
    nudge = min(abs(steps) * Decimal("1e-15"), Decimal("0.001"))  # never a whole step, however many there are
    return (int(steps + nudge.copy_sign(steps)) * size).normalize()


def limited(units: float, price: float, max_order: float | None, lot: float) -> float:
    """`units`, cut to the largest order allowed."""
    if max_order is None or abs(units) * price <= max_order:
        return units
    units = math.copysign(max_order / price, units)
    return float(round_down(units, lot)) if lot else units


def _parts(units: float, held: float) -> Iterator[tuple[int, float]]:
    closing = math.copysign(min(abs(units), abs(held)), units) if units * held < 0 else 0.0
    if closing:
        yield (SELL if closing < 0 else COVER), closing
    if units != closing:
        yield (BUY if units > 0 else SHORT), units - closing


def add_orders(
    journal: Journal,
    batch: int,
    wanted: Mapping[str, tuple[float, float, float, float]],
    max_order: float | None,
) -> list[str]:
    """Store (units, held, close, lot) for each symbol, and name those that `max_order` cut."""
    # By bar, not by row, so that a journal restored from a backup gives no old id to a new decision.
    (row,), cut = journal.batches("id = ?", batch), []
    decision = f"{journal.get('uid')} {f'flatten {batch} {row.opens}' if row.flatten else row.bar}"
    for symbol, (units, held, close, lot) in wanted.items():
        allowed = limited(units, close, max_order, lot)
        cut += [symbol] * (allowed != units)
        for stage, part in _parts(allowed or units, held):
            # 32 hexadecimal digits suit Alpaca, Binance, OKX and Kraken alike.
            name = hashlib.sha256(f"{decision} {stage} {symbol}".encode()).hexdigest()[:32]
            order = Order(name, batch, symbol, stage, part, held, close, lot)
            if not allowed:
                order = order._replace(status=TOO_SMALL, note="one lot is over max_order")
            journal.add(order._replace(note="cut to max_order") if allowed and allowed != units else order)
    return cut


def add_flattening(
    journal: Journal, now: float, units: Mapping[str, float], closes: Mapping[str, float]
) -> int:
    """A batch that closes `units`. A person asked for it, so it needs no approval and ignores the limits."""
    batch = journal.add_batch(journal.get("bar", ""), now, math.inf, 0.0, None, flatten=True)
    journal.write("UPDATE batches SET approved_until = expires WHERE id = ?", batch)
    add_orders(journal, batch, {s: (-held, held, closes[s], 0.0) for s, held in units.items() if held}, None)
    return batch
