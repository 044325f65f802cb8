"""Casts a member's vote.

One statement counts the vote of a member whom the approval names. Anyone else may still have one
through a group, an escalation that is due or as a stand-in, which takes a transaction.
"""

from functools import partial
from typing import assert_never

from engine_service.capacity.slices import compute
from engine_service.core.faults import Fault
from engine_service.core.panel import final_vote
from engine_service.core.schemas import Schema
from engine_service.core.values import Json, decode, same
from engine_service.runtime.panels import LockedApproval
from engine_service.runtime.services import Services
from engine_service.store import Store
from engine_service.store.approvals import ApprovalRecord, Verdict, Vote
from ripresa.v1.reason_pb2 import Reason


async def cast(services: Services, organisation_id: int, id: str, vote: Vote) -> ApprovalRecord:
    """If there is a form to check, the vote is tried twice: before the check and after it."""
    form_is_checked = False
    while True:
        verdict, record = await services.store.approvals.add_vote(
            id, organisation_id, vote, form_is_checked=form_is_checked
        )
        if verdict == "not eligible":
            admit = partial(_admit, services, organisation_id, record, vote, form_is_checked)
            verdict, record = await services.store.transaction(admit)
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
                raise already_settled(record)
            case "has voted" | "not eligible":
                raise final_vote(vote.member)
            case _:
                assert_never(verdict)


async def _admit(
    services: Services,
    organisation_id: int,
    seen: ApprovalRecord,
    vote: Vote,
    form_is_checked: bool,
    store: Store,
) -> tuple[Verdict, ApprovalRecord]:
    """Writes nothing of the member unless the vote is counted."""
    approval = await LockedApproval.take(store, services.clock, organisation_id, seen)
    record, panel = approval.record, approval.panel
    if record.settled_at:
        return "settled", record
    if vote.member in panel.voters:
        return "has voted", record
    if vote.member not in panel.open_votes:
        raise panel.refusal(vote.member)
    if (record.form or vote.form) and not form_is_checked:
        return "check form", record
    panel.admit(vote.member, approval.now)
    await approval.save()
    return await store.approvals.add_vote(record.id, organisation_id, vote, form_is_checked=True)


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


def already_settled(record: ApprovalRecord) -> Fault:
    how = " at its deadline" if record.timed_out else ""
    if record.votes and record.outcome != "withdrawn" and not how:
        how = f" by {record.votes[-1].member}"
    message = f"the approval was already {record.outcome}{how}"
    return Fault(Reason.REASON_APPROVAL_SETTLED, message, outcome=record.outcome)


def _form(vote: Vote) -> Json:
    return decode(vote.form or b"{}")
