import pytest

import tradewind
from tests.markets import QUICK, TEST_START, small


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """The small study, run in this process: (results, folder)."""
    folder = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRADEWIND_DATA_DIR", str(tmp_path_factory.mktemp("user")))
        return tradewind.run(small(), test_start=TEST_START, workers=1, out=folder, **QUICK), folder


@pytest.fixture(scope="session")
def prices(tmp_path_factory):
    path = tmp_path_factory.mktemp("prices") / "small.parquet"
    small().to_frame().to_parquet(path)
    return path
