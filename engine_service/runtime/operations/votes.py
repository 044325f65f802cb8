"""A member's side of an approval."""

from functools import partial

from engine_service.capacity.turns import compute
from engine_service.core.faults import Fault
from engine_service.core.schemas import Schema
from engine_service.core.values import Json, decode, same
from engine_service.runtime.services import Services
from engine_service.store.approvals import ApprovalRecord, Vote
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason


async def cast(services: Services, organisation_id: int, id: str, vote: Vote) -> ApprovalRecord:
    """Counts on the usual case, an allowed vote with no form, and reads only if refused."""
    approvals = services.store.approvals
    add = partial(approvals.add_vote, id, organisation_id, vote)
    added = None if vote.form else await add(form_fits=False)
    while added is None:
        record = await approvals.look(id, organisation_id)
        earlier = next((each for each in record.votes if each.member == vote.member), None)
        if earlier and earlier.approves == vote.approves and same(_form(earlier), _form(vote)):
            return record
        await compute(partial(_check, has_voted=earlier is not None), record, vote)
        added = await add(form_fits=True)
    if added.settled_at:
        services.hints.send()
    return added


def _check(record: ApprovalRecord, vote: Vote, *, has_voted: bool) -> None:
    if record.settled_at:
        how = " at its deadline" if record.timed_out else ""
        if record.votes and record.outcome != "withdrawn" and not how:
            how = f" by {record.votes[-1].member}"
        message = f"the approval was already {record.outcome}{how}"
        raise Fault(Reason.REASON_APPROVAL_SETTLED, message, outcome=record.outcome)
    if vote.member not in record.eligible:
        message = f"{vote.member} is not among those who were asked: {', '.join(record.eligible)}"
        rule = " (four eyes: never the flow's author or the run's starter)"
        raise Fault(Reason.REASON_NOT_ELIGIBLE, clip(message, 400) + rule * record.four_eyes)
    if has_voted:
        raise Fault(Reason.REASON_VOTE_CAST, f"{vote.member} has approved, and a vote is final")
    if record.form and (vote.approves or vote.form):
        Schema(decode(record.form)).check("form", _form(vote), Reason.REASON_FORM_INVALID)
    elif _form(vote) != {}:
        raise Fault(Reason.REASON_FORM_INVALID, "this approval has no form")


def _form(vote: Vote) -> Json:
    return decode(vote.form or b"{}")
