import pytest

from tests.lab.room import Room, lacking


@pytest.fixture(scope="module")
def room():
    """Four PCs and the head. The tests of a module that uses it run in the head's network."""
    if reason := lacking():
        pytest.skip(reason)
    with Room(4) as room:
        yield room
