"""Trade through seeded faults at both stand-ins. It stops at the first doubled or lost order.

python -m benchmarks.live_faults [FAULTS]
"""

import itertools
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.live import accounts, standins
from tests.live.faults import campaign


def main(least=1000):
    faults, orders = Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(standins.ENVIRONMENT)
        accounts.trained().save(model := Path(folder, "model.tw"))
        for seed in itertools.count():
            if faults.total() >= least:
                break
            kind = (standins.AlpacaVenue, standins.BinanceVenue)[seed % 2]
            os.environ["TRADEWIND_DATA_DIR"] = str(Path(folder, f"user-{seed}"))
            counts, decided = campaign(Path(folder, str(seed)), model, kind, seed, bars=20)
            faults, orders = faults + counts, orders + Counter(order.status for order in decided)
    print(f"{faults.total():,} faults: {dict(faults.most_common())}")
    print(f"{orders.total():,} orders: {dict(orders.most_common())}")
    print("None was doubled or lost, and the journal agreed with the broker after every bar.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
