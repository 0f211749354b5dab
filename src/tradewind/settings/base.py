"""The base of all settings, and how a file and keywords become one checked record."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from tradewind.errors import UserError, unknown


def _split_names(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    parts = (part for item in items for part in (item.split(",") if isinstance(item, str) else [item]))
    return tuple(part.strip() if isinstance(part, str) else part for part in parts if part != "")


Listed = BeforeValidator(_split_names)
"""Lets a tuple be given as one item, a list, or text with commas."""

Names = Annotated[tuple[str, ...], Listed]

Date = Annotated[str, BeforeValidator(str)]
"""A date or time as text. TOML dates, `datetime` and `Timestamp` values are taken too."""


class Settings(BaseModel):
    """A frozen group of settings. Groups combine by inheritance, so that every name stays flat."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False, arbitrary_types_allowed=True
    )

    @classmethod
    def resolve(cls, config: str | Path | None = None, /, **given: Any) -> Self:
        """Defaults, overridden by the TOML file `config`, overridden by `given`."""
        values = {**(read_config(Path(config)) if config else {}), **given}
        for name in values:
            if name not in cls.model_fields:
                raise unknown("setting", name, cls.model_fields)
        try:
            return cls(**values)
        except ValidationError as error:
            raise UserError(explain(error)) from None

    def given(self) -> dict[str, Any]:
        """Only the settings that were set, as keywords."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def part(self, group: type["Settings"]) -> dict[str, Any]:
        """The settings of one group, as keywords."""
        return {name: getattr(self, name) for name in group.model_fields}


def explain(error: ValidationError) -> str:
    """The first problem in `error`, as one sentence that names the setting."""
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return message
    return f"Setting {problem['loc'][0]} = {problem['input']!r}: {message}."


def read_config(path: Path) -> Mapping[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise UserError(f"No such config file: {path}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not valid UTF-8 TOML: {error}") from None
    return {name.replace("-", "_"): value for name, value in values.items()}
