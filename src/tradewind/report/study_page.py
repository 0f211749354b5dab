"""The report of a study or backtest: the verdict first, then the evidence."""

from pathlib import PurePath
from typing import Any

from tradewind.report import formats as f
from tradewind.report import page, study_figures
from tradewind.report.page import Banner, Cell, Code, Notes, Part, Table, Tiles

Summary = dict[str, Any]


def render(summary: Summary, charts: dict[str, Any]) -> str:
    drawn, verdict = study_figures.Drawing(summary, charts), summary["verdict"]
    sections: dict[str, list[Part]] = {
        "Verdict": [
            banner(verdict),
            tiles(summary),
            Notes(verdict["reasons"], "Why"),
            Notes(verdict["next_steps"], "What to try next"),
            Notes(summary["warnings"], "Warnings", warning=True),
            drawn.equity(),
        ],
        "Performance": [
            _strategies(summary),
            drawn.drawdown(),
            drawn.rolling(),
            _months(verdict, charts["months"]),
        ],
        "Checks": _checks(summary),
        "Evidence": [
            *_evidence(summary),
            *(Table(t["columns"], t["data"], k) for k, t in summary["tables"].items()),
        ],
        "Trading": [*drawn.weights(), *drawn.activity(), *drawn.prices()],
        "Explanations": drawn.explanations(),
        "Learning": [*_folds(summary), *drawn.learning(), *_tuning(summary)],
        "Assumptions": [Notes(summary["assumptions"])],
        "Reproduce": _reproduce(summary["reproduce"]),
    }
    files = [PurePath(path).name for path in summary["reproduce"]["data"]]
    subtitle = (f"{files[0]}: " if len(files) == 1 else "") + f.extent(summary)
    return page.render(f"{verdict['strategy']} against {verdict['anchor']}", sections, subtitle)


def banner(verdict: Summary) -> Banner:
    tones: dict[str, Any] = {"edge": "good", "no_edge": "plain", "inconclusive": "unsure"}
    tone = tones["inconclusive" if verdict.get("caveats") else verdict["label"]]
    return Banner(f.verdict(verdict), verdict["headline"], tone)


def tiles(summary: Summary) -> Tiles:
    verdict, checks = summary["verdict"], [c["passed"] for c in summary["checks"] if c["passed"] is not None]
    ours, anchor = (summary["strategies"][verdict[role]] for role in ("strategy", "anchor"))
    bounds = (
        f"{f.gain(verdict['lower'])} to {f.gain(verdict['upper'])}" if verdict["cause"] == "bounds" else ""
    )
    if "ungated_sharpe" in ours and not bounds:
        bounds = f"ungated {f.gain(ours['ungated_sharpe'] - anchor['sharpe'])}"
    shown = [("Sharpe over the anchor", f.gain(verdict["gain"]), bounds)]
    for title, key in (
        ("Sharpe ratio", "sharpe"),
        ("Annual return", "annual_return"),
        ("Worst drawdown", "max_drawdown"),
    ):
        written = f.METRICS[key][1]
        shown.append((title, written(ours[key]), f"anchor {written(anchor[key])}"))
    if "gate" in ours:
        shown.append(("Gate open", f.share(ours["gate"]), f"saved model {f.share(ours['final_gate'])}"))
    if checks:
        shown.append(("Checks passed", f"{sum(checks)} of {len(checks)}", f"by {summary['checked']}"))
    return Tiles(shown)


def _strategies(summary: Summary) -> Table:
    columns = f.METRICS | {"alpha": ("Alpha", f.percent), "beta": ("Beta", f.ratio)}
    rows = [
        [name, *(show(row.get(k)) for k, (_, show) in columns.items())]
        for name, row in f.strategies(summary).items()
    ]
    note = (
        "Return, volatility and alpha are annual. Turnover is value traded over equity, a year. Alpha and beta "
        "are to the anchor or, if that is cash, to the mean of the assets."
    )
    if (index := summary["benchmark"]) and "sharpe" in index:
        note += (
            f" The index pays no costs, and covers {index['bars']:,} bars. Against it, the strategy "
            f"has alpha {f.percent(index['strategy_alpha'])} and beta {f.ratio(index['strategy_beta'])}."
        )
    return Table(["Strategy", *(title for title, _ in columns.values())], rows, note=note)


def _months(verdict: Summary, months: dict[str, Any]) -> Table:
    largest = max(abs(value or 0) for year in months["returns"] for value in year) or 1
    rows = [
        [
            str(year),
            *(Cell(f.percent(value), heat=(value or 0) / largest) for value in values),
            f.percent(total),
        ]
        for year, values, total in zip(months["years"], months["returns"], months["totals"], strict=True)
    ]
    names = "Year Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec Total"
    return Table(names.split(), rows, f"Monthly returns of {verdict['strategy']}")


