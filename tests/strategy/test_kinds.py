import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.markets import small
from tradewind.settings.study import TrainSettings
from tradewind.sim.tasks import Task
from tradewind.splits import Run
from tradewind.strategy.course import Course
from tradewind.strategy.inputs import prepare
from tradewind.strategy.kinds import Tilt
from tradewind.strategy.model import Learner
from tradewind.strategy.replay import opening

SEEDS, BLOCKS = 7, 4
VOTES = np.random.default_rng(0).integers(0, 2, (SEEDS, BLOCKS, 4)).astype(np.float32)


class Voter(eqx.Module):
    """Holds the assets that it likes, and counts its calls."""

    likes: jax.Array

    def start(self, slots):
        return jnp.int32(0)

    def __call__(self, calls, observation):
        return calls + 1, self.likes[:, None]


@pytest.mark.parametrize("choice", [{}, {"seed": 2}, {"block": 1}])
def test_each_chosen_policy_decides_once_and_has_an_equal_say(choice):
    inputs = prepare(small(), TrainSettings())
    tape = inputs.tape()
    learner = Learner("direct", {}, SEEDS, BLOCKS, Voter(VOTES.reshape(-1, 4)))
    scalers = Course.fit(tape, Run(0, 100), inputs.rules).scalers
    tilt = Tilt((learner.committee(gated=False, **choice),), scalers, Task("position"))
    (calls,), decision = jax.jit(Tilt.decide)(
        tilt, tilt.start(4), inputs.rules, tape.at(0), opening(tape, 0, 1e6)
    )

    chosen = np.zeros((SEEDS, BLOCKS), bool)
    chosen[choice.get("seed", slice(None)), choice.get("block", slice(None))] = True
    np.testing.assert_array_equal(calls, chosen.ravel())
    np.testing.assert_allclose(decision.weights, VOTES[chosen].mean(axis=0) / 4, atol=1e-6)
