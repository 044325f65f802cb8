"""What a call raises. Each error has the engine's `reason`, such as `flow_not_found`."""

import re
from collections.abc import Iterable
from typing import Any

from google.rpc.error_details_pb2 import ErrorInfo
from google.rpc.status_pb2 import Status
from grpc import StatusCode

from ripresa.findings import Finding
from ripresa.v1.engine_service_pb2 import ValidateResponse


class Error(Exception):
    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(f"{message} [{reason}]" if reason else message)
        self.message = message
        # Empty if the engine never answered.
        self.reason = reason
        self.metadata: dict[str, str] = {}
        # For a graph that was refused.
        self.findings: list[Finding] = []


class Invalid(Error):
    """The request is wrong, and would be again."""


class NotFound(Error):
    """The caller's organisation has no such thing."""


class AlreadyExists(Error):
    """A request id, a key or a name is taken."""


class NotAllowed(Error):
    """The token is no good, or its member may not do this."""


class Conflict(Error):
    """Things are not as the call needs them: the approval is settled, say, or the run has ended."""


class Unavailable(Error):
    """The engine was away, or overloaded, at every retry. The call may have taken effect."""


class Timeout(Error):
    """The call's `timeout` has passed. A run goes on all the same."""


_KINDS: dict[int, type[Error]] = {
    code.value[0]: kind
    for kind, codes in {
        Invalid: [StatusCode.INVALID_ARGUMENT],
        NotFound: [StatusCode.NOT_FOUND],
        AlreadyExists: [StatusCode.ALREADY_EXISTS],
        NotAllowed: [StatusCode.UNAUTHENTICATED, StatusCode.PERMISSION_DENIED],
        Conflict: [
            StatusCode.FAILED_PRECONDITION,
            StatusCode.ABORTED,
            StatusCode.RESOURCE_EXHAUSTED,
        ],
        # A server that is stopping cancels the calls that it has not begun.
        Unavailable: [StatusCode.UNAVAILABLE, StatusCode.CANCELLED],
        Timeout: [StatusCode.DEADLINE_EXCEEDED],
    }.items()
    for code in codes
}

# Why no engine answers, by what gRPC says of it. The first that matches is taken.
_CAUSES = {
    "hostname verification": ": TLS failed, as its certificate is for another name",
    "certificate_verify_failed": ": TLS failed, as its certificate is not trusted or has expired",
    "wrong_version_number": ": TLS failed, as it speaks plaintext",
    "ssl|tls|handshake|verification": ": TLS failed",
    "failed to connect.*socket closed": ": it hung up, as one does that needs TLS or a certificate",
}


def client_closed() -> Error:
    """Not `Unavailable`, which invites another try."""
    return Error("the client is closed")


def from_status(code: int, message: str, details: Iterable[Any]) -> Error:
    info, found = ErrorInfo(), ValidateResponse()
    for detail in details:
        detail.Unpack(info)
        detail.Unpack(found)
    reason = info.reason.removeprefix("REASON_").lower()
    error = (Unavailable if reason == "overloaded" else _KINDS.get(code, Error))(message, reason)
    error.metadata, error.findings = dict(info.metadata), list(map(Finding, found.findings))
    return error


def from_rpc(error: Any, address: str) -> Error:
    for name, value in error.trailing_metadata() or ():
        if name == "grpc-status-details-bin":
            status = Status.FromString(value)
            return from_status(status.code, status.message, status.details)
    if error.code() == StatusCode.UNAVAILABLE:
        details = error.details() or ""
        causes = (cause for sign, cause in _CAUSES.items() if re.search(sign, details, re.I))
        return Unavailable(f"no engine answers at {address}{next(causes, '')}")
    return from_status(error.code().value[0], error.details(), ())
