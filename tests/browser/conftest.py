import os
from pathlib import Path

import pytest

from tests.browser import driver


def pytest_collection_modifyitems(items):
    """Every wait here has a deadline of its own. On a loaded machine they add up to more than usual."""
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.timeout(900))


# Playwright keeps an event loop running on this thread, so it must stop before other tests start theirs.
@pytest.fixture(scope="package")
def browser():
    if driver.CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    with driver.chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def lab(browser, tmp_path_factory):
    with driver.Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab
