"""Compile a small straight-line program as one kernel.

XLA spreads a program's kernels over threads, which for one episode costs more than running them. It has marks
by which it compiles the body of its own small loops as one kernel. They are not public, and on a program that
it would not have marked itself it can abort. So they go only on plain arithmetic, on versions that were tried.
"""

import contextlib
import re
from functools import partial
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata

_TRIED = ((0, 10), (0, 12))
_MOST_RESULTS = 4096
_PLAIN = set(
    "abs add and broadcast_in_dim ceil clamp compare concatenate constant convert divide dynamic_slice "  # noqa: SIM905
    "exponential floor gather iota log log_plus_one maximum mesh minimum multiply negate not or reduce reshape return "
    "round_nearest_even select sign slice sqrt square subtract tanh transpose".split()
)


def _is_plain(lowered: jax.stages.Lowered) -> bool:
    return (
        jax.__version_info__[:2] in _TRIED
        and sum(result.size for result in jax.tree.leaves(lowered.out_info)) <= _MOST_RESULTS
        and set(re.findall(r"\b(?:stable|c)hlo\.(\w+)", lowered.as_text())) <= _PLAIN
    )


@partial(jax.jit, static_argnums=(0, 1))
def _marked(function: Any, static: tuple[Any, ...], *inputs: Any) -> Any:
    first, *others = function(*static, *inputs)
    return set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false"), *others


def compile_small(function: Any, static: tuple[Any, ...], *inputs: Any) -> Any:
    """A jitted `function` of its `static` arguments and then `inputs`, compiled to take `inputs` alone."""
    lowered = function.lower(*static, *inputs)
    if _is_plain(lowered):
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            return _marked.lower(function, static, *inputs).compile()
    return lowered.compile()
