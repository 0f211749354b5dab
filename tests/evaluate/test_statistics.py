"""The values are those of Bailey and López de Prado's papers, worked to more digits."""

import math

import empyrical
import numpy as np
import pytest
from scipy import stats

from tradewind.evaluate import statistics
from tradewind.evaluate.statistics import Moments


@pytest.mark.parametrize(
    ("bars", "skew", "kurtosis", "expected"),
    [(24, 0, 3, 0.9815912361), (24, -2.448, 10.164, 0.9132343069), (36, -2.448, 10.164, 0.9534087812)],
)
def test_probabilistic_sharpe(bars, skew, kurtosis, expected):
    moments = Moments(1.585 / 12**0.5, bars, skew, kurtosis)
    assert statistics.probabilistic_sharpe(moments) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("periods", "sharpe", "hurdle", "skew", "kurtosis", "expected"),
    [
        (250, 2, 1, 0, 3, 682.796950),
        (52, 2, 1, 0, 3, 147.099347),
        (12, 2, 1, 0, 3, 38.877608),
        (12, 2, 1, -0.72, 5.78, 59.895099),
        (12, 3, 2.5, -0.72, 5.78, 328.235042),
        (252, 1, 0, 0, 3, 684.149722),
        (252, 1, 1, 0, 3, math.inf),
        (252, -1, 0, 0, 3, math.inf),
    ],
)
def test_minimum_track_record(periods, sharpe, hurdle, skew, kurtosis, expected):
    moments = Moments(sharpe / periods**0.5, 100, skew, kurtosis)
    assert statistics.minimum_track_record(moments, hurdle / periods**0.5) == pytest.approx(
        expected, abs=1e-6
    )


def test_expected_maximum():
    expected = {
        1: 0,
        2: 0.519755,
        5: 1.192594,
        10: 1.574598,
        20: 1.900708,
        45: 2.23564,
        100: 2.530603,
        1000: 3.255122,
    }
    assert {trials: statistics.expected_maximum(trials) for trials in expected} == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize(
    ("trials", "skew", "kurtosis", "expected"),
    [
        (100, -3, 10, 0.9003968344),
        (46, -3, 10, 0.9505017069),
        (47, -3, 10, 0.9494043748),
        (88, 0, 3, 0.9504908167),
        (89, 0, 3, 0.9498393713),
    ],
)
def test_deflated_sharpe(trials, skew, kurtosis, expected):
    moments = Moments(2.5 / 250**0.5, 1250, skew, kurtosis)
    assert statistics.deflated_sharpe(moments, trials, 0.5 / 250) == pytest.approx(expected, abs=1e-9)


def test_moments_use_raw_kurtosis():
    returns = np.random.default_rng(0).gamma(2, 0.01, 500) - 0.019
    expected = (
        returns.mean() / returns.std(ddof=1),
        500,
        stats.skew(returns),
        stats.kurtosis(returns, fisher=False),
    )
    assert Moments.of(returns) == pytest.approx(expected)


def test_overfitting_matches_a_worked_example():
    first = [[4, 1, -1, 0], [3, 2, -2, -1], [-3, 1, 2, 1], [-2, 3, 1, 0]]
    second = [[2, -1, 0, 2], [1, 0, 1, 2], [-1, 2, 4, -2], [1, -1, 3, 1]]
    returns = np.stack([first, second], axis=1).reshape(8, 4).astype(float)
    expected = [-1.386294, 1.386294, -0.847298, -1.386294, 1.386294, -1.386294]
    assert statistics.overfitting_logits(returns, 4) == pytest.approx(expected, abs=1e-6)
    assert statistics.overfitting_probability(returns, 4) == pytest.approx(4 / 6)


def test_overfitting_is_even_on_noise_and_absent_with_skill():
    noise = np.random.default_rng(0).standard_normal((400, 400, 20))
    assert np.mean([statistics.overfitting_probability(each, 8) for each in noise]) == pytest.approx(
        0.5, abs=0.04
    )
    assert statistics.overfitting_probability(noise[0] + np.eye(20)[3]) == 0
    assert len(statistics.overfitting_logits(noise[0])) == 12_870
    assert math.isnan(statistics.overfitting_probability(noise[0, :, :1]))


def test_alpha_and_beta_match_empyrical():
    market, own = np.random.default_rng(1).normal(3e-4, 0.01, (2, 600))
    returns = 0.7 * market + own / 2
    found = statistics.alpha(returns, market, 252), statistics.beta(returns, market)
    assert found == pytest.approx(tuple(empyrical.alpha_beta(returns, market)))
