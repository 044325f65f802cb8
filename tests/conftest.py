import gc
import os
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from hypothesis import HealthCheck, settings

from ripresa_cli.local.postgres import private_postgres
from tests.support.mock import Mock
from tests.support.rig import Rig

# Containers often set this. The tests start hundreds of Python processes, and without cached
# bytecode each would take twice as long to start.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # What has been loaded lives for good, and the collector would go through it again and again.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """A server that no test stops, so it need not wait for the disk."""
    with private_postgres(tmp_path_factory.mktemp("postgres")) as server:
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET fsync = off")
            connection.execute("SELECT pg_reload_conf()")
        yield server


@pytest.fixture
def rig(postgres, tmp_path):
    """For a test that breaks things, or wants clocks of its own."""
    with Rig(postgres.url, tmp_path, forks=True) as rig:
        yield rig
    for log in sorted(tmp_path.glob("*.log")):
        print(f"--- {log.name}\n{log.read_text()}")


@pytest.fixture(scope="session")
def shared(postgres, tmp_path_factory):
    """One engine and worker for the tests that break nothing. A pause over 0.3 s parks."""
    with Rig(postgres.url, tmp_path_factory.mktemp("shared")) as rig:
        rig.up(inline_delay_seconds=0.3)
        yield rig


@pytest.fixture
def organisation():
    return f"org-{uuid.uuid4().hex}"


@pytest.fixture
def client(shared, organisation):
    return shared.client(organisation=organisation)


@pytest.fixture(scope="session")
def mock():
    with Mock() as server:
        yield server


@pytest.fixture
def aside():
    """Makes a call in another thread, and gives its future."""
    pool = ThreadPoolExecutor(8)
    yield pool.submit
    pool.shutdown(wait=False)
