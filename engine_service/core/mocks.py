"""What a mock answers, and when. To an effect, that is the same as the real client would."""

from datetime import datetime, timedelta
from typing import NamedTuple

from engine_service.core import limits, needs
from engine_service.core.faults import Fault, short_name
from engine_service.core.needs import Answer, Effect, Reply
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
from engine_service.core.people import GROUP, is_group
from engine_service.core.schemas import Schema
from engine_service.core.statuses import is_success, retry_after
from engine_service.core.times import ZERO, write_time
from engine_service.core.values import Json, as_text, decode, read_payload
from ripresa.v1.approval_service_pb2 import DECISION_APPROVE
from ripresa.v1.engine_service_pb2 import Mock
from ripresa.v1.reason_pb2 import Reason

GRPC_ERRORS = (
    *("CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND"),
    *("ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION"),
    *("ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS"),
    "UNAUTHENTICATED",
)


class Mocked(NamedTuple):
    answer: Answer
    at: datetime
    # Whether a real run would park for it.
    parks: bool = False


class BadStatus(Exception):
    """A mistake in the test: a `status` that no server could have sent."""


class BadForm(Exception):
    """A mistake in the test, which a real approver would have been made to correct."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def answer(need: needs.Need, mock: Mock, failures: int, now: datetime) -> Mocked | None:
    """For a visit that has had this many failed attempts. `None` if the mock does not suit it."""
    if mock.attempts and isinstance(need, Effect) and not mock.WhichOneof("outcome"):
        mock = mock.attempts[min(failures, len(mock.attempts) - 1)]
    if mock.attempts or not 0 <= mock.after.seconds <= limits.MOST_WAIT.total_seconds():
        return None
    kind = mock.WhichOneof("outcome")
    at = now + timedelta(0, mock.after.seconds, max(mock.after.nanos, 0) // 1_000)
    if isinstance(need, Effect):
        if kind == "timeout" or (kind and at > now + need.timeout):
            return Mocked(_failure(Reason.REASON_EFFECT_TIMEOUT, need.request), now + need.timeout)
        given = _attempt(need, mock, at)
        return Mocked(given, at) if given else None
    is_late = kind == "timeout" or at > need.until
    match need, kind:
        case needs.Listen(), "timeout" | "output_json" | "error" if is_late:
            return Mocked(needs.Silence(), need.until, parks=True)
        case _, "error" if error := error_of(mock):
            return Mocked(error, at, parks=at > now)
        case needs.Question() as question, "timeout" | "decision" if mock.timeout or mock.decision:
            verdict = _verdict(question, None if is_late else mock, at)
            return Mocked(verdict, question.until if is_late else at, parks=True)
        case needs.Listen(name), "output_json":
            return Mocked(Reply(output_of(mock), {"name": name}), at, parks=at > now)
        case needs.Call(flow), "output_json":
            return Mocked(Reply(output_of(mock), {"flow": flow}), at, parks=at > now)
    return None


def _verdict(question: needs.Question, mock: Mock | None, at: datetime) -> needs.Verdict:
    """With no mock, the deadline decides."""
    if len(members := _deciders(question, at)) < question.quorum:
        message = f"it needs {question.quorum} to approve, and names {len(members)}"
        raise Fault(Reason.REASON_QUORUM_UNREACHABLE, message)
    if mock is None:
        return needs.Verdict(question.outcome_on_timeout, True, [])
    approves = mock.decision == DECISION_APPROVE
    form = read_payload("the mock's form", mock.form_json.encode() or b"{}")
    if question.form and (approves or mock.form_json):
        try:
            Schema(decode(question.form)).check("form", form, Reason.REASON_FORM_INVALID)
        except Fault as fault:
            raise BadForm(fault) from None
    decisions = [
        needs.decision(member, approves, write_time(at), "", form)
        for member in members[: question.quorum if approves else 1]
    ]
    return needs.Verdict("approved" if approves else "rejected", False, decisions)


def _deciders(question: needs.Question, at: datetime) -> list[str]:
    """Those who were asked last vote first. A test has no directory, so groups are made up."""
    escalations = question.escalations
    names = [name for each in reversed(escalations) if each.at <= at for name in each.to]
    names += [f"{GROUP}approver"] if question.approvers is None else question.approvers
    names += [name for each in escalations for name in each.to]
    members = list[str]()
    for name in paced(names):
        made_up = (f"{name.removeprefix(GROUP)}{n + 1}" for n in range(question.quorum))
        members += made_up if is_group(name) else [name]
    return list(dict.fromkeys(members))


def _attempt(effect: Effect, mock: Mock, now: datetime) -> Reply | Fault | None:
    match mock.WhichOneof("outcome"), effect.request:
        case "output_json", request:
            return _reply(request, output_of(mock), now)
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
        case needs.MailRequest(to=to, emails=emails):
            recipients = [*(["*"] if to is None else to), *emails]
            return Reply(output, {"recipients": ", ".join(recipients) or "-"})


def _http_reply(request: str, output: Json, now: datetime) -> Reply | Fault:
    given, pause = output if type(output) is dict else {}, ZERO
    if type(headers := given.get("headers")) is dict:
        given["headers"] = {name.lower(): value for name, value in paced(headers.items())}
        pause = retry_after(as_text(given["headers"].get("retry-after", "")), now)
    if type(status := given.get("status", 200)) is not int:
        raise BadStatus
    if not is_success(status):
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
