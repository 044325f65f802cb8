"""Fixtures that give a user's own tests a real engine. pytest loads this by its entry point.

It does so for every project beside which Ripresa is installed, so the rest is imported on use.
"""

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ripresa import Client
    from ripresa_cli.sandbox import Organisation, Sandbox


@pytest.fixture(scope="session")
def ripresa_settings() -> Mapping[str, str]:
    """Override this to set `RIPRESA_*` variables for the engine and the worker."""
    return {}


@pytest.fixture(scope="session")
def ripresa_stack(
    ripresa_settings: Mapping[str, str], tmp_path_factory: pytest.TempPathFactory
) -> Iterator["Sandbox"]:
    """A private PostgreSQL, an engine and a worker, for the whole session."""
    from contextlib import ExitStack

    from ripresa_cli.sandbox import sandbox

    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            # PostgreSQL's client library reads its own variables, and one of them names a host.
            _hide(patch, "RIPRESA_", "PG", "OTEL_")
            folder = tmp_path_factory.mktemp("ripresa")
            started = stack.enter_context(sandbox(folder, {**os.environ, **ripresa_settings}))
        yield started


@pytest.fixture
def ripresa_organisation(ripresa_stack: "Sandbox") -> Iterator["Organisation"]:
    """An empty organisation. Meanwhile `ripresa.Client()` and the `ripresa` command call it."""
    with ripresa_stack.organisation() as organisation, pytest.MonkeyPatch.context() as patch:
        _hide(patch, "RIPRESA_")
        patch.setenv("RIPRESA_ADDRESS", organisation.address)
        patch.setenv("RIPRESA_TOKEN", organisation.token)
        yield organisation


@pytest.fixture
def ripresa_client(ripresa_organisation: "Organisation") -> "Client":
    """A client in an empty organisation, for a member with every role."""
    return ripresa_organisation.client


def _hide(patch: pytest.MonkeyPatch, *prefixes: str) -> None:
    """The user's own settings are meant for another installation, which may be production."""
    for name in list(os.environ):
        if name.startswith(prefixes) and name != "RIPRESA_POSTGRES_BIN":
            patch.delenv(name)
