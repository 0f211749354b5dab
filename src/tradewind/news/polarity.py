"""Which labels mean good news and which bad. Data sets number them every way."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from tradewind.errors import UserError, unknown
from tradewind.news.classifier import Polarity
from tradewind.news.texts import tidy_label

_GOOD = re.compile(r"((very|somewhat|strong(ly)?)[-_ ]?)?(pos(itive)?|bull(ish)?|good|up|buy)", re.IGNORECASE)
_BAD = re.compile(
    r"((very|somewhat|strong(ly)?)[-_ ]?)?(neg(ative)?|bear(ish)?|bad|down|sell)", re.IGNORECASE
)
_NEUTRAL = re.compile(r"neu(tral)?|mixed|hold|flat|other")
_PROBES = (
    ("Shares surge as earnings beat estimates", "Shares plunge as earnings miss estimates"),
    ("Stock upgraded to buy, target raised", "Stock downgraded to sell, target cut"),
    ("Profit rises on strong demand", "Profit falls on weak demand"),
    ("Sales up, stock jumps and gains", "Sales down, stock drops and slumps"),
    ("Great results, record growth, shares soar", "Terrible results, heavy losses, shares tumble"),
)
_PLAIN = 0.25  # the mean change in a label's probability, between the good and the bad probes


def factor(label: str) -> int:
    """What turns the confidence in a label into a score: -1 if it says bad news, 0 if neutral, and else 1."""
    label = tidy_label(label)
    return -1 if _BAD.fullmatch(label) else 0 if _NEUTRAL.fullmatch(label) else 1


def named(labels: Sequence[str], positive: Sequence[str], negative: Sequence[str]) -> Polarity | None:
    """What the user said, or else what the labels' own names or signs say."""
    for label in (*positive, *negative):
        if label not in labels:
            raise unknown("label", label, labels)
    if both := set(positive) & set(negative):
        raise UserError(f"The label {min(both)!r} cannot be both positive and negative.")
    if bool(positive) != bool(negative):
        raise UserError("Give both --positive and --negative, or neither.")
    good, bad = (tuple(filter(words.fullmatch, labels)) for words in (_GOOD, _BAD))
    if all(re.fullmatch(r"-?\d+", label) for label in labels):
        good, bad = (tuple(label for label in labels if int(label) * sign > 0) for sign in (1, -1))
    if positive:
        good, bad = tuple(positive), tuple(negative)
    return Polarity(good, bad) if good and bad else None


def probed(labels: Sequence[str], probabilities: Callable[[Sequence[str]], np.ndarray]) -> Polarity:
    """The labels that a model gives to plainly good and plainly bad English headlines, if it tells them apart."""
    good, bad = (probabilities(texts).mean(axis=0) for texts in zip(*_PROBES, strict=True))
    lean = good - bad
    if min(lean.max(), -lean.min()) < _PLAIN:
        return Polarity((), ())
    return Polarity((labels[int(lean.argmax())],), (labels[int(lean.argmin())],))
