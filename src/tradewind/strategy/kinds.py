"""The kinds of strategy. Each maps memory and what is known at a close to target weights and a mask."""

from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from tradewind.features.table import Scaler
from tradewind.sim import view
from tradewind.sim.records import Account, Decision
from tradewind.sim.rules import Rules
from tradewind.sim.tape import Frame
from tradewind.sim.tasks import Task


class Strategy(Protocol):
    def start(self, assets: int) -> Any:
        """The memory before the first bar."""

    def decide(self, memory: Any, rules: Rules, frame: Frame, account: Account) -> tuple[Any, Decision]: ...


class Follow(eqx.Module):
    """Trade the schedule on the tape."""

    def start(self, assets: int) -> None:
        return None

    def decide(self, memory: None, rules: Rules, frame: Frame, account: Account) -> tuple[None, Decision]:
        return None, view.follow(frame, account)


class Committee(NamedTuple):
    """Policies of one agent, whose targets are averaged."""

    policies: Any
    """Stacked along a first axis."""
    order: Any
    """[group, member]: the `count` policies that take part, and then the last of them repeated.

    Both are traced, so any choice runs one program. A group decides at once, which is twice as quick.
    """
    count: Any
    gate: Any
    share: Any
    """Of the whole strategy."""


class Tilt(eqx.Module):
    """The anchor plus the gated mean tilt of trained policies. Closed gates give exactly the anchor's trades."""

    committees: tuple[Committee, ...]
    scalers: tuple[Scaler, Scaler]
    task: Task

    def start(self, assets: int) -> Any:
        return tuple(
            jax.vmap(lambda p: p.start(assets), axis_size=c.order.size)(c.policies) for c in self.committees
        )

    def decide(self, memory: Any, rules: Rules, frame: Frame, account: Account) -> tuple[Any, Decision]:
        observation = view.observe(frame.scaled(self.scalers), account)
        current, anchor = account.weights(frame.bar), view.follow(frame, account)

        def vote(committee: Committee, memory: Any) -> tuple[Any, Array, Array]:
            size, closed = committee.order.shape[1], committee.gate == 0

            def choose(policy: Any, memory: Any) -> tuple[Any, Array, Array]:
                memory, action = policy(memory, observation)
                choice = self.task.decide(rules, frame, account, action, committee.gate)
                return memory, _holding(choice, current), choice.trade

            def add(group: Array, carry: Any) -> Any:
                memories, total, trade = carry
                members = committee.order[group]
                given = jax.tree.map(lambda x: x[members], (committee.policies, memories))
                memory, weights, trades = jax.vmap(choose, axis_size=size)(*given)
                memories = jax.tree.map(lambda old, new: old.at[members].set(new), memories, memory)
                counted = group * size + jnp.arange(size)[:, None] < committee.count
                return (
                    memories,
                    total + jnp.where(counted, weights, 0).sum(axis=0),
                    trade | trades.any(axis=0),
                )

            groups = -(-committee.count // size)
            if not jax.tree.leaves(memory):  # a memory is kept up even behind a closed gate
                groups = jnp.where(closed, 0, groups)
            first = memory, jnp.zeros_like(current), jnp.zeros_like(anchor.trade)
            memory, total, trade = jax.lax.fori_loop(0, groups, add, first)
            weights = jnp.where(closed, _holding(anchor, current), total / jnp.maximum(committee.count, 1))
            return (
                memory,
                committee.share * weights,
                (committee.share > 0) & jnp.where(closed, anchor.trade, trade),
            )

        memories, weights, trades = zip(*map(vote, self.committees, memory), strict=True)
        opened = sum(committee.share * committee.gate for committee in self.committees) > 0
        return memories, Decision(
            jnp.where(opened, sum(weights), anchor.weights), jnp.stack(trades).any(axis=0)
        )


def _holding(decision: Decision, current: Array) -> Array:
    return jnp.where(decision.trade, decision.weights, current)
