"""Made-up headlines whose tone is plain."""

import itertools

import pandas as pd

FIRMS = ("Acme", "Borealis", "Cobalt", "Dynamo", "Everest", "Fulcrum")
PHRASES = {
    "good": (
        "shares surge",
        "earnings beat estimates",
        "profit rises",
        "stock upgraded to buy",
        "gains on strong demand",
    ),
    "bad": (
        "shares plunge",
        "earnings miss estimates",
        "profit falls",
        "stock downgraded to sell",
        "drops on weak demand",
    ),
    "flat": (
        "holds meeting",
        "names director",
        "files report",
        "moves its office",
        "to present at conference",
    ),
}


def labelled(good="positive", bad="negative", flat="neutral"):
    names = {"good": good, "bad": bad, "flat": flat}
    rows = [
        (f"{firm} {phrase}", names[tone])
        for tone, phrases in PHRASES.items()
        for firm, phrase in itertools.product(FIRMS, phrases)
        if names[tone] is not None
    ]
    return pd.DataFrame(rows, columns=["text", "label"])
