"""Every approval with its votes, as a page and as a file."""

from collections.abc import Iterator

from aiohttp import web

from ripresa import Approval
from ripresa.names import word
from ripresa.v1 import approval_service_pb2 as pb
from ripresa_console import exports
from ripresa_console.page import Page, redirect
from ripresa_console.pages.approvals import find
from ripresa_console.pages.filters import as_spelt, choose, narrow, render_list

_COLUMNS = (
    *("approval_id", "run_id", "flow", "version", "title", "description", "requested_by"),
    *("request_time_utc", "deadline_time_utc", "quorum", "outcome", "timed_out", "settle_time_utc"),
    *("member", "via", "stands_in_for", "decision", "vote_time_utc", "comment", "form_json"),
)


async def search(page: Page) -> web.Response:
    # The picker offers only those who were lately asked: all members could take many calls.
    latest = await page.client.call(pb.ListApprovalsRequest(page_size=20))
    members = {name for approval in latest.approvals for name in approval.eligible}
    found = await find(page, request := _filtered(page))
    typed = request.decided_by
    if not found.approvals and (spelt := as_spelt(typed, members)) != typed:
        return redirect(page.link(member=spelt))
    approvals = list(map(Approval, found.approvals))
    return render_list(
        page, "history", approvals, found.next_page_token, member=typed, members=sorted(members)
    )


async def export(page: Page) -> web.StreamResponse:
    """A row for each vote, and one for an approval that has none. For a member, only their own."""
    request = _filtered(page)

    def rows(approval: pb.Approval) -> Iterator[exports.Row]:
        asked = _approval_cells(approval)
        for vote in approval.decisions or [pb.Vote()]:
            if request.decided_by in ("", vote.member):
                yield *asked, *_vote_cells(vote)

    return await exports.stream(page, "history", request, _COLUMNS, rows)


def _approval_cells(approval: pb.Approval) -> exports.Row:
    return (
        *(approval.id, approval.run_id, approval.flow, approval.version),
        *(approval.title, approval.description, approval.requested_by),
        *(approval.request_time, approval.deadline_time, approval.quorum),
        *(word(approval, "outcome"), "yes" if approval.timed_out else "no", approval.settle_time),
    )


def _vote_cells(vote: pb.Vote) -> exports.Row:
    decision = word(vote, "decision") if vote.decision else ""
    who = vote.member, vote.via, vote.stands_in_for
    return *who, decision, vote.time, vote.comment, vote.form_json


def _filtered(page: Page) -> pb.ListApprovalsRequest:
    query = page.request.query
    request = pb.ListApprovalsRequest(
        decided_by=query.get("member", "").strip(), stuck="stuck" in query
    )
    narrow(request, page)
    choose(request, page, "outcomes")
    return request
