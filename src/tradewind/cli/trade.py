"""The `trade` commands."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from tradewind.cli.options import MODEL, Config, Data, Flags, Json, Overwrite, given
from tradewind.cli.orders import say, table
from tradewind.files import refuse_existing, to_json
from tradewind.settings.live import TradeSettings

app = App(name="trade", help="Trade on paper or through a broker.")

Account = Annotated[Path | None, Parameter(help="The account's folder; one in your data folder if unset.")]
Page = Annotated[Path | None, Parameter(help="Also write an HTML page to this file.")]
Settings = Annotated[TradeSettings | None, Flags]


@app.command(sort_key=0)
def run(
    data: Annotated[
        list[Path] | None, Parameter(help="Bars that you keep up to date; or use --source.")
    ] = None,
    /,
    *,
    model: Annotated[Path | None, Parameter(help=f"{MODEL} The account keeps a copy.")] = None,
    account: Account = None,
    continuous: Annotated[
        bool, Parameter(negative=(), help="Keep running, on the exchange's calendar.")
    ] = False,
    config: Config = None,
    json: Json = False,
    settings: Settings = None,
) -> int:
    """Book new bars, decide and send orders, once or continuously. Exits with 1 if it needs you."""
    from tradewind.errors import UserError
    from tradewind.live.api import trade

    if json and continuous:
        raise UserError("--json prints one document, and --continuous never ends. Use `trade status --json`.")
    shown: dict[str, Any] = {}

    def watch(found: dict[str, Any]) -> None:
        if found != shown:
            shown.update(found)
            say(*_lines(found), *_troubles(found), "")

    options = {"model": model, "account": account, "config": config, "continuous": continuous, "watch": watch}
    found = trade(data or None, **options, **given(settings))  # type: ignore[arg-type]
    print(to_json(found)) if json else say(*_lines(found))
    say(*(troubles := _troubles(found)), error=True)  # cron mails what is printed, and ignores the status
    return int(bool(troubles))


@app.command(sort_key=1)
def status(*, account: Account = None, json: Json = False) -> None:
    """Show the account, its latest batch of orders and recent events."""
    from tradewind.live import controls

    _show(controls.status(account), json)


@app.command(sort_key=2)
def approve(
    batch: Annotated[int, Parameter(help="The batch's number, from `status`.")],
    /,
    *,
    account: Account = None,
    json: Json = False,
) -> None:
    """Let the runner send a batch of orders."""
    from tradewind.live import controls

    found = controls.approve(batch, account)
    _show(found, json)
    if not json and found["broker"] != "paper":
        say("`tradewind trade run` sends them, while the market is open.")


@app.command(sort_key=3)
def halt(*, account: Account = None, json: Json = False) -> None:
    """Throw the kill switch, and cancel the runner's open orders. Positions stay."""
    from tradewind.live import controls

    _show(controls.halt(account), json)


@app.command(sort_key=4)
def flatten(
    *,
    account: Account = None,
    real_money: Annotated[
        bool, Parameter(negative=(), help="Needed if the account trades real money.")
    ] = False,
    json: Json = False,
) -> int:
    """Halt, and close every position in the model's universe. Exits with 1 if any is still open."""
    from tradewind.live import controls

    found = controls.flatten(account, real_money=real_money)
    _show(found, json)
    return int(found["flattening"] or _left_open(found))


@app.command(sort_key=5)
def resume(*, account: Account = None, json: Json = False) -> None:
    """Reset the kill switch."""
    from tradewind.live import controls

    _show(controls.resume(account), json)


@app.command(sort_key=6)
def rollback(*, account: Account = None, json: Json = False) -> None:
    """Go back to the model that traded before the current one."""
    from tradewind.live import controls

    _show(controls.rollback(account), json)


@app.command(sort_key=7)
def report(
    *, account: Account = None, out: Page = None, overwrite: Overwrite = False, json: Json = False
) -> None:
    """Show live results beside the backtest's, with realised slippage."""
    from tradewind.live.results import report

    _results(report(account), out, overwrite, json)


