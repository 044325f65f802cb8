from collections.abc import Mapping
from contextlib import suppress

from aiohttp import web

import ripresa
from ripresa import Approval
from ripresa.v1 import approval_service_pb2 as pb
from ripresa.v1.admin_service_pb2 import GetCallerRequest
from ripresa_console import forms
from ripresa_console.answers import Answers
from ripresa_console.page import Page, Problem, redirect
from ripresa_console.pages.filters import render_list

_DECISIONS = {
    "approve": pb.DECISION_APPROVE,
    "reject": pb.DECISION_REJECT,
    "reject_without_form": pb.DECISION_REJECT,
}


async def inbox(page: Page) -> web.Response:
    request = pb.ListApprovalsRequest(
        decidable=True, page_size=20, page_token=page.request.query.get("page", "")
    )
    found = await find(page, request)
    cards = [
        (approval, inputs := forms.inputs(approval.form), forms.defaults(inputs, page.language))
        for approval in map(Approval, found.approvals)
    ]
    return render_list(page, "inbox", cards, found.next_page_token)


async def find(page: Page, request: pb.ListApprovalsRequest) -> pb.ListApprovalsResponse:
    """Goes on past pages on which the engine found nothing, and that are not the last."""
    while True:
        found: pb.ListApprovalsResponse = await page.client.call(request)
        if found.approvals or not found.next_page_token:
            return found
        request.page_token = found.next_page_token


async def show(
    page: Page, error: str = "", mistakes: Mapping[str, str] | None = None
) -> web.Response:
    """Changes nothing, so a mail scanner that opens a link decides nothing."""
    approval = await page.client.get_approval(page.request.match_info["id"])
    has_voted = any(each.member == page.member for each in approval.decisions)
    inputs = forms.inputs(approval.form)
    return page.render(
        "approval",
        400 if error else 200,
        approval=approval,
        inputs=inputs,
        typed=page.form or forms.defaults(inputs, page.language),
        can_decide=bool(approval.decidable_for),
        has_voted=has_voted,
        signed_in_as=await _signed_in_as(page) if page.is_link else page.member,
        error=error,
        mistakes=mistakes or {},
    )


async def _signed_in_as(page: Page) -> str:
    if session := page.sessions.read(page.request):
        with suppress(ripresa.NotAllowed):
            return str((await page.client_for(session.token).call(GetCallerRequest())).member)
    return ""


async def decide(page: Page) -> web.Response:
    if (decision := _DECISIONS.get(page.form.get("decision", ""))) is None:
        raise Problem(400, "stale")
    approval = await page.client.get_approval(page.request.match_info["id"])
    said, comment = page.words["approval"], page.comment
    # Whose vote a stand-in casts can change while the page is open, and a vote is final.
    shown, actual = page.form.get("vote_of"), approval.decidable_for
    if shown and actual and shown != actual:
        why = page.words["handover"]["other_vote"].format(member=actual, other=shown)
        return await show(page, f"{said['not_recorded']} {why}")
    request = pb.DecideRequest(approval_id=approval.id, decision=decision, comment=comment)
    if answers := _answers(page, approval):
        if answers.unreadable:
            return await show(page, said["not_recorded"], answers.mistakes())
        request.form_json = answers.as_json()
    try:
        votes = (await page.client.call(request)).approval.decisions
    except (ripresa.Invalid, ripresa.Conflict, ripresa.NotAllowed) as error:
        if error.reason == "form_invalid" and answers and (mistakes := answers.mistakes()):
            return await show(page, said["not_recorded"], mistakes)
        return await show(page, f"{said['not_recorded']} {error.message}")
    # The engine takes a second vote like the first for a repeat, and keeps the first's comment.
    if comment and any(each.member == page.member and each.comment != comment for each in votes):
        return await show(page, said["comment_not_added"])
    return redirect(f"{page.request.rel_url.raw_path}?decided")


def _answers(page: Page, approval: Approval) -> Answers | None:
    """A rejection needs no form, but carries one in which something was typed."""
    inputs, decision = forms.inputs(approval.form), page.form["decision"]
    is_touched = not forms.is_untouched(inputs, page.form, page.language)
    if not (inputs and (decision == "approve" or (decision == "reject" and is_touched))):
        return None
    return Answers(inputs, page.form, page.language, page.decimal_mark)
