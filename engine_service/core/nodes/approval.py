from collections.abc import Callable
from datetime import timedelta
from operator import attrgetter

from engine_service.core import limits
from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.instructions import Leave
from engine_service.core.needs import NodeFault, Question, Reply, Silence, Verdict
from engine_service.core.nodes.duration import Duration
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from engine_service.core.panel import Escalation
from engine_service.core.people import groups_in
from engine_service.core.values import as_text
from ripresa.text import write_duration
from ripresa.v1 import graph_pb2
from ripresa.v1.graph_pb2 import ApprovalNode, OnTimeout
from ripresa.v1.reason_pb2 import Reason

_ON_TIMEOUT = {OnTimeout.ON_TIMEOUT_APPROVE: "approved", OnTimeout.ON_TIMEOUT_SKIP: "skipped"}


class Approval(Node):
    def __init__(self, spec: ApprovalNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        fields.choice("on_timeout", spec.on_timeout, OnTimeout.values())
        self._title = fields.required_text("title", spec.title)
        self._plain_title = fields.as_name(self._title, as_text)
        self._description = fields.text("description", spec.description)
        self._deadline = fields.deadline(spec.deadline, least=timedelta(milliseconds=1))
        self._on_timeout = _ON_TIMEOUT.get(spec.on_timeout, "rejected")
        self._approvers = fields.member_names("approvers", spec.approvers)
        self._quorum = 1
        if spec.HasField("quorum"):
            self._quorum = fields.count("quorum", spec.quorum, limits.QUORUM)
        self._four_eyes = spec.four_eyes
        self._form = fields.schema("form", spec.form)
        self._remind_every = None
        if spec.remind_every:
            least = timedelta(seconds=1)
            self._remind_every = fields.duration("remind_every", spec.remind_every, least=least)
        fields.count("escalate", len(spec.escalate), limits.ESCALATIONS, least=0)
        self._escalations = [
            self._read_escalation(each, f"escalate[{index}]", fields)
            for index, each in enumerate(spec.escalate[: limits.ESCALATIONS])
        ]

        if spec.four_eyes and self._on_timeout == "approved":
            message = "with `on_timeout: approve`, waiting would get round the second pair of eyes"
            fields.error("four_eyes", Reason.REASON_FIELD_CONFLICT, message)
        named = fields.members
        names_all = spec.approvers and fields.names_all_members and not groups_in(named)
        if names_all and len(named) < self._quorum:
            message = f"it needs {self._quorum} approvers, and names {len(named)}"
            fields.error("quorum", Reason.REASON_QUORUM_UNREACHABLE, message)
        deadline, every = self._deadline.fixed, self._remind_every and self._remind_every.fixed
        if deadline and every and every >= deadline:
            message = f"no reminder is sent, as the deadline comes after {write_duration(deadline)}"
            fields.warning("remind_every", Reason.REASON_NEVER_APPLIES, message)
        try:
            fixed = (each.fixed() or "" for each in (self._title, self._description))
            self._check_size("".join(map(as_text, fixed)))
        except Fault as fault:
            fields.error_on_save("form" if self._form else "", fault.reason, fault.message)

    def _read_escalation(
        self, spec: graph_pb2.Escalation, name: str, fields: Fields
    ) -> tuple[Duration, Callable[[Scope], list[str] | None]]:
        if not spec.to:
            fields.require(f"{name}.to", "")
        given = spec.after if fields.require(f"{name}.after", spec.after) else "1ms"
        after = fields.duration(f"{name}.after", given, least=timedelta(milliseconds=1))
        if after.fixed and (deadline := self._deadline.fixed) and after.fixed >= deadline:
            message = f"it never escalates, as the deadline comes after {write_duration(deadline)}"
            fields.warning(f"{name}.after", Reason.REASON_NEVER_APPLIES, message)
        return after, fields.member_names(f"{name}.to", spec.to)

    def visit(self, scope: Scope) -> Question:
        return self._ask(self._plain_title(scope), scope, is_stored=False)

    def visit_again(self, scope: Scope) -> Question:
        # A stored run may have asked with the JSON of a list, an object or null as its title.
        return self._ask(self._title.text(scope), scope, is_stored=True)

    def _check_size(self, words: str) -> None:
        size = len(words.encode()) + (len(self._form.text) if self._form else 0)
        limits.check_size("the title, description and form", size, limits.QUESTION_BYTES)

    def _ask(self, title: str, scope: Scope, *, is_stored: bool) -> Question:
        description = self._description.text(scope)
        self._check_size(title + description)
        until = scope.now + self._deadline(scope, is_stored=is_stored)
        escalations = [
            Escalation(at, to(scope) or [])
            for after, to in self._escalations
            if (at := scope.now + after(scope, is_stored=is_stored)) < until
        ]
        return Question(
            title,
            description,
            until,
            self._on_timeout,
            self._approvers(scope),
            self._quorum,
            self._four_eyes,
            self._form.text if self._form else None,
            self._remind_every(scope, is_stored=is_stored) if self._remind_every else None,
            sorted(escalations, key=attrgetter("at")),
        )

    def conclude(self, answer: Reply | Verdict | Silence) -> Leave:
        assert isinstance(answer, Verdict)
        outcome, decisions = answer.outcome, answer.decisions
        output = {"outcome": outcome, "timed_out": answer.timed_out, "decisions": decisions}
        # One rejection settles it, whoever had approved before.
        deciders = decisions[-1:] if outcome == "rejected" else decisions
        facts = {"members": ", ".join(each["member"] for each in deciders)}
        variant = f"{outcome}_at_deadline" if answer.timed_out else outcome.removeprefix("approved")
        instruction = Leave("" if outcome == "skipped" else outcome, output, facts, variant)
        if outcome == "rejected":
            how = "at the deadline" if answer.timed_out else f"by {facts['members']}"
            refusal = Reason.REASON_APPROVAL_REJECTED
            instruction.if_unwired = NodeFault(refusal, f"rejected {how}", output=output)
        return instruction
