"""The list, the form and the removal of every kind of thing that admins manage.

The engine's calls create or replace, whichever applies. So a form first looks at what is there, and
replaces or removes nothing that its reader has not seen.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from aiohttp import web

import ripresa
from ripresa.transport import items_of
from ripresa_console.forms import Input
from ripresa_console.page import Page, Problem, redirect
from ripresa_console.pages.admin.connections import Connections
from ripresa_console.pages.admin.groups import Groups
from ripresa_console.pages.admin.identities import Identities
from ripresa_console.pages.admin.members import Members
from ripresa_console.pages.admin.resource import Mistake, Resource
from ripresa_console.pages.admin.tokens import Tokens
from ripresa_console.pages.admin.webhooks import Webhooks
from ripresa_console.pages.filters import render_list

_RESOURCES = {
    each.name: each
    for each in (Members(), Groups(), Identities(), Tokens(), Connections(), Webhooks())
}
ROUTE = f"/admin/{{resource:{'|'.join(_RESOURCES)}}}"


async def first(page: Page) -> web.Response:
    """The first page that the member's roles allow."""
    for rpc, name in (("ListMembers", "members"), ("ListConnections", "connections")):
        if rpc in page.allowed:
            return redirect(f"/admin/{name}")
    return redirect("/admin/deliveries")


async def search(page: Page) -> web.Response:
    resource = _RESOURCES[page.request.match_info["resource"]]
    found = await page.client.call(resource.listing(page_token=page.request.query.get("page", "")))
    items = list(items_of(found))
    return render_list(page, "admin/list", items, found.next_page_token, resource=resource)


async def show_form(page: Page) -> web.Response:
    resource, item = await _look_up(page)
    if "id" in page.request.query and item is None:
        return await _gone(page, resource)
    return await _render_form(page, resource, item, seen=page.form.get("seen"))


async def save(page: Page) -> web.Response:
    resource, item = await _look_up(page)
    said = page.words["admin"]
    if "id" in page.request.query and item is None:
        return await _gone(page, resource)
    if item is not None and page.form.get("seen") != _digest(item):
        return await _render_form(page, resource, item, said["changed"])

    form = {name: text.strip() for name, text in page.form.items()}
    name = resource.id_of(item) if item is not None else form.get("name", "")
    mistakes = {
        input.name: page.words["form"]["missing"]
        for input in await _inputs(page, resource, item)
        if input.is_required and not form.get(input.name)
    }
    if item is None and name and await resource.find(page, name) is not None:
        mistakes["name"] = said["taken"]
    try:
        if not mistakes:
            response = await page.client.call(resource.request(name, form, item))
            return resource.saved(page, response, item)
    except Mistake as mistake:
        sentence = page.words[resource.name][mistake.key]
        mistakes[mistake.input_name] = sentence.format(**mistake.values)
    except (ripresa.Invalid, ripresa.NotFound, ripresa.Conflict, ripresa.AlreadyExists) as error:
        return await _render_form(page, resource, item, f"{said['not_saved']} {error.message}")
    return await _render_form(page, resource, item, said["not_saved"], mistakes)


async def ask_before_removing(page: Page, error: str = "") -> web.Response:
    resource, item = await _look_up(page)
    if item is None or not resource.may_change(page, item):
        return page.go_to(resource.path, "already_gone")
    status = 409 if error else 200
    seen = _digest(item) if error else page.form.get("seen", _digest(item))
    return page.render("admin/remove", status, resource=resource, item=item, seen=seen, error=error)


async def remove(page: Page) -> web.Response:
    resource, item = await _look_up(page)
    if item is None or not resource.may_change(page, item):
        return page.go_to(resource.path, "already_gone")
    if page.form.get("seen") != _digest(item):
        return await ask_before_removing(page, page.words["admin"]["changed"])
    try:
        await page.client.call(resource.removal(item))
    except (ripresa.Invalid, ripresa.NotFound, ripresa.Conflict) as error:
        return await ask_before_removing(page, error.message)
    return page.go_to(resource.path, resource.removed, resource.title_of(item))


async def _look_up(page: Page) -> tuple[Resource, Any]:
    resource, id = _RESOURCES[page.request.match_info["resource"]], page.request.query.get("id")
    if not resource.may_change(page):
        raise Problem(403, "admins_only")
    return resource, await resource.find(page, id) if id else None


async def _gone(page: Page, resource: Resource) -> web.Response:
    """What was typed for an item that has been deleted comes back in the form for a new one."""
    if not page.form:
        return page.go_to(resource.path, "already_gone")
    page.form["name"] = page.request.query["id"]
    return await _render_form(page, resource, None, page.words["admin"]["gone"])


async def _inputs(page: Page, resource: Resource, item: Any) -> list[Input]:
    inputs = await resource.inputs(page, item)
    if item is None and resource.id_field == "name":
        schema = {"title": page.words["admin"]["name"]}
        inputs.insert(0, Input("name", "name", "name", schema, [], True, False))
    return inputs


async def _render_form(
    page: Page,
    resource: Resource,
    item: Any,
    error: str = "",
    mistakes: Mapping[str, str] | None = None,
    seen: str | None = None,
) -> web.Response:
    return page.render(
        "admin/form",
        400 if error else 200,
        resource=resource,
        item=item,
        inputs=await _inputs(page, resource, item),
        typed=page.form or resource.values(page, item),
        seen=seen or ("" if item is None else _digest(item)),
        error=error,
        mistakes=mistakes or {},
    )


def _digest(item: Any) -> str:
    return hashlib.sha256(item.SerializeToString(deterministic=True)).hexdigest()[:16]
