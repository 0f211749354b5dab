"""An LSTM that reads an asset's last bars, beside a sparse linear path from the same bars.

The linear path (as in LSTNet, Lai et al. 2018) finds a faint signal at one exact lag, which a recurrent
cell blurs. The LSTM learns what the path leaves.
"""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tradewind.agents import optimise, weights
from tradewind.agents.layers import MLP, Cell
from tradewind.features.table import Features, Scaler
from tradewind.forecasts import linear
from tradewind.forecasts.examples import Examples, rows
from tradewind.forecasts.linear import Arrays
from tradewind.forecasts.skill import Evidence, weigh
from tradewind.runtime import cache_compilations

WIDTH = 16
ROUNDS = 48
"""The most rounds of training. The search chooses after how many to stop."""
_EPOCHS = 60  # the most passes over a short history
_UPDATES = 25  # in a round
_SEQUENCES = 64  # in an update
_RATE, _DECAY = 0.003, 1.0
_THRESHOLD = 3.5
_PATH_VALUES = 40_000_000
_MOST_PATH_TERMS = 2000
_HELD_OUT_ROWS = 20_000
_BATCH = 512  # of one fixed size, so that a forecast never depends on how many others there are


class Network(eqx.Module):
    cell: Cell
    head: MLP

    def __init__(self, inputs: int, key: Array) -> None:
        first, second = jax.random.split(key)
        self.cell = Cell(inputs, WIDTH, first)
        self.head = MLP([inputs + WIDTH, WIDTH, 1], second, 0.01, "relu")

    def __call__(self, x: Array, last: int) -> Array:
        """From [bar, sequence, feature], the output on each of the `last` bars."""

        def step(memory: Any, row: Array) -> tuple[Any, Array]:
            memory = self.cell(memory, row)
            return memory, memory[0]

        _, seen = jax.lax.scan(step, self.cell.start(x.shape[1]), x)
        inputs = jnp.concatenate([x[-last:], seen[-last:]], axis=-1)
        return self.head(inputs.reshape(-1, inputs.shape[-1])).reshape(last, -1)


@jax.jit
def _round(network: Network, state: Any, x: Array, y: Array) -> tuple[Network, Any]:
    """One update for each batch. `y` is NaN where there is no label to learn from."""

    def loss(network: Network, x: Array, y: Array) -> Array:
        known = jnp.isfinite(y)
        return (known * (network(x, len(y)) - jnp.where(known, y, 0)) ** 2).sum() / known.sum()

    def update(carry: Any, batch: Any) -> tuple[Any, None]:
        network, state = carry
        gradients = jax.grad(loss)(network, *batch)
        return optimise.descend(network, gradients, state, _RATE, decay=_DECAY, max_norm=1.0), None

    return jax.lax.scan(update, (network, state), (x, y))[0]


@jax.jit
def _read(network: Network, windows: Array) -> Array:
    return network(windows.swapaxes(0, 1), 1)[0]


def _windows(
    scaler: Scaler, features: Features, bars: np.ndarray, assets: np.ndarray, length: int
) -> np.ndarray:
    """The scaled features of the `length` bars up to each cell: [cell, bar, feature]."""
    return scaler(rows(features, bars[:, None] + np.arange(1 - length, 1), assets[:, None]))


def _lagged(windows: np.ndarray) -> np.ndarray:
    """[cell, term], with the latest bar first."""
    return windows[:, ::-1].reshape(len(windows), -1)[:, :_MOST_PATH_TERMS]


def _network_output(
    network: Network, scaler: Scaler, features: Features, bars: np.ndarray, assets: np.ndarray, lookback: int
) -> np.ndarray:
    cells = (np.pad(each, (0, -len(each) % _BATCH), "edge").reshape(-1, _BATCH) for each in (bars, assets))
    batches = (_windows(scaler, features, when, which, lookback) for when, which in zip(*cells, strict=True))
    return np.concatenate([np.asarray(_read(network, batch)) for batch in batches])[: len(bars)]


