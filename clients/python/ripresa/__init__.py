"""Ripresa for Python callers.

    with ripresa.Client() as client:
        run = client.run("refund", {"amount": 250})

`AsyncClient` has the same methods, to be awaited. `Agent` makes functions the commands of `action`
nodes. `ripresa.v1` holds the gRPC stubs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ripresa.constants import DEFAULT_ADDRESS as DEFAULT_ADDRESS
from ripresa.constants import DEFAULT_PORT as DEFAULT_PORT
from ripresa.constants import LARGEST_REQUEST as LARGEST_REQUEST

if TYPE_CHECKING:
    from ripresa.agents.agent import Agent as Agent
    from ripresa.agents.calls import Call as Call
    from ripresa.agents.calls import Refuse as Refuse
    from ripresa.agents.calls import TryAgain as TryAgain
    from ripresa.async_client import AsyncClient as AsyncClient
    from ripresa.bulk import Result as Result
    from ripresa.client import Client as Client
    from ripresa.errors import AlreadyExists as AlreadyExists
    from ripresa.errors import Conflict as Conflict
    from ripresa.errors import Error as Error
    from ripresa.errors import Invalid as Invalid
    from ripresa.errors import NotAllowed as NotAllowed
    from ripresa.errors import NotFound as NotFound
    from ripresa.errors import Timeout as Timeout
    from ripresa.errors import Unavailable as Unavailable
    from ripresa.files.flow import load_flow as load_flow
    from ripresa.files.mistakes import ReadError as ReadError
    from ripresa.files.writing import dump_flow as dump_flow
    from ripresa.findings import Finding as Finding
    from ripresa.operations.arguments import Key as Key
    from ripresa.results import Approval as Approval
    from ripresa.results import Flow as Flow
    from ripresa.results import Run as Run
    from ripresa.results import RunFailed as RunFailed
    from ripresa.results import StandIn as StandIn
    from ripresa.results import Step as Step
    from ripresa.results import Waiting as Waiting
    from ripresa.tls import Tls as Tls

# The module that defines each of those names.
_MODULES = {
    name: module
    for module, names in {
        "agents.agent": "Agent",
        "agents.calls": "Call Refuse TryAgain",
        "async_client": "AsyncClient",
        "bulk": "Result",
        "client": "Client",
        "errors": "AlreadyExists Conflict Error Invalid NotAllowed NotFound Timeout Unavailable",
        "files.flow": "load_flow",
        "files.mistakes": "ReadError",
        "files.writing": "dump_flow",
        "findings": "Finding",
        "operations.arguments": "Key",
        "tls": "Tls",
        "results": "Approval Flow Run RunFailed StandIn Step Waiting",
    }.items()
    for name in names.split()
}


def __getattr__(name: str) -> object:
    # On first use, so that whoever wants only the messages in `ripresa.v1` does not load gRPC.
    if name not in _MODULES:
        raise AttributeError(f"module 'ripresa' has no attribute {name!r}")
    return getattr(import_module(f"ripresa.{_MODULES[name]}"), name)
