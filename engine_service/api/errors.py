"""Turns a fault into a canonical status with `google.rpc.ErrorInfo`."""

from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode

from engine_service.core.faults import Fault
from engine_service.core.findings import InvalidGraph, RefusedFor
from engine_service.logs import log
from engine_service.messages import explain, reason_sentence
from ripresa import options
from ripresa.v1.continuation_pb2 import Continuation
from ripresa.v1.engine_service_pb2 import ValidateResponse
from ripresa.v1.graph_pb2 import Finding, Graph
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Failure
from ripresa.v1.run_service_pb2 import Refusal

_CODES = {each.number: options.status_of(each) for each in Reason.DESCRIPTOR.values if each.number}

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
    code = StatusCode.INVALID_ARGUMENT if isinstance(fault, InvalidGraph) else _CODES[fault.reason]
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(
            reason=Reason.Name(fault.reason), domain="ripresa", metadata=fault.metadata
        )
    )
    if isinstance(fault, RefusedFor):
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


def _first_findings(refused: RefusedFor, language: str) -> ValidateResponse:
    response = ValidateResponse()
    for finding in sorted(refused.findings, key=lambda each: each.severity):
        response.findings.append(finding)
        translate(response.findings[-1], language)
        if response.ByteSize() > _FINDINGS_BYTES:
            del response.findings[-1]
            break
    return response
