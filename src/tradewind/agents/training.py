"""The one training loop: an agent's updates, compiled with the environment and run in short chunks."""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tradewind.agents.protocol import Agent, Env
from tradewind.errors import UserError
from tradewind.runtime import cache_compilations, compile_once, cpu_jit, quick_jit

CURVE_POINTS = 50
CURVES = ("reward", "loss")
_CHUNK_SECONDS = 1.0
_MANY_SLOTS = 48


class Diverged(UserError):
    """The loss or the reward stopped being a finite number."""


class Checkpoint(NamedTuple):
    """All that training needs to go on exactly as if it had not stopped."""

    state: Any
    totals: Array
    """[point, count and each of CURVES]"""
    done: Array


class Trained(NamedTuple):
    policy: Any
    curves: dict[str, np.ndarray]
    """Means over equal shares of the training; NaN where a share holds no update."""
    earlier: tuple[Any, ...] = ()
    """The policy at the end of each stage but the last."""
    failures: tuple[Diverged | None, ...] = ()
    """For each policy of a batch. Training stops for none of them until all have failed."""


def _begin(agent: Agent, env: Env, key: Array, policy: Any) -> Checkpoint:
    policy_key, state_key = jax.random.split(jax.random.fold_in(key, 0))
    state = agent.init(env, agent.policy(env.spec, policy_key) if policy is None else policy, state_key)
    return Checkpoint(state, jnp.zeros((CURVE_POINTS, 1 + len(CURVES))), jnp.int32(0))


def _advance(agent: Agent, env: Env, key: Array, point: Checkpoint, bounds: Array) -> Checkpoint:
    first, stop, total = bounds

    def update(done: Array, point: Checkpoint) -> Checkpoint:
        progress = done / total
        state, metrics = agent.update(env, point.state, jax.random.fold_in(key, done + 1), progress)
        row = jnp.stack([1.0, *(metrics[name] for name in CURVES)])
        return Checkpoint(
            state, point.totals.at[(progress * CURVE_POINTS).astype(int)].add(row), point.done + 1
        )

    return jax.lax.fori_loop(first, stop, update, point)


@functools.cache
def _programs(axes: Any, brief: bool, large: bool) -> tuple[Callable[..., Checkpoint], ...]:
    # Donation lets a replay buffer be updated in place.
    if axes is None:
        jit = functools.partial(quick_jit, large=large) if brief else cpu_jit
        return quick_jit(_begin), jit(_advance, donate_argnums=3)
    axes = jax.tree.unflatten(*axes)
    begin, advance = jax.vmap(_begin, (*axes, 0, 0)), jax.vmap(_advance, (*axes, 0, 0, None))
    return jax.jit(begin), jax.jit(advance, donate_argnums=3)


def _hashable(axes: Any) -> Any:
    if axes is None:
        return None
    leaves, structure = jax.tree.flatten(axes, is_leaf=lambda axis: axis is None)
    return structure, tuple(leaves)


def _failures(point: Checkpoint) -> tuple[Diverged | None, ...]:
    failure = Diverged(
        "Training diverged: the loss or the reward is no longer a finite number. Lower the learning rate, "
        "and check a reward of your own for division by zero."
    )
    return tuple(None if fine else failure for fine in np.isfinite(point.totals).all(axis=(-2, -1)).flat)


def train(
    agent: Agent,
    env: Env,
    key: Array,
    *,
    policy: Any = None,
    resume: Checkpoint | None = None,
    watch: Callable[[Checkpoint], None] | None = None,
    axes: Any = None,
    stages: int = 1,
) -> Trained:
    """Train a new policy, or go on from `policy`. The result does not depend on how the work is chunked.

    `watch` sees a checkpoint about once a second, and must copy what it keeps; `resume` takes one back.
    With `axes`, the `vmap` axes of `agent` and `env`, a batch of keys trains a batch of policies at once.
    """
    cache_compilations()
    total, env = int(agent.updates()), jax.device_put(env)
    begin, advance = _programs(_hashable(axes), getattr(agent, "brief", False), env.spec.slots >= _MANY_SLOTS)
    point = begin(agent, env, key, policy) if resume is None else jax.tree.map(jnp.array, resume)
    compile_once(advance, agent, env, key, point, np.zeros(3, np.int32))
    done, count = int(np.max(point.done)), 1
    marks, earlier = [max(1, total * stage // stages) for stage in range(1, stages)], []
    while done < total:
        count = min(count, *(mark - done for mark in [*marks, total] if mark > done))
        started = time.perf_counter()
        point = advance(agent, env, key, point, np.array([done, done + count, total], np.int32))
        done += count
        earlier += [jax.tree.map(np.array, point.state.policy) for mark in marks if mark == done]
        if all(failures := _failures(point)):
            raise failures[0]  # type: ignore[misc]
        count = int(np.clip(count * _CHUNK_SECONDS / (time.perf_counter() - started), 1, 100 * count))
        if watch:
            watch(point)
    counts, *sums = np.moveaxis(np.asarray(point.totals), -1, 0)
    counts = np.where(counts > 0, counts, np.nan)
    curves = {name: total / counts for name, total in zip(CURVES, sums, strict=True)}
    return Trained(point.state.policy, curves, tuple(earlier), _failures(point))
