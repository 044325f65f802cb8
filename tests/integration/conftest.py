"""For tests of single HTTP attempts, against a raw socket."""

import pytest

from tests.support.wire import Caller, Wire


@pytest.fixture(scope="module")
def wire():
    with Wire() as server:
        yield server


@pytest.fixture(scope="module")
def caller():
    with Caller() as opened:
        yield opened


@pytest.fixture
def attempt(wire, caller):
    """Sends a POST, and gives what became of it."""

    def attempt(*answers, method="POST", **fields):
        wire.will_answer(*answers)
        return caller(f"{wire.origin}/a%2Fb/first", method=method, **fields)

    return attempt
