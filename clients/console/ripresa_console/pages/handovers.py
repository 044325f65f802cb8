"""Handing votes to others: an admin's reassignment of one approval, and a member's stand-in."""

from datetime import datetime

from aiohttp import web

import ripresa
from ripresa import Approval
from ripresa.v1.admin_service_pb2 import ListGroupsRequest, ListPeopleRequest
from ripresa_console.forms import names_in
from ripresa_console.page import Page, Problem
from ripresa_console.times import end_of_day

_REFUSALS = (ripresa.Invalid, ripresa.Conflict, ripresa.NotFound)
# Before a member's or a group's name, in the name of the box that takes it off.
_TAKE_OFF = "off:"


async def show_reassignment(page: Page, error: str = "") -> web.Response:
    if not _is_admin(page):
        raise Problem(403, "admins_only")
    approval = await page.client.get_approval(page.request.match_info["id"])
    asked, approvers = _open_names(approval), await _approvers(page)
    groups = [
        f"group:{each.name}" async for each in page.client.each(ListGroupsRequest(page_size=200))
    ]
    left_out = {*asked, page.member}
    return page.render(
        "reassign",
        400 if error else 200,
        approval=approval,
        boxes={_TAKE_OFF + name: name for name in asked},
        offered=[name for name in (*groups, *approvers) if name not in left_out],
        error=error,
    )


async def reassign(page: Page) -> web.Response:
    form, said = page.form, page.words["handover"]
    if not (added := names_in(form.get("add", ""))):
        return await show_reassignment(page, said["nobody_added"])
    before = await page.client.get_approval(page.request.match_info["id"])
    try:
        approval = await page.client.reassign(
            before.id,
            add=added,
            remove=[name.removeprefix(_TAKE_OFF) for name in form if name.startswith(_TAKE_OFF)],
            comment=page.comment,
        )
    except _REFUSALS as error:
        return await show_reassignment(page, f"{said['unchanged']} {error.message}")
    if _reassignments(approval) == _reassignments(before):
        return await show_reassignment(page, said["so_already"])
    return page.go_to(f"/approvals/{approval.id}", "reassigned")


async def show_stand_ins(page: Page, error: str = "") -> web.Response:
    """An admin sees everyone's, and can name one for someone else."""
    if "SaveStandIn" not in page.allowed:
        raise Problem(403, "approvers_only")
    is_admin = _is_admin(page)
    listed = page.client.stand_ins(involving="" if is_admin else page.member)
    approvers = await _approvers(page)
    return page.render(
        "stand_ins",
        400 if error else 200,
        stand_ins=[each async for each in listed],
        approvers=set(approvers),
        offered=[name for name in approvers if name != page.member],
        is_admin=is_admin,
        error=error,
    )


async def change_stand_in(page: Page) -> web.Response:
    form, said = page.form, page.words["handover"]
    try:
        if "end" in form:
            await page.client.end_stand_in(member=form["end"])
            return page.go_to(page.request.path, "stand_in_ended", form["end"])
        if not ((name := form.get("stand_in", "").strip()) and (until := _end_of_last_day(page))):
            return await show_stand_ins(page, said["incomplete"])
        saved = await page.client.save_stand_in(name, until, member=form.get("member", "").strip())
    except _REFUSALS as error:
        why = said["bad_day"] if error.reason == "value_out_of_range" else error.message
        return await show_stand_ins(page, f"{said['unchanged']} {why}")
    return page.go_to(page.request.path, "saved", f"{saved.member} → {saved.stand_in}")


def _end_of_last_day(page: Page) -> datetime | None:
    try:
        return end_of_day(page.form.get("last_day", ""), page.form)
    except (ValueError, OverflowError):
        return None


def _reassignments(approval: Approval) -> int:
    return sum(each.kind == "reassigned" for each in approval.changes)


def _open_names(approval: Approval) -> list[str]:
    """The groups, and the members whose vote has not been cast."""
    cast = {vote.stands_in_for or vote.member for vote in approval.decisions}
    members = (name for name in approval.eligible if name not in cast)
    return [*(f"group:{name}" for name in approval.groups), *members]


async def _approvers(page: Page) -> list[str]:
    people = page.client.each(ListPeopleRequest(page_size=200))
    return [each.name async for each in people if each.is_approver]


def _is_admin(page: Page) -> bool:
    return "ReassignApproval" in page.allowed
