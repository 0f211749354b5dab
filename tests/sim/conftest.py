import pytest

from tradewind.runtime import cache_compilations


@pytest.fixture(autouse=True)
def cached_programs():
    cache_compilations()
