"""The functions behind `trade run` and `trade replay`."""

import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tradewind.data.load import Data, load
from tradewind.errors import UserError
from tradewind.live import custody, retraining, shelf
from tradewind.live.controls import Account, describe, first_in_hand, outcome, persist
from tradewind.live.feed import Feed
from tradewind.live.hours import Clock, Hours
from tradewind.live.journal import FILE, Journal, folder_of
from tradewind.live.results import LiveResults, report
from tradewind.live.runner import Runner
from tradewind.settings.live import SafetySettings, TradeSettings
from tradewind.splits import Span
from tradewind.strategy import deploy
from tradewind.strategy.model import Model

_NEVER_KEPT = {"real_money", "autonomous", "feature_function", "join", *TradeSettings.not_inherited}
"""Consent is given anew on each run, and a journal never makes Tradewind open a path or run code."""
_IDLE = 5.0
"""Seconds within which a continuous runner sees an approval or a halt."""


@contextmanager
def running(
    data: Feed, model: Model | str | Path | None, account: Account, given: dict[str, Any], clock: Clock
) -> Iterator[Runner]:
    """A runner that holds the account. Settings of earlier runs stand, so a forgotten flag lifts no limit."""
    if model is None and not (folder_of(account) / FILE).exists():
        raise UserError("A new account needs a model. Pass --model.")
    opened = None if model is None else deploy.open_model(model)
    with Journal(account, create=True) as journal:
        kept = journal.get("settings", {})
        if not journal.get("bar"):  # a first run that failed leaves only its limits behind
            kept = {name: value for name, value in kept.items() if name in SafetySettings.model_fields}
        given = kept | given
        settings = deploy.settings_for(
            opened or Model.load(shelf.path(journal, shelf.current(journal))), TradeSettings, **given
        )
        if settings.retrain != "never":
            Span.parse(settings.retrain)
        with custody.hold(journal, settings, clock) as broker:
            if broker and settings.shorts and not broker.can_short:
                raise UserError(
                    f"This model sells short, which {settings.broker}'s spot markets do not allow."
                )
            name = None if model is None else shelf.store(journal, model)
            with journal.transaction():
                names = given.keys() - _NEVER_KEPT - deploy.needs(settings).keys()
                journal.set("settings", settings.model_dump(mode="json", include=names))
                journal.set("autonomous", settings.needs_no_approval)
                # The same file as last time must not undo retraining or a rollback.
                if name and name != journal.get("given_model"):
                    journal.set("given_model", name)
                    shelf.promote(journal, name, clock.now(), "you passed it.")
            yield Runner(journal, data, given, broker, clock)


def _given(config: str | Path | None, settings: dict[str, Any]) -> dict[str, Any]:
    given = TradeSettings.resolve(config, **settings).given()
    if given.get("real_money") and not settings.get("real_money"):
        raise UserError("A config file cannot switch on real money. Pass --real-money.")
    return given


def _check_cash(runner: Runner, typed: Collection[str]) -> None:
    """Refuse a sum that would have no effect. One from a config is a study's, and says nothing of this account."""
    if runner.broker and "cash" in typed:
        raise UserError("A broker's account has its own cash. To trade only part of it, pass --capital.")
    if runner.broker is None and {"cash", "capital"} & set(typed):
        for (began,) in runner.journal.rows("SELECT equity FROM bars ORDER BY rowid LIMIT 1"):
            if began != runner.settings.paper_cash:
                raise UserError(
                    f"This paper account began with {began:,.0f}. For another sum, name a new --account."
                )


def trade(
    data: Feed = None,
    *,
    model: Model | str | Path | None = None,
    account: Account = None,
    config: str | Path | None = None,
    continuous: bool = False,
    watch: Callable[[dict[str, Any]], None] = lambda status: None,
    clock: Clock | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Recover, book new bars, decide, and send what may be sent. Gives the account's status.

    Its `failed` lists the orders that a broker left unfilled, in the batches that this call brought to an end.
    `data` is read again for each bar, and may be a function. With `continuous` this never returns, and
    `watch` is given the status after each turn.

    >>> tradewind.trade("prices.csv", model="model.tw", account="paper")  # doctest: +SKIP
    """
    clock = clock or Clock()
    with running(data, model, account, _given(config, settings), clock) as runner:
        journal = runner.journal
        _check_cash(runner, [name for name, value in settings.items() if value is not None])
        since = first_in_hand(journal)
        _once(runner)
        while continuous:
            watch(describe(journal, clock.now()))
            clock.sleep(min(ahead, _IDLE) if (ahead := runner.due - clock.now()) > 0 else _IDLE)
            try:
                _once(runner)
            except (UserError, OSError) as error:  # an outage, or a file caught half written
                journal.log(clock.now(), str(error))
                runner.due = max(runner.due, clock.now() + runner.retry)
        return outcome(journal, clock.now(), since)


def _once(runner: Runner) -> None:
    journal, clock = runner.journal, runner.clock
    persist(runner.turn, journal, clock, runner.settings.order_timeout)
    market, model = runner.market, runner.decider.model
    idle = not journal.get("halted") and not journal.get("waiting") and shelf.current(journal) == runner.name
    if market is not None and idle and retraining.is_due(journal, model, market, runner.settings):
        retraining.retrain(journal, model, market, runner.settings, clock.now())


def replay(
    data: Data,
    *,
    model: Model | str | Path,
    start: str | None = None,
    end: str | None = None,
    restart: bool = True,
    config: str | Path | None = None,
    **settings: Any,
) -> LiveResults:
    """Feed old bars one by one to a throwaway paper account.

    It starts after the model's training unless `start` says otherwise. With `restart` each bar gets a new
    runner, as under cron. Without, one runner takes them all, which is much quicker.
    """
    given, opened = _given(config, settings), deploy.open_model(model)
    chosen = deploy.settings_for(opened, TradeSettings, **given)
    if chosen.broker != "paper":
        raise UserError("A replay uses the built-in paper account, never a broker.")
    market = load(data, chosen)
    first = market.locate(start, "start") if start else opened.bars_seen(market.times)
    bars = range(max(first, 1), market.locate(end, "end") if end else len(market))
    if len(bars) < 2:
        raise UserError("A replay needs at least two bars. Give later bars than the model saw, or a --start.")
    hours = Hours.of(market, chosen.calendar)
    bar = bars[0]
    clock = Clock(lambda: hours.after(market.times[bar]).complete)

    def feed() -> Data:
        return market.take(slice(bar + 1))

    with tempfile.TemporaryDirectory() as account:
        for stint in [[each] for each in bars] if restart else [list(bars)]:
            with running(feed, model if stint[0] == bars[0] else None, account, given, clock) as runner:
                for bar in stint:  # noqa: B007  the clock and the feed read it
                    runner.due = 0.0
                    _once(runner)
        return report(account)
