"""Turns a fault into a canonical status with `google.rpc.ErrorInfo`."""

from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode

from engine_service.core.faults import Fault
from engine_service.core.findings import InvalidGraph
from engine_service.logs import log
from engine_service.messages import explain, reason_sentence
from ripresa.v1.continuation_pb2 import Continuation
from ripresa.v1.engine_service_pb2 import ValidateResponse
from ripresa.v1.graph_pb2 import Finding, Graph
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Failure
from ripresa.v1.run_service_pb2 import Refusal

# Any other reason is `INVALID_ARGUMENT`.
_CODES = {
    Reason.REASON_TOKEN_MISSING: StatusCode.UNAUTHENTICATED,
    Reason.REASON_TOKEN_INVALID: StatusCode.UNAUTHENTICATED,
    Reason.REASON_PERMISSION_DENIED: StatusCode.PERMISSION_DENIED,
    Reason.REASON_FLOW_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.REASON_RUN_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.REASON_APPROVAL_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.REASON_MEMBER_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.REASON_TOKEN_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.REASON_CONNECTION_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.REASON_NOT_ELIGIBLE: StatusCode.PERMISSION_DENIED,
    Reason.REASON_ORGANISATION_EXISTS: StatusCode.ALREADY_EXISTS,
    Reason.REASON_KEY_IN_USE: StatusCode.ALREADY_EXISTS,
    Reason.REASON_OVERLOADED: StatusCode.RESOURCE_EXHAUSTED,
    Reason.REASON_MAILBOX_FULL: StatusCode.RESOURCE_EXHAUSTED,
    Reason.REASON_LAST_ADMIN: StatusCode.FAILED_PRECONDITION,
    Reason.REASON_VOTE_CAST: StatusCode.FAILED_PRECONDITION,
    Reason.REASON_RUN_ENDED: StatusCode.FAILED_PRECONDITION,
    Reason.REASON_SUBFLOW_ONLY: StatusCode.FAILED_PRECONDITION,
    Reason.REASON_RETRY_REFUSED: StatusCode.FAILED_PRECONDITION,
    Reason.REASON_SECRET_KEY_MISSING: StatusCode.FAILED_PRECONDITION,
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


def status_of(error: Exception, rpc: str, language: str) -> status_pb2.Status:
    if isinstance(error, Fault):
        fault = error
    else:
        log.error("%s broke", rpc, exc_info=error)
        fault = Fault(Reason.REASON_INTERNAL, "a fault in the engine; its log has the details")
    message = explain(language, fault.reason, fault.message)
    if len(encoded := message.encode()) > _MESSAGE_BYTES:
        more = "… (Validate lists more)" if isinstance(fault, InvalidGraph) else "…"
        message = encoded[:_MESSAGE_BYTES].decode(errors="ignore") + more
    code = StatusCode.INVALID_ARGUMENT
    if not isinstance(fault, InvalidGraph):
        code = _CODES.get(fault.reason, code)
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(
            reason=Reason.Name(fault.reason), domain="ripresa", metadata=fault.metadata
        )
    )
    if isinstance(fault, InvalidGraph):
        status.details.add().Pack(_first_findings(fault, language))
    sentence = reason_sentence(language, fault.reason)
    status.details.add().Pack(error_details_pb2.LocalizedMessage(locale=language, message=sentence))
    return status


def translate(message: Message, language: str) -> None:
    """Puts every failure, finding and refusal inside a reply into the caller's language."""
    if isinstance(message, Failure | Finding | Refusal):
        message.message = explain(language, message.reason, message.message)
    elif not isinstance(message, Graph | Continuation):
        for field, value in message.ListFields():
            if field.message_type and not field.message_type.GetOptions().map_entry:
                for part in value if field.is_repeated else [value]:
                    translate(part, language)


def _first_findings(invalid: InvalidGraph, language: str) -> ValidateResponse:
    response = ValidateResponse()
    for finding in sorted(invalid.findings, key=lambda each: each.severity):
        response.findings.append(finding)
        translate(response.findings[-1], language)
        if response.ByteSize() > _FINDINGS_BYTES:
            del response.findings[-1]
            break
    return response
