"""What admins read and never change: the deliveries that came to nothing, and the audit log."""

from collections.abc import Iterator

from aiohttp import web

from ripresa.v1.admin_service_pb2 import AuditEntry, ListAuditEntriesRequest
from ripresa.v1.webhook_service_pb2 import ListDeliveriesRequest
from ripresa_console import exports
from ripresa_console.page import Page
from ripresa_console.pages.filters import choose, narrow, render_list

_AUDIT_COLUMNS = ("time_utc", "actor", "via", "action", "subject", "detail_json")


async def deliveries(page: Page) -> web.Response:
    query = page.request.query
    request = ListDeliveriesRequest(
        webhook=query.get("webhook", "").strip(), page_token=query.get("page", "")
    )
    choose(request, page, "outcome")
    found = await page.client.call(request)
    return render_list(page, "admin/deliveries", found.deliveries, found.next_page_token)


async def audit(page: Page) -> web.Response:
    found = await page.client.call(_filtered(page))
    return render_list(page, "admin/audit", found.entries, found.next_page_token)


async def export_audit(page: Page) -> web.StreamResponse:
    def rows(entry: AuditEntry) -> Iterator[exports.Row]:
        yield entry.time, entry.actor, entry.via, entry.action, entry.subject, entry.detail_json

    return await exports.stream(page, "audit", _filtered(page), _AUDIT_COLUMNS, rows)


def _filtered(page: Page) -> ListAuditEntriesRequest:
    query = page.request.query
    request = ListAuditEntriesRequest(
        actor=query.get("actor", "").strip(),
        action=query.get("action", "").strip(),
        subject=query.get("subject", "").strip(),
    )
    narrow(request, page)
    return request
