import numpy as np
import pytest
from arch.bootstrap import CircularBlockBootstrap
from scipy.signal import lfilter

from tradewind.evaluate.bootstrap import block_length, difference
from tradewind.evaluate.verdict import Trials, judge


def pair(seed, bars=1000, gain=0.0, own=0.004):
    """A strategy and its anchor, whose annual Sharpe ratios differ by exactly `gain` in this sample."""
    rng = np.random.default_rng(seed)
    anchor = rng.normal(4e-4, 0.01, bars)
    ours = anchor + rng.normal(0, own, bars)
    wanted = anchor.mean() / anchor.std(ddof=1) + gain / 252**0.5
    return ours - ours.mean() + wanted * ours.std(ddof=1), anchor


def test_the_standard_error_agrees_with_arch_on_autocorrelated_returns():
    rng = np.random.default_rng(0)
    anchor = rng.normal(4e-4, 0.01, 2000)
    ours = anchor + lfilter([1], [1, -0.5], rng.normal(0, 0.004, 2000))

    def gain(a, b):
        return (a.mean() / a.std() - b.mean() / b.std()) * 252**0.5

    draws = CircularBlockBootstrap(block_length(2000), ours, anchor, seed=1).apply(gain, 1500)
    found = difference(ours, anchor, 252)
    assert found.error == pytest.approx(draws.std(), rel=0.06)
    assert (found.lower(), found.upper) == pytest.approx(
        np.quantile(draws, [0.05, 0.95]), abs=0.25 * found.error
    )
    assert found.lower(found.p_value) == pytest.approx(0, abs=1e-6)


def test_equal_strategies_with_fat_tails_and_clusters_seldom_get_an_edge():
    rng, labels = np.random.default_rng(0), []
    for _ in range(200):
        volatility = np.exp(lfilter([0.08], [1, -0.98], rng.standard_normal(300)))
        common, ours, theirs = 0.01 * volatility * rng.standard_t(4, (3, 300))
        labels.append(judge(4e-4 + common + ours / 3, 4e-4 + common + theirs / 3, 252, Trials()).label)
    assert 2 <= labels.count("edge") <= 16  # of a binomial with 200 draws at 5%


@pytest.mark.parametrize(
    ("gain", "own", "label"),
    [
        (0.8, 0.004, "edge"),
        (0.2, 0.004, "inconclusive"),
        (-0.1, 0.004, "inconclusive"),
        (-0.5, 0.004, "no_edge"),
        (0.05, 0.0001, "no_edge"),  # certain, but too small to be worth having
        (0.099, 0.0001, "inconclusive"),
        (0.101, 0.0001, "edge"),
    ],
)
def test_the_rule(gain, own, label):
    found = judge(*pair(0, gain=gain, own=own), 252, Trials())
    assert (found.label, found.gain) == (label, pytest.approx(gain))


def test_the_best_of_200_noise_strategies_is_rejected():
    anchor, *noises = np.random.default_rng(0).normal(0, 0.01, (201, 1000))
    best = max((anchor + noise / 5 for noise in noises), key=lambda returns: returns.mean() / returns.std())
    assert judge(best, anchor, 252, Trials()).label == "edge"
    for trials in Trials(together=200), Trials(earlier=199), Trials(declared=199):
        found = judge(best, anchor, 252, trials)
        assert found.label == "inconclusive"
        assert found.p_value > 0.05
        assert found.deflated_sharpe < 0.95 < found.probabilistic_sharpe


def test_rerunning_for_ever_has_a_bounded_chance_of_a_false_edge():
    last = 100_000
    spent = sum(0.05 / Trials(earlier=earlier).penalty for earlier in range(last))
    assert Trials().penalty == 1
    assert spent + 0.05 / (1 + np.log(last)) < 0.085  # the second term is the integral of all the rest


def test_short_and_flat_records():
    ours, anchor = pair(0, gain=20)
    assert judge(ours[:29], anchor[:29], 252, Trials()).label == "inconclusive"
    assert judge(anchor, anchor, 252, Trials()).label == "no_edge"
    assert judge(0 * ours, 0 * ours, 252, Trials()).label == "no_edge"
    assert judge(ours, 0 * ours, 252, Trials()).label == "edge"
    one_lucky_bar = np.eye(500)[7] * 0.05
    assert judge(one_lucky_bar, 0 * one_lucky_bar, 252, Trials()).label == "inconclusive"
