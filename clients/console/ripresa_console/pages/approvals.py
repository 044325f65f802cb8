from aiohttp import web

import ripresa
from ripresa import Approval
from ripresa.v1 import approval_service_pb2 as pb
from ripresa_console import forms, numbers
from ripresa_console.page import Page, Problem, redirect
from ripresa_console.pages.filters import narrow
from ripresa_console.words import words

_DECISIONS = {"approve": pb.DECISION_APPROVE, "reject": pb.DECISION_REJECT}


async def inbox(page: Page) -> web.Response:
    request = pb.ListApprovalsRequest(
        decidable=True, page_size=20, page_token=page.request.query.get("page", "")
    )
    found = await page.client.call(request)
    cards = [(approval, forms.inputs(approval.form)) for approval in map(Approval, found.approvals)]
    return page.render("inbox", cards=cards, more=found.next_page_token)


async def history(page: Page) -> web.Response:
    request = pb.ListApprovalsRequest(decided_by=page.request.query.get("member", "").strip())
    found = await page.client.call(narrow(request, page, "outcomes"))
    return page.render(
        "history", approvals=list(map(Approval, found.approvals)), more=found.next_page_token
    )


async def show(page: Page, error: str = "") -> web.Response:
    """Changes nothing, so a mail scanner that opens a link decides nothing."""
    approval = await page.client.get_approval(page.request.match_info["id"])
    has_voted = any(each.member == page.member for each in approval.decisions)
    is_asked = page.member in approval.eligible and "Decide" in page.allowed
    return page.render(
        "approval",
        400 if error else 200,
        approval=approval,
        inputs=forms.inputs(approval.form),
        can_decide=approval.outcome == "pending" and is_asked and not has_voted,
        is_recorded="decided" in page.request.query and has_voted,
        error=error,
    )


async def decide(page: Page) -> web.Response:
    if (decision := _DECISIONS.get(page.form.get("decision", ""))) is None:
        raise Problem(400, "stale")
    approval = await page.client.get_approval(page.request.match_info["id"])
    comment = page.form.get("comment", "").replace("\r\n", "\n")
    request = pb.DecideRequest(approval_id=approval.id, decision=decision, comment=comment)
    try:
        if decision == pb.DECISION_APPROVE and approval.form:
            browsers = page.request.headers.get("accept-language", "")
            mark = numbers.decimal_mark(page.language, browsers)
            request.form_json = forms.read(forms.inputs(approval.form), page.form, mark)
        await page.client.call(request)
    except numbers.Unreadable as error:
        return await show(page, words(page.language)["approval"][error.key].format(**error.values))
    except (ripresa.Invalid, ripresa.Conflict) as error:
        return await show(page, error.message)
    return redirect(f"{page.request.rel_url.raw_path}?decided")
