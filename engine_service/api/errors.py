"""Turns a fault into a canonical status with `google.rpc.ErrorInfo`."""

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode
from grpc_status import rpc_status

from engine_service.core.faults import Fault
from engine_service.core.findings import InvalidGraph
from ripresa.v1.engine_service_pb2 import ValidateResponse
from ripresa.v1.reason_pb2 import Reason

# Any other reason is `INVALID_ARGUMENT`.
_CODES = {
    Reason.REASON_TOKEN_MISSING: StatusCode.UNAUTHENTICATED,
    Reason.REASON_TOKEN_INVALID: StatusCode.UNAUTHENTICATED,
    Reason.REASON_PERMISSION_DENIED: StatusCode.PERMISSION_DENIED,
    Reason.REASON_FLOW_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.REASON_RUN_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.REASON_APPROVAL_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.REASON_APPROVAL_SETTLED: StatusCode.FAILED_PRECONDITION,
    Reason.REASON_REQUEST_ID_REUSED: StatusCode.ALREADY_EXISTS,
    Reason.REASON_VERSION_CONFLICT: StatusCode.ABORTED,
    Reason.REASON_GRAPH_UNREADABLE: StatusCode.FAILED_PRECONDITION,
    Reason.REASON_CONTINUATION_UNREADABLE: StatusCode.FAILED_PRECONDITION,
    Reason.REASON_STORE_UNAVAILABLE: StatusCode.UNAVAILABLE,
    Reason.REASON_ENGINE_STOPPING: StatusCode.UNAVAILABLE,
    Reason.REASON_INTERNAL: StatusCode.INTERNAL,
}

# A status travels in the trailers, and clients drop the whole of them at about 8 KiB.
_MESSAGE_BYTES = 800
_FINDINGS_BYTES = 4_000


def status_of(fault: Fault) -> grpc.Status:
    message = fault.message
    if len(encoded := message.encode()) > _MESSAGE_BYTES:
        more = "… (Validate lists them all)" if isinstance(fault, InvalidGraph) else "…"
        message = encoded[:_MESSAGE_BYTES].decode(errors="ignore") + more
    code = _CODES.get(fault.reason, StatusCode.INVALID_ARGUMENT)
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(
            reason=Reason.Name(fault.reason), domain="ripresa", metadata=fault.metadata
        )
    )
    if isinstance(fault, InvalidGraph):
        status.details.add().Pack(_first_findings(fault))
    return rpc_status.to_status(status)


def _first_findings(invalid: InvalidGraph) -> ValidateResponse:
    response = ValidateResponse()
    for finding in sorted(invalid.findings, key=lambda each: each.severity):
        if response.ByteSize() + finding.ByteSize() > _FINDINGS_BYTES:
            break
        response.findings.append(finding)
    return response
