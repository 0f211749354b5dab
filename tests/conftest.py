import os
from pathlib import Path

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
# One compile cache for every test process, apart from the user's own.
os.environ.setdefault("TRADEWIND_CACHE_DIR", str(ROOT / ".test_cache"))


@pytest.fixture(autouse=True)
def private_user_data(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TRADEWIND_DATA_DIR", str(tmp_path_factory.mktemp("user")))


@pytest.fixture(autouse=True, scope="module")
def room_to_compile():
    """Each compiled program maps memory, and Linux allows a process about 65,000 maps."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        import jax

        jax.clear_caches()


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and specifications beside the checkout. Tests that use it skip without it."""
    path = ROOT.parent / "shared"
    if not (path / "data").is_dir():
        pytest.skip("no ../shared/data")
    return path


@pytest.fixture
def cli(capsys):
    """Run a command in this process; gives (status, standard output, standard error)."""
    from tradewind.cli import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return (status, *capsys.readouterr())

    return run
