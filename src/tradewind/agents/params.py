"""How an agent declares its settings: once, for Python, TOML, tuning and the docs."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import equinox as eqx
import pydantic

from tradewind.errors import UserError, unknown

A = TypeVar("A")


def param(
    default: Any,
    description: str,
    *,
    search: tuple[float, float] | None = None,
    traced: bool | None = None,
    **bounds: float,
) -> Any:
    """A field of an agent.

    Floats are traced, so changing one compiles nothing; so is an integer marked `traced`. `search` is the
    range that tuning explores, on a log scale if it is positive. `bounds` are `gt`, `ge`, `lt` and `le`.
    """
    static = not (isinstance(default, float) if traced is None else traced)
    metadata = {"description": description, "search": search, "bounds": bounds}
    return eqx.field(default=default, static=static, metadata=metadata)


def values(agent: Any) -> dict[str, Any]:
    return {field.name: getattr(agent, field.name) for field in dataclasses.fields(agent)}


def configure(agent: A, changes: Mapping[str, Any]) -> A:
    """A copy of `agent` with checked changes, which may be text from the command line."""
    fields = {field.name: field for field in dataclasses.fields(agent)}  # type: ignore[arg-type]
    types = typing.get_type_hints(type(agent))
    checked = {}
    for name, value in changes.items():
        if name not in fields:
            raise unknown(f"{type(agent).__name__} parameter", name, fields)
        rule = pydantic.Field(**fields[name].metadata.get("bounds", {}))
        if isinstance(value, str) and typing.get_origin(types[name]) is tuple:
            value = value.replace("x", ",").split(",")
        annotation: Any = Annotated[types[name], rule]
        try:
            adapter: Any = pydantic.TypeAdapter(annotation, config={"allow_inf_nan": False})
            checked[name] = adapter.validate_python(value)
        except pydantic.ValidationError as error:
            raise UserError(f"Parameter {name} = {value!r}: {error.errors()[0]['msg']}.") from None
    return dataclasses.replace(agent, **checked)  # type: ignore[type-var]
