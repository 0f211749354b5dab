"""A pytree's arrays by name, as a model file keeps them."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from tradewind.errors import UserError


def _name(prefix: str, path: Any) -> str:
    return f"{prefix}.{jax.tree_util.keystr(path, simple=True, separator='.')}"


def flatten(tree: Any, prefix: str) -> dict[str, np.ndarray]:
    return {_name(prefix, path): np.array(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def restore(template: Any, arrays: Mapping[str, np.ndarray], prefix: str) -> Any:
    """`template`, which may come from `jax.eval_shape`, with its leaves taken from `arrays`."""
    try:
        return jax.tree.map_with_path(lambda path, _: arrays[_name(prefix, path)], template)
    except KeyError as error:
        raise UserError(f"The saved weights lack {error}, so they are not from this agent.") from None
