"""A commented study config, written from the settings' own declarations."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import tomli_w
from pydantic.fields import FieldInfo

from tradewind.files import refuse_existing, write_text
from tradewind.settings.base import HEADINGS, Settings
from tradewind.settings.study import TuneSettings


def sections(kind: type[Settings] = TuneSettings) -> Iterator[tuple[str, dict[str, FieldInfo]]]:
    """Every setting, under its heading."""
    for title in HEADINGS:
        if fields := {
            name: field for name, field in kind.model_fields.items() if kind.heading(name) == title
        }:
            yield title, fields


def init(path: str | Path = "study.toml", overwrite: bool = False) -> Path:
    """Write a config in which every setting is described and, until you uncomment it, at its default."""
    lines = ["# A Tradewind study. Use it with: tradewind run DATA --config " + Path(path).name]
    for title, fields in sections():
        lines += ["", f"## {title} ".ljust(100, "#")]
        for name, field in fields.items():
            choices = ", ".join(f'"{choice}"' for choice in _choices(field.annotation))
            text = f"{field.description}" + f" One of {choices}." * bool(choices)
            lines += ["", *textwrap.wrap(text, 100, initial_indent="## ", subsequent_indent="## ")]
            lines.append(f"# {name} = {default_text(field)}".rstrip())
    write_text(refuse_existing(path, overwrite), "\n".join(lines) + "\n")
    return Path(path)


def _choices(kind: Any) -> list[str]:
    parts = get_args(kind)
    return list(parts) if get_origin(kind) is Literal else [each for part in parts for each in _choices(part)]


def default_text(field: FieldInfo) -> str:
    """The default as TOML; nothing for a setting that is unset."""
    if field.default is None or field.default == {}:
        return "" if field.default is None else "{}"
    return "".join(tomli_w.dumps({"x": field.default}).split()).removeprefix("x=").replace(",]", "]")
