"""The command line's calls to an engine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status

from ripresa.v1.admin_service_pb2_grpc import AdminServiceStub
from ripresa.v1.approval_service_pb2_grpc import ApprovalServiceStub
from ripresa.v1.engine_service_pb2_grpc import EngineServiceStub
from ripresa.v1.flow_service_pb2_grpc import FlowServiceStub
from ripresa.v1.run_pb2 import Step
from ripresa.v1.run_service_pb2 import ListStepsRequest
from ripresa.v1.run_service_pb2_grpc import RunServiceStub
from ripresa_cli.local import discovery
from ripresa_cli.output import Problem
from ripresa_cli.settings import DEFAULT_ADDRESS, clean_token, language

_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.initial_reconnect_backoff_ms", 100)]


def open_channel(address: str) -> grpc.Channel:
    # A pool of its own, or a new channel would inherit an old one's wait before reconnecting.
    return grpc.insecure_channel(address, [*_OPTIONS, ("grpc.use_local_subchannel_pool", 1)])


class Connection:
    def __init__(self, channel: grpc.Channel, token: str, **headers: str) -> None:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        channel = grpc.intercept_channel(
            channel, _Headers({"authorization": f"Bearer {token}", **named})
        )
        self.admin = AdminServiceStub(channel)
        self.engine = EngineServiceStub(channel)
        self.flows = FlowServiceStub(channel)
        self.runs = RunServiceStub(channel)
        self.approvals = ApprovalServiceStub(channel)

    def steps(self, run_id: str) -> list[Step]:
        return list(pages(self.runs.ListSteps, ListStepsRequest(run_id=run_id)))


def pages(method: Callable[[Any], Any], request: Any) -> Iterator[Any]:
    """Every item of a list, fetched a page at a time."""
    while True:
        page = method(request)
        yield from getattr(page, page.DESCRIPTOR.fields[0].name)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


@contextmanager
def connect(address: str, token: str) -> Iterator[Connection]:
    """Where no address is given, uses a running `ripresa dev`. Its token goes to it alone."""
    if (dev := discovery.find()) and address in ("", dev.address):
        address, token = dev.address, token or dev.token
    if not token:
        raise Problem("start `ripresa dev`, or set RIPRESA_ADDRESS and RIPRESA_TOKEN")
    address = address or DEFAULT_ADDRESS
    with open_channel(address) as channel:
        try:
            yield Connection(channel, clean_token(token), accept_language=language())
        except grpc.RpcError as error:
            raise Problem(_explain(error, address)) from None


def reason_of(error: Any) -> str:
    """The reason in an error's details, as flows spell it. Empty if it has none."""
    status, info = rpc_status.from_call(error), ErrorInfo()
    for detail in status.details if status else ():
        detail.Unpack(info)
    return str(info.reason).removeprefix("REASON_").lower()


def _explain(error: grpc.RpcError, address: str) -> str:
    if reason := reason_of(error):
        return f"{error.details()} [{reason}]"
    if error.code() == grpc.StatusCode.UNAVAILABLE:
        return f"no engine answers at {address}"
    return f"{error.details()} [{error.code().name}]"


class _Headers(grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor):
    def __init__(self, headers: dict[str, str]) -> None:
        self._metadata = headers.items()

    def intercept_unary_unary(
        self, continuation: Any, client_call_details: Any, request: Any
    ) -> Any:
        metadata = [*self._metadata, *(client_call_details.metadata or ())]
        return continuation(client_call_details._replace(metadata=metadata), request)

    intercept_unary_stream = intercept_unary_unary
