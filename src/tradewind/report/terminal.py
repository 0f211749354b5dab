from pathlib import Path

import pandas as pd

from tradewind.report.results import Results


def show(results: Results, out: Path | None = None) -> None:
    print(pd.DataFrame(results.summary["strategies"]).T.to_string())
