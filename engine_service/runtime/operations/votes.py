"""Casts a member's vote. The store's statement applies the rules, and this explains its verdict."""

from typing import assert_never

from engine_service.capacity.slices import compute
from engine_service.core.faults import Fault
from engine_service.core.schemas import Schema
from engine_service.core.values import Json, decode, same
from engine_service.runtime.services import Services
from engine_service.store.approvals import ApprovalRecord, Vote
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason


async def cast(services: Services, organisation_id: int, id: str, vote: Vote) -> ApprovalRecord:
    """Takes one statement, or two if there is a form to check in between."""
    form_is_checked = False
    while True:
        verdict, record = await services.store.approvals.add_vote(
            id, organisation_id, vote, form_is_checked=form_is_checked
        )
        match verdict:
            case "counted":
                if record.settled_at:
                    services.hints.send()
                return record
            case _ if _is_repeat(record, vote):
                return record
            case "check form":
                await compute(_check_form, record, vote)
                form_is_checked = True
            case "settled" | "overdue":
                raise _already_settled(record)
            case "not eligible":
                raise _not_eligible(record, vote)
            case "has voted":
                message = f"{vote.member} has approved, and a vote is final"
                raise Fault(Reason.REASON_VOTE_CAST, message)
            case _:
                assert_never(verdict)


def _is_repeat(record: ApprovalRecord, vote: Vote) -> bool:
    return any(
        (each.member, each.approves) == (vote.member, vote.approves)
        and same(_form(each), _form(vote))
        for each in record.votes
    )


def _check_form(record: ApprovalRecord, vote: Vote) -> None:
    if record.form and (vote.approves or vote.form):
        Schema(decode(record.form)).check("form", _form(vote), Reason.REASON_FORM_INVALID)
    elif _form(vote) != {}:
        raise Fault(Reason.REASON_FORM_INVALID, "this approval has no form")


def _already_settled(record: ApprovalRecord) -> Fault:
    how = " at its deadline" if record.timed_out else ""
    if record.votes and record.outcome != "withdrawn" and not how:
        how = f" by {record.votes[-1].member}"
    message = f"the approval was already {record.outcome}{how}"
    return Fault(Reason.REASON_APPROVAL_SETTLED, message, outcome=record.outcome)


def _not_eligible(record: ApprovalRecord, vote: Vote) -> Fault:
    message = f"{vote.member} is not among those who were asked: {', '.join(record.eligible)}"
    rule = (
        " (four eyes: never the flow's author, or the run's starter or mover)"
        if record.four_eyes
        else ""
    )
    return Fault(Reason.REASON_NOT_ELIGIBLE, clip(message, 400) + rule)


def _form(vote: Vote) -> Json:
    return decode(vote.form or b"{}")