@app.command(sort_key=8)
def replay(
    data: Data,
    /,
    *,
    model: Annotated[Path, Parameter(help=MODEL)],
    start: Annotated[
        str | None, Parameter(help="The first decision; the bar after training if unset.")
    ] = None,
    end: Annotated[str | None, Parameter(help="The last date to use.")] = None,
    restart: Annotated[bool, Parameter(help="A new runner for each bar. One for all is quicker.")] = True,
    out: Page = None,
    config: Config = None,
    overwrite: Overwrite = False,
    json: Json = False,
    settings: Settings = None,
) -> None:
    """Rehearse on old bars with a throwaway paper account."""
    from tradewind.live.api import replay

    if out:
        refuse_existing(out, overwrite)
    _results(
        replay(data, model=model, start=start, end=end, restart=restart, config=config, **given(settings)),
        out,
        overwrite,
        json,
    )


def _show(found: dict[str, Any], json: bool) -> None:
    print(to_json(found)) if json else say(*_lines(found), *_troubles(found))


def _command(found: dict[str, Any], words: str) -> str:
    """Whole, so that a copy of it cannot reach another account."""
    return f"`tradewind trade {words} --account {shlex.quote(found['account'])}`"


def _left_open(found: dict[str, Any]) -> bool:
    batch = found["batch"]
    return bool(batch and batch["flatten"] and any(order["status"] != "filled" for order in batch["orders"]))


def _status(order: dict[str, Any]) -> str:
    return "part filled" if order["status"] == "cancelled" and order["filled"] else order["status"]


def _lines(found: dict[str, Any]) -> list[str]:
    money = "REAL MONEY" if found["real_money"] else "no real money"
    lines = [f"Account {found['account']}: {found['broker']}, {money}, model {found['model']}"]
    if found["bar"]:
        count = len(found["positions"])
        lines.append(
            f"At the close of {found['bar']}: worth {found['equity']:,.2f}, "
            f"with {found['cash']:z,.2f} in cash and {count} position{'s' * (count != 1)}."
        )
    if batch := found["batch"]:
        window = f", for {batch['opens']} to {batch['expires']}" if batch["expires"] else ", to flatten"
        lines.append(f"Batch {batch['id']}, decided at {batch['bar']}{window}:")
        orders = [order | {"status": _status(order)} for order in batch["orders"]]
        lines += table(orders, ("symbol", "units", "value", "status", "filled", "note"))
    lines += [
        f"{event['time']}  {event['text']}" for event in found["events"] if event["text"] != found["waiting"]
    ]
    if batch and batch["needs_approval"]:
        lines.append(f"To send these orders, run {_command(found, 'approve ' + str(batch['id']))}.")
    elif found["broker"] == "paper" and batch and any(order["status"] == "open" for order in batch["orders"]):
        lines.append(
            f"The orders fill at the open of {batch['opens']}. Run again once the data has that whole bar."
        )
    elif found["bar"] and not (
        found["halted"] or found["waiting"] or (batch and batch["bar"] == found["bar"])
    ):
        lines.append(f"No new orders at the close of {found['bar']}.")
    if found["flattening"]:
        lines.append(
            "Positions are not closed yet. The runner closes them once the market is open: keep it running."
        )
    elif _left_open(found):
        lines.append("Some positions were not closed in full. Flatten again, or close them at the broker.")
    return lines


def _troubles(found: dict[str, Any]) -> list[str]:
    """What needs a person."""
    lines = [
        f"Not filled: {order['symbol']} {order['units']:+,.9g} of batch {order['batch']} was {_status(order)}"
        + (f": {order['note']}" if order["note"] else ".")
        for order in found.get("failed", ())
    ]
    if found["halted"]:
        lines.append(f"HALTED: {found['halted']} To go on, run {_command(found, 'resume')}.")
    return lines + [f"No decision. {found['waiting']}"] * bool(found["waiting"])


def _results(results: Any, out: Path | None, overwrite: bool, json: bool) -> None:
    from tradewind.report.terminal import print_table

    if out:
        results.save(out, overwrite)
    summary, costs = results.summary, results.summary["costs"]
    if json:
        print(to_json(summary))
        return
    if summary["bars"]:
        print_table(*results.comparison())
    say(
        f"Bars: {summary['bars']:,}. Fills: {costs['fills']:,}. Realised slippage from the open "
        f"{costs['slippage_bps']:z.1f} bp, fees {costs['fee_bps']:z.1f} bp.",
        *[f"Halted: {summary['halted']}"] * bool(summary["halted"]),
        *[f"Wrote {out}"] * bool(out),
    )
