"""Who belonged to the well-known indices."""

import re
from typing import NamedTuple

import pandas as pd

from tradewind.data.spelling import spelling

NAMES = ("dow30", "nasdaq100", "sp500", "csi300", "csi500", "sse50", "hsi")
_ALIASES = {"djia": "dow30", "dowjones": "dow30", "hangseng": "hsi"}
# Before these years the history lacks over 2% of the members, nearly all of them ones that later left.
_WHOLE_FROM = {"dow30": 1992, "nasdaq100": 2006, "sp500": 2010, "csi300": 2005, "csi500": 2007}

# No open history of these two is known, so each is one day's list.
# BaoStock's list of the members on 2026-08-24.
_SSE50 = """
600028 600030 600031 600036 600050 600089 600111 600150 600183 600276 600309 600406 600519 600760 600809
600887 600900 600930 601012 601088 601127 601166 601211 601288 601318 601328 601398 601600 601601 601628
601658 601668 601688 601728 601857 601888 601899 601919 601988 603019 603259 603501 603986 603993 688008
688012 688041 688111 688256 688981
"""
# The list filed under September 2026 at github.com/yfiua/index-constituents.
_HSI = """
1 2 3 5 6 11 12 16 27 66 101 175 241 267 285 288 291 300 316 322 386 388 669 688 700 728 762 823 836 857 868
881 883 939 941 960 968 981 992 1024 1038 1044 1088 1093 1099 1109 1113 1177 1209 1211 1299 1378 1398 1810
1876 1928 1929 1997 2015 2020 2057 2269 2313 2318 2319 2331 2359 2382 2388 2618 2628 2688 2899 3690 3692 3968
3988 6618 6690 6862 9618 9633 9888 9901 9961 9988 9992 9999
"""
_LISTS = {"sse50": (_SSE50, ".SS", "August 2026"), "hsi": (_HSI, ".HK", "September 2026")}


class Universe(NamedTuple):
    name: str
    spells: pd.DataFrame
    """`symbol`, `start` (the first day in) and `end` (the first day out); NaT where a spell is open."""
    bias: str | None = None
    """Why it holds only survivors, if it does."""
    whole_from: int = 0
    """The year from which its history is complete."""
    renamed: tuple[tuple[str, str, pd.Timestamp], ...] = ()
    """Old symbol, new symbol and date."""


def find(name: str) -> str | None:
    """The index that `name` means, if any: `S&P 500` is `sp500`."""
    plain = re.sub(r"[ &_-]", "", name.lower())
    return plain if plain in NAMES else _ALIASES.get(plain)


def index(name: str) -> Universe:
    """The members of one of `NAMES`."""
    if name in _LISTS:
        codes, exchange, month = _LISTS[name]
        spells = pd.DataFrame({"symbol": [spelling(code + exchange) for code in codes.split()]})
        return Universe(name, spells.assign(start=pd.NaT, end=pd.NaT), f"is the list of {month} alone")
    import index_constitution

    history = index_constitution.history(name)
    spells = pd.DataFrame(
        {"symbol": history["symbol"].map(spelling), "start": history["opt-in"], "end": history["opt-out"]}
    )
    events = index_constitution.events(name).query("event_type == 'ticker_change'").sort_values("event_date")
    renamed = zip(
        events["old_symbol"].map(spelling),
        events["new_symbol"].map(spelling),
        events["event_date"],
        strict=True,
    )
    return Universe(name, spells, whole_from=_WHOLE_FROM[name], renamed=tuple(renamed))
