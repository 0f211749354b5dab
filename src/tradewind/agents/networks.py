"""Networks that map an observation to a few outputs for each slot."""

from collections.abc import Sequence
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from tradewind.agents.layers import MLP, Activation, Cell, SelfAttention
from tradewind.agents.protocol import Observation, Spec
from tradewind.errors import UserError

Kind = Literal["shared", "flat", "lstm", "attention"]


class Network(eqx.Module):
    """Maps memory and an observation to new memory and [slot, outputs]. `key` turns dropout on.

    Observations may have leading axes. That is quicker than `vmap`, which lays the products out badly.
    """

    def start(self, slots: int) -> Any:
        return None

    def __call__(self, memory: Any, observation: Observation, key: Array | None = None) -> tuple[Any, Array]:
        raise NotImplementedError


def side_by_side(slots: Array, shared: Array, *more: Array) -> Array:
    """The inputs of each slot, side by side."""
    return jnp.concatenate([slots, shared[..., None, :].repeat(slots.shape[-2], axis=-2), *more], axis=-1)


class Shared(Network):
    """One MLP for every slot, so that each slot's experience trains all, and any number of slots fits."""

    mlp: MLP

    def __call__(self, memory: Any, observation: Observation, key: Array | None = None) -> tuple[Any, Array]:
        return memory, self.mlp.by_column(side_by_side(observation.slots, observation.shared), key)


class Flat(Network):
    """A plain MLP over all slots at once. It fits only the slots that it was trained on."""

    mlp: MLP
    slots: int = eqx.field(static=True)
    """Rows of outputs."""

    def __call__(self, memory: Any, observation: Observation, key: Array | None = None) -> tuple[Any, Array]:
        inputs = jnp.concatenate([jax.lax.collapse(observation.slots, -2), observation.shared], axis=-1)
        return memory, self.mlp(inputs, key).reshape(*inputs.shape[:-1], self.slots, -1)


class Recurrent(Network):
    """The shared MLP, which also sees what an LSTM remembers of its slot.

    Inputs that depend on earlier actions go round the LSTM, so history alone rebuilds the memory.
    """

    cell: Cell
    mlp: MLP
    remembered: tuple[int, int] = eqx.field(static=True)
    """How many of the first slot inputs, and of the first shared ones, the LSTM sees."""

    def start(self, slots: int) -> tuple[Array, Array]:
        return self.cell.start(slots)

    def __call__(self, memory: Any, observation: Observation, key: Array | None = None) -> tuple[Any, Array]:
        slots, shared, active = observation
        new = self.cell(
            memory, side_by_side(slots[..., : self.remembered[0]], shared[..., : self.remembered[1]])
        )
        memory = jax.tree.map(lambda new, old: jnp.where(active[..., None], new, old), new, memory)
        return memory, self.mlp.by_column(side_by_side(slots, shared, memory[0]), key)


class Attentive(Network):
    """The shared MLP, which also sees what its slot finds by attending to the active ones."""

    attention: SelfAttention
    mlp: MLP

    def __call__(self, memory: Any, observation: Observation, key: Array | None = None) -> tuple[Any, Array]:
        slots, shared, active = observation
        return memory, self.mlp.by_column(
            side_by_side(slots, shared, self.attention(side_by_side(slots, shared), active)), key
        )


def network(
    kind: Kind,
    spec: Spec,
    hidden: Sequence[int],
    outputs: int,
    key: Array,
    gain: float = 0.01,
    dropout: float = 0.0,
    activation: Activation | None = None,
) -> Network:
    """A new network. `gain` scales its last layer; a small one starts a policy near the zero action.

    An LSTM or attention is as wide as the first hidden layer. Unless `activation` is given, the flat network
    has the customary tanh, and the rest a rectifier. That is not an odd function, so it finds even and
    product signals from the start.
    """
    if min(hidden, default=1) < 1 or (not hidden and kind in ("lstm", "attention")):
        raise UserError(f"Parameter hidden = {tuple(hidden)}: give widths of at least 1, like 16 or 64x64.")

    def mlp(inputs: int, outputs: int, usual: Activation = "relu") -> MLP:
        return MLP([inputs, *hidden, outputs], key, gain, activation or usual, dropout)

    inputs = spec.features + spec.shared
    if kind == "flat":
        return Flat(mlp(spec.slots * spec.features + spec.shared, spec.slots * outputs, "tanh"), spec.slots)
    if kind == "shared":
        return Shared(mlp(inputs, outputs))
    first, key = jax.random.split(key)
    if kind == "attention":
        return Attentive(SelfAttention(inputs, hidden[0], first), mlp(inputs + hidden[0], outputs))
    remembered = spec.features - spec.own[0], spec.shared - spec.own[1]
    return Recurrent(Cell(sum(remembered), hidden[0], first), mlp(inputs + hidden[0], outputs), remembered)