def _checks(summary: Summary) -> list[Part]:
    tones: dict[Any, Any] = {True: "good", False: "bad", None: "quiet"}
    rows = [
        [
            Cell(c["question"], c["detail"]),
            f.checked(c),
            Cell(f.RESULTS[c["passed"]], tone=tones[c["passed"]]),
        ]
        for c in summary["checks"]
    ]
    note = "Checks show where a result is fragile. They do not change the verdict."
    if summary["checked"] != summary["verdict"]["strategy"]:
        note += " The gate never opened, so these are of the agent without it."
    return [Table([f"Before {summary['checked']} goes live", "Value", "Result"], rows, note=note)]


def _evidence(summary: Summary) -> list[Part]:
    verdict = summary["verdict"]
    figures = {
        "gain": ("Sharpe ratio over the anchor's", "On bars that informed no training or tuning.", f.gain),
        "lower": (
            "Lower bound",
            f"One-sided 95%, by block bootstrap. Trials allowed for: {verdict['trials']['total']:,}.",
            f.gain,
        ),
        "upper": ("Upper bound", "One-sided 95%.", f.gain),
        "p_value": ("p-value", "How often luck alone would do as well, allowing for the trials.", f.chance),
        "probabilistic_sharpe": (
            "Probabilistic Sharpe",
            "Confidence that it earns more than the anchor.",
            f.chance,
        ),
        "deflated_sharpe": (
            "Deflated Sharpe",
            "The same, beyond the best that luck gives in as many trials.",
            f.chance,
        ),
        "years_needed": (
            "Minimum track record",
            "Years until the probabilistic Sharpe would be 95%. Unlike the check, not at equal risk.",
            f.UNITS["years"],
        ),
    }
    found = verdict["candidates"] | verdict["ungated"]
    rows = [
        [Cell(title, note), *(written(each[key]) for each in found.values())]
        for key, (title, note, written) in figures.items()
        if any(each[key] is not None and each["cause"] == "bounds" for each in found.values())
    ]
    if len(verdict["candidates"]) > 1:
        rows.insert(
            0, ["Verdict", *(f.verdict(each) if "label" in each else "not judged" for each in found.values())]
        )
    return [Table(["Statistic", *found], rows), _seeds(summary)]


def _seeds(summary: Summary) -> Table:
    verdict = summary["verdict"]
    anchor = summary["strategies"][verdict["anchor"]]["sharpe"]
    agents = {name: row for name, row in summary["strategies"].items() if "seeds" in row}
    note = f"Each seed alone and ungated. The anchor's is {f.ratio(anchor)}."
    if verdict["overfitting_probability"] is not None:
        note += (
            " The best seed on half of the test is no better than the median on the other half "
            f"{f.share(verdict['overfitting_probability'])} of the time (probability of backtest overfitting)."
        )
    seeds: list[int] = next((row["seeds"] for row in agents.values()), [])
    rows = [[name, *map(f.ratio, row["seed_sharpes"])] for name, row in agents.items()]
    return Table(["Agent", *(f"Seed {seed}" for seed in seeds)], rows, "Sharpe ratio by seed", note)


def _folds(summary: Summary) -> list[Part]:
    columns = {
        "held_out_gain": ("Held-out gain", f.gain),
        "score": ("Score", f.ratio),
        "gate": ("Gate", f.share),
        "sharpe": ("Test Sharpe", f.ratio),
        "ungated_sharpe": ("Ungated", f.ratio),
        "anchor_sharpe": ("Anchor", f.ratio),
    }
    note = "The gate is set before each fold, from blocks of the training window that the policies did not train on."
    return [
        Table(
            ["Fold from", *(title for title, _ in columns.values())],
            [
                [fold["start"], *(written(fold[key]) for key, (_, written) in columns.items())]
                for fold in folds
            ],
            f"Folds of {name}",
            note,
        )
        for name, folds in summary["folds"].items()
    ]


def _tuning(summary: Summary) -> list[Part]:
    note = (
        "The search saw only training bars, so it counts as one trial in the verdict. Overfitting is how often its "
        "best trial on half of the held-out bars is no better than the median on the other half."
    )

    def row(search: dict[str, Any]) -> list[Any]:
        best = search["best"]
        chosen = ", ".join(f"{k} = {f.cell(v)}" for k, v in best.items()) if isinstance(best, dict) else best
        return [
            search["train_end"],
            len(search["trials"]),
            f.share(search["overfitting_probability"]),
            chosen,
        ]

    columns = "Trained to", "Trials", "Overfitting", "Chosen"
    return [
        Table(columns, list(map(row, each)), f"Tuning of {name}", note)
        for name, each in summary["tuning"].items()
    ]


def _reproduce(record: dict[str, Any]) -> list[Part]:
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    notes = [
        f"SHA-256 of the bars as read: {record['data_sha256']}",
        versions,
        "summary.json holds every setting.",
    ]
    if not record["data"] and "DATA" in record["command"]:
        notes.insert(0, "The data came from Python. Save it to a file to use this command.")
    return [Code(record["command"]), Notes(notes)]
