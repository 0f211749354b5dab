import pytest

from tests.live import accounts, standins


@pytest.fixture(autouse=True)
def stand_in_keys(monkeypatch):
    """A developer's real keys never reach a test."""
    for name, value in standins.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def model():
    return accounts.trained()


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.tw"
    model.save(path)
    return path


@pytest.fixture
def alpaca():
    pytest.importorskip("alpaca")
    with standins.serve(standins.AlpacaVenue()) as venue:
        yield venue


@pytest.fixture
def binance():
    pytest.importorskip("ccxt")
    with standins.serve(standins.BinanceVenue()) as venue:
        yield venue


@pytest.fixture(params=["alpaca", "binance"])
def venue(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def account(tmp_path, model_file):
    """Makes the test's account."""
    return lambda *arguments, **settings: accounts.Account(
        tmp_path / "account", model_file, *arguments, **settings
    )
