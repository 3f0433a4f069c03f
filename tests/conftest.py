import secrets
from pathlib import Path

import pytest

import treereduce as tr
from treereduce.runtime.head import Head

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def _six_engines():
    with tr.Cluster(engines=6) as cluster:
        yield cluster


@pytest.fixture
def cluster(_six_engines):
    """Six real engines that tests share, back at full strength after each."""
    yield _six_engines
    for run in _six_engines.runs:
        run.cancel()
    _six_engines.reset()


@pytest.fixture
def cluster_name():
    """A new name. The cluster that takes it is ended after the test, even if it is detached."""
    name = f"test-{secrets.token_hex(4)}"
    yield name
    if head := Head.find(name):
        head.end()


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.exists():
        pytest.skip("the public test data is not beside the checkout")
    return SHARED_DATA