def _train(examples: Examples, lookback: int, rounds: int, seed: int) -> tuple[Arrays, list[Network]]:
    """The linear path, and the network after each round."""
    cache_compilations()
    windows = partial(_windows, examples.scaler, examples.features)
    inputs = len(examples.scaler.scale)
    some = examples.at_most(_PATH_VALUES // (lookback * inputs))
    path = linear.solve(
        linear.moments(_lagged(windows(some.bars, some.assets, lookback)), some.y), _THRESHOLD
    )

    # A sequence ends on an example, and teaches every example in its second half.
    left = np.full((examples.bars[-1] + 1 + lookback, examples.assets.max() + 1), np.nan, np.float32)
    direct = _follow(path, examples.scaler, examples.features, examples.bars, examples.assets)
    left[examples.bars + lookback, examples.assets] = examples.y - direct
    network, random = Network(inputs, jax.random.key(seed)), np.random.default_rng(seed)
    state, networks = optimise.start(network), []
    for _ in range(rounds):
        chosen = random.integers(len(examples), size=_UPDATES * _SEQUENCES)
        bars, assets = examples.bars[chosen], examples.assets[chosen]
        x = windows(bars, assets, 2 * lookback - 1)
        y = left[bars[:, None] + np.arange(1, lookback + 1), assets[:, None]]
        batches = (each.reshape(_UPDATES, _SEQUENCES, *each.shape[1:]).swapaxes(1, 2) for each in (x, y))
        network, state = _round(network, state, *batches)
        networks.append(network)
    return path, networks


def _follow(
    path: Arrays, scaler: Scaler, features: Features, bars: np.ndarray, assets: np.ndarray
) -> np.ndarray:
    """The linear path's output. It reads only the lags that it uses."""
    lags, columns = np.divmod(path["terms"][0], len(scaler.scale))
    output = np.full(len(bars), path["intercept"][0])
    for lag in np.unique(lags):
        x = scaler(rows(features, bars - lag, assets))
        for column, weight in zip(columns[lags == lag], path["weights"][lags == lag], strict=True):
            output += weight * x[:, column]
    return output


def _settled(networks: list[Network]) -> Network:
    """The mean of the later half of the weights, which takes out most of the noise of the updates."""
    return jax.tree.map(lambda *leaves: np.mean(leaves, axis=0), *networks[len(networks) // 2 :])


def search(examples: Examples, settings: Any) -> tuple[dict[str, Any], Evidence]:
    """Choose how long to train. No rounds at all leaves the linear path alone."""
    lookback = settings.forecast_lookback
    rounds = min(max(_EPOCHS * len(examples) // (_UPDATES * _SEQUENCES * lookback), 4), ROUNDS)
    stops = sorted({0, rounds // 12, rounds // 3, rounds})
    outputs, tests = [], []
    for train, test in examples.splits():
        path, networks = _train(train, lookback, rounds, settings.seed)
        tests.append(test := test.at_most(_HELD_OUT_ROWS))
        cells = test.scaler, test.features, test.bars, test.assets
        recurrent = [_network_output(_settled(networks[:stop]), *cells, lookback) for stop in stops[1:]]
        direct = _follow(path, *cells)
        outputs.append([direct, *(direct + each for each in recurrent)])
    tried = [({"rounds": stop}, weigh(each, tests)) for stop, *each in zip(stops, *outputs, strict=True)]
    return max(tried, key=lambda pair: pair[1].gain)


def fit(examples: Examples, choice: dict[str, Any], settings: Any) -> Arrays:
    path, networks = _train(examples, settings.forecast_lookback, choice["rounds"], settings.seed)
    recurrent = weights.flatten(_settled(networks), "network") if networks else {}
    return path | recurrent | {"lookback": np.array([settings.forecast_lookback])}


def predict(
    arrays: Arrays, scaler: Scaler, features: Features, bars: np.ndarray, assets: np.ndarray
) -> np.ndarray:
    output = _follow(arrays, scaler, features, bars, assets)
    if not any(name.startswith("network.") for name in arrays):
        return output
    cache_compilations()
    template = jax.eval_shape(lambda: Network(len(scaler.scale), jax.random.key(0)))
    network = weights.restore(template, arrays, "network")
    return output + _network_output(network, scaler, features, bars, assets, int(arrays["lookback"][0]))
