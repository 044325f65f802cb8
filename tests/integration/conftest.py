"""For tests of the clients, of the console, and of single HTTP attempts against a raw socket."""

import pytest

import ripresa
from tests.support.openid import Provider
from tests.support.rig import Rig
from tests.support.shell import Shell
from tests.support.site import Site, Visitor
from tests.support.wire import Caller, Wire


@pytest.fixture
def shell(shared, client, tmp_path):
    return Shell(tmp_path, address=shared.engines[0].address, token=client.token)


@pytest.fixture
def ours(shared, client):
    """The Python client, as the same member as `client`."""
    with ripresa.Client(shared.engines[0].address, client.token) as ours:
        yield ours


@pytest.fixture(scope="session")
def provider(mock):
    return Provider(mock)


@pytest.fixture(scope="session")
def site(postgres, provider, tmp_path_factory):
    with Rig(postgres.url, tmp_path_factory.mktemp("site")) as rig:
        yield Site(rig, **provider.settings())


@pytest.fixture
def api(site, organisation):
    """A client behind the console, for ada of an organisation that is this test's alone."""
    return site.rig.client(organisation=organisation)


@pytest.fixture
def visitor(site, api):
    """That same ada, signed in."""
    return Visitor(site.url, api.token)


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
