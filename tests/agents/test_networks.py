import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.agents.problems import MENU
from tradewind.agents.networks import network
from tradewind.agents.protocol import Observation, Spec
from tradewind.errors import UserError

SPEC = Spec(4, 5, 2, 1, MENU, 32, own=(2, 1))
KINDS = ["shared", "flat", "lstm", "attention"]


@eqx.filter_jit
def make(kind):
    return network(kind, SPEC, (8,), 3, jax.random.key(0), gain=1.0, dropout=0.3)


def history(steps, slots=4, seed=0):
    rng = np.random.default_rng(seed)
    normal = lambda *shape: rng.standard_normal(shape, np.float32)  # noqa: E731
    return Observation(normal(steps, slots, 5), normal(steps, 2), np.ones((steps, slots), bool))


@jax.jit
def run(net, seen, key=None):
    """The last memory, and the outputs of every step."""
    return jax.lax.scan(lambda memory, now: net(memory, now, key), net.start(seen.active.shape[1]), seen)


@pytest.mark.parametrize("kind", ["shared", "lstm", "attention"])
def test_slots_may_be_reordered_and_inactive_ones_added(kind):
    seen, order = history(6), [2, 0, 3, 1]
    idle = 100 * history(6, 3, seed=1).slots
    wider = Observation(
        np.concatenate([seen.slots[:, order], idle], axis=1), seen.shared, np.tile(np.arange(7) < 4, (6, 1))
    )
    np.testing.assert_allclose(
        run(make(kind), wider)[1][:, :4], run(make(kind), seen)[1][:, order], atol=1e-5
    )


def test_attention_sees_other_slots_and_stays_finite_with_none_active():
    net, seen, changed = make("attention"), history(6), history(6)
    changed.slots[:, 1] += 1
    assert np.abs(run(net, changed)[1][:, 0] - run(net, seen)[1][:, 0]).max() > 0.01
    assert np.isfinite(run(net, seen._replace(active=~seen.active))[1]).all()


def test_own_inputs_reach_the_outputs_but_not_the_memory():
    seen, changed = history(6), history(6)
    changed.slots[..., -2:] += 1
    changed.shared[:, -1] += 1
    (memory, outputs), (same, other) = run(make("lstm"), seen), run(make("lstm"), changed)
    np.testing.assert_array_equal(memory, same)
    assert np.abs(outputs - other).max() > 0.01


def test_memory_after_thousands_of_steps_is_rebuilt_from_recent_history():
    net, seen = make("lstm"), history(5000)
    seen.slots[...] += 3  # a steady push, under which a plain LSTM's cells grow
    whole = np.array(run(net, seen)[0])
    assert np.abs(whole).max() <= 1
    for steps, tolerance in (32, 0.05), (256, 1e-6):
        np.testing.assert_allclose(
            run(net, jax.tree.map(lambda x, n=steps: x[-n:], seen))[0], whole, atol=tolerance
        )


@pytest.mark.parametrize("kind", KINDS)
def test_dropout_acts_only_with_a_key_and_keeps_the_mean(kind):
    seen, net = history(6), make(kind)
    plain = run(net, seen)[1]
    dropped = jax.vmap(run, (None, None, 0))(net, seen, jax.random.split(jax.random.key(1), 4000))[1]
    assert dropped.std(axis=0).mean() > 0.1
    np.testing.assert_allclose(dropped.mean(axis=0), plain, atol=0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_networks_stay_float32_inside_a_float64_backtest(kind):
    with jax.enable_x64(True):
        shapes = jax.eval_shape(lambda: (make(kind), run(make(kind), history(2))))
    assert {leaf.dtype for leaf in jax.tree.leaves(shapes)} == {jnp.dtype("float32")}


@pytest.mark.parametrize(("kind", "hidden"), [("shared", (16, 0)), ("flat", (-1,)), ("lstm", ())])
def test_impossible_widths_are_refused(kind, hidden):
    with pytest.raises(UserError, match="hidden"):
        network(kind, SPEC, hidden, 1, jax.random.key(0))
