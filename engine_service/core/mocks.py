"""What a mock makes of an attempt at an effect: the same as the real client would."""

from datetime import datetime

from engine_service.core import needs
from engine_service.core.faults import Fault, short_name
from engine_service.core.needs import Effect, Reply
from engine_service.core.outcomes import (
    FailedAttempt,
    Outcome,
    bad_code,
    bad_status,
    spoiled,
    unanswered,
    unsent,
)
from engine_service.core.paced import paced
from engine_service.core.statuses import is_success, retry_after
from engine_service.core.times import ZERO
from engine_service.core.values import Json, as_text, read_payload
from ripresa.v1.engine_service_pb2 import Mock
from ripresa.v1.reason_pb2 import Reason

GRPC_ERRORS = (
    *("CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND"),
    *("ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION"),
    *("ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS"),
    "UNAUTHENTICATED",
)


def attempt(effect: Effect, mock: Mock, now: datetime) -> Reply | Fault | None:
    """`None` if the mock does not suit the effect."""
    match mock.WhichOneof("outcome"), effect.request:
        case "output_json", request:
            return _reply(request, output_of(mock), now)
        case "timeout", _:
            return _failure(Reason.REASON_EFFECT_TIMEOUT, effect.request)
        case "error", request if error := error_of(mock):
            return _failure(error.reason, request)
        case "code", needs.AgentRequest(server, command) if mock.code in GRPC_ERRORS:
            return bad_code(mock.code, f"{command} on {server} answered {mock.code}, as mocked")
    return None


def output_of(mock: Mock) -> Json:
    return read_payload("the mock's output", mock.output_json.encode())


def error_of(mock: Mock) -> Fault | None:
    is_known = mock.error and mock.error in Reason.values()
    return Fault(mock.error, _as_mocked(mock.error)) if is_known else None


def _reply(request: needs.Request, output: Json, now: datetime) -> Reply | Fault:
    match request:
        case needs.HttpRequest(method, url):
            return _http_reply(f"{method} {url.raw_path}", output, now)
        case needs.AgentRequest(server, command):
            return Reply(output, {"server": server, "command": command})
        case needs.MailRequest(to=to):
            return Reply(output, {"recipients": ", ".join(to or "*")})


def _http_reply(request: str, output: Json, now: datetime) -> Reply | Fault:
    given, pause = output if type(output) is dict else {}, ZERO
    if type(headers := given.get("headers")) is dict:
        given["headers"] = {name.lower(): value for name, value in paced(headers.items())}
        pause = retry_after(as_text(given["headers"].get("retry-after", "")), now)
    if type(status := given.get("status", 200)) is int and not is_success(status):
        return bad_status(status, f"{request} answered {status}", output, pause)
    return Reply(output, {"request": request, "status": str(status)})


def _failure(reason: Reason.ValueType, request: needs.Request) -> FailedAttempt:
    message = _as_mocked(reason)
    nobody: dict[str, Json] = {"recipients": []}
    match reason:
        case Reason.REASON_CONNECTION_FAILED:
            return unsent(reason, message)
        case Reason.REASON_EFFECT_TIMEOUT if isinstance(request, needs.MailRequest):
            # A silent mail server is one more way for a mail to fail.
            reason = Reason.REASON_MAIL_FAILED
            return FailedAttempt(reason, message, Outcome.UNKNOWN, nobody, final=False)
        case Reason.REASON_EFFECT_TIMEOUT:
            return unanswered(reason, message)
        case Reason.REASON_MAIL_FAILED:
            return FailedAttempt(reason, message, Outcome.NOT_HAPPENED, nobody, final=False)
        case Reason.REASON_AGENT_ERROR:
            return bad_code("UNKNOWN", message)
        case Reason.REASON_HTTP_STATUS:
            return bad_status(400, message, {"status": 400, "headers": {}, "body": None}, ZERO)
        case Reason.REASON_EFFECT_OUTCOME_UNKNOWN:
            return unanswered(reason, message, final=True)
        case Reason.REASON_PAYLOAD_INVALID | Reason.REASON_PAYLOAD_TOO_LARGE:
            if isinstance(request, needs.HttpRequest):  # No status can be read from such a reply.
                return unanswered(reason, message, final=True)
            return spoiled(reason, message, {}, final=True)
    return unsent(reason, message, final=True)


def _as_mocked(reason: Reason.ValueType) -> str:
    return f"{short_name(reason)}, as mocked"
