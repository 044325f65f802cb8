"""For the tests of deploy/. `make containers` builds the image, and then runs them on a network
of their own that has only loopback. So the services keep the ports that their files give them.
"""

import contextlib
import os
import socket

import pytest

from tests.deploy.containers import HOME, Containers
from tests.support.proxy import Proxy
from tests.support.rig import new_database


@pytest.fixture(scope="session", autouse=True)
def tools():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run them with `make containers`"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(HOME / "tools/bin"), prepend=os.pathsep)
        patch.setenv("CONTAINERS_STORAGE_CONF", str(HOME / "storage.conf"))
        yield


@pytest.fixture
def database_url(postgres):
    """Of an empty database, over TCP, as a container cannot see the server's socket."""
    with contextlib.closing(Proxy(new_database(postgres.url))) as proxy:
        yield proxy.url


@pytest.fixture
def containers(tmp_path):
    with Containers(tmp_path) as containers:
        yield containers
