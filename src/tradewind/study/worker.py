"""The job that a worker runs: train policies on one window. It is a pure function of its arguments."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from tradewind.agents import training, weights
from tradewind.agents.protocol import Agent
from tradewind.errors import UserError
from tradewind.sim.tape import Tape
from tradewind.splits import Run
from tradewind.strategy.course import Classroom, Course


@dataclass(frozen=True, eq=False)
class Shared:
    """Shipped to each worker once."""

    tape: Tape
    settings: Any


class Member(NamedTuple):
    seed: int
    block: int
    runs: tuple[Run, ...]
    policy: Any = None
    """To go on from."""


class Job(NamedTuple):
    agent: Agent
    course: Course
    members: tuple[Member, ...]
    """One on a CPU; on a GPU all of a window's, which train as one batch."""
    flat: bool = False
    stages: int = 1


_latest: dict[Any, Classroom] = {}


def _classroom(shared: Shared, job: Job) -> Classroom:
    key = shared, job.course.window, job.course.assets.tobytes(), job.flat
    if key not in _latest:
        _latest.clear()
        _latest[key] = Classroom(shared.tape, job.course, shared.settings, job.flat)
    return _latest[key]


def forget() -> None:
    _latest.clear()


@functools.cache
def device(kind: str) -> Any:
    try:
        return jax.devices(kind)[0]
    except RuntimeError:
        raise UserError('JAX finds no GPU. Install the CUDA build with: pip install ".[cuda]"') from None


def _key(member: Member) -> jax.Array:
    return jax.random.wrap_key_data(np.array([member.block, member.seed], np.uint32))


def run(shared: Shared, job: Job) -> dict[str, np.ndarray]:
    """The policies after each stage, and the curves, stacked over the job's members."""
    with jax.default_device(device(shared.settings.device)), jax.default_matmul_precision("highest"):
        envs = [_classroom(shared, job).env(member.runs) for member in job.members]
        train = functools.partial(training.train, job.agent, stages=job.stages)
        if len(envs) == 1:
            trained = train(envs[0], _key(job.members[0]), policy=job.members[0].policy)
            trained = jax.tree.map(lambda leaf: np.asarray(leaf)[None], trained)
        else:
            env = replace(envs[0], starts=np.stack([env.starts for env in envs]))
            axes = replace(jax.tree.map(lambda _: None, env), starts=0)
            policies = jax.tree.map(
                lambda *leaves: np.stack(leaves), *(member.policy for member in job.members)
            )
            keys = jax.numpy.stack([_key(member) for member in job.members])
            trained = train(env, keys, policy=policies, env_axes=axes)
    return weights.flatten([*trained.earlier, trained.policy], "stage") | weights.flatten(
        trained.curves, "curve"
    )
