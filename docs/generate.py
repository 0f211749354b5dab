"""A MkDocs hook that writes the reference pages from the declarations in the source."""

import dataclasses
import html

from mkdocs.structure.files import File

import tradewind
from tradewind.agents import registry
from tradewind.settings import execution, fetch, hedging, live, study, template


def table(rows):
    cells = [
        f"| `{name}` | {f'`{default}`' if default else ''} | {html.escape(text)} |"
        for name, default, text in rows
    ]
    return ["| Name | Default | Meaning |", "| --- | --- | --- |", *cells, ""]


def fields(declared):
    return table(
        (name, "" if field.is_required() else template.default_text(field), field.description or "")
        for name, field in declared.items()
    )


def settings_page():
    lines = [
        "# Settings",
        "",
        "A setting has one name everywhere: `fee_bps` in Python and in a TOML config, and `--fee-bps` as a flag.",
        "Flags and keywords override the config. `tradewind init` writes a config with every setting of a study.",
        "",
    ]
    for title, declared in template.sections():
        lines += [f"## {title}", "", *fields(declared)]
    others = {
        "orders": live.OrdersSettings,
        "trade": live.TradeSettings,
        "fetch": fetch.FetchSettings,
        "execute": execution.ExecutionSettings,
        "hedge": hedging.HedgeSettings,
    }
    shared = study.MarketSettings.model_fields
    for command, kind in others.items():
        own = {
            k: v
            for k, v in kind.model_fields.items()
            if k not in shared or v.description != shared[k].description
        }
        lines += [f"## `{command}`", "", *fields(own)]
    lines += [
        "## Agents' parameters",
        "",
        "Set these with `--param name=value`, or in a config's `[param]` table.",
        "",
    ]
    for name in registry.BUILT_IN:
        agent = registry.make(name)
        rows = [
            (f.name, str(getattr(agent, f.name)), f.metadata["description"])
            for f in dataclasses.fields(agent)
        ]
        lines += [f"### `{name}`", "", *table(rows)]
    return "\n".join(lines)


def api_page():
    lines = [
        "# Python API",
        "",
        "Each name is an attribute of `tradewind`. Settings are passed as keywords.",
        "",
    ]
    return "\n".join(lines + [f"::: tradewind.{home}.{name}\n" for name, home in tradewind._HOMES.items()])


def on_files(files, config):
    for name, page in {"settings.md": settings_page, "api.md": api_page}.items():
        files.append(File.generated(config, name, content=page()))
    return files
