import msgspec

from engine_service.api import requests
from engine_service.api.admin.tokens import USUAL_LIFETIME
from engine_service.api.requests import Paging
from engine_service.core.faults import Fault
from engine_service.core.times import put_time
from engine_service.store import Store
from engine_service.store.audit import AuditFilter, Entry
from engine_service.store.members import Member
from engine_service.store.tokens import Caller, Grant, new_secret
from ripresa.v1 import admin_service_pb2 as pb
from ripresa.v1.reason_pb2 import Reason


class OrganisationHandlers:
    _store: Store

    async def create_organisation(
        self, caller: Caller, request: pb.CreateOrganisationRequest
    ) -> pb.CreateOrganisationResponse:
        name, admin = (
            requests.new_name("name", request.name),
            requests.new_name("admin", request.admin),
        )
        secret = new_secret()

        async def work(store: Store) -> None:
            if (id := await store.members.add_organisation(name)) is None:
                raise Fault(Reason.REASON_ORGANISATION_EXISTS, f"`{name}` exists already")
            await store.members.save(id, Member(admin, ["admin"]))
            token = await store.tokens.add(Grant(id, admin, lifetime=USUAL_LIFETIME), secret)
            for scope in (None, id):
                actor = msgspec.structs.replace(caller, scope=scope)
                await store.audit.record(actor, "CreateOrganisation", name, {"token": token})

        await self._store.transaction(work)
        return pb.CreateOrganisationResponse(secret=secret)

    async def list_organisations(
        self, caller: Caller, request: pb.ListOrganisationsRequest
    ) -> pb.ListOrganisationsResponse:
        paging = Paging(request, requests.NAME)
        page, token = paging.cut(
            await self._store.members.organisations(paging.token, paging.count), str
        )
        return pb.ListOrganisationsResponse(names=page, next_page_token=token)

    async def list_audit_entries(
        self, caller: Caller, request: pb.ListAuditEntriesRequest
    ) -> pb.ListAuditEntriesResponse:
        paging = Paging(request, requests.NUMBER)
        wanted = AuditFilter(
            requests.short_text("actor", request.actor),
            requests.short_text("action", request.action),
            requests.short_text("subject", request.subject),
            requests.moment(request, "from_time"),
            requests.moment(request, "to_time"),
        )
        found = await self._store.audit.page(
            caller.scope, wanted, int(paging.token or 2**63 - 1), paging.count
        )
        response = pb.ListAuditEntriesResponse()
        paging.fill(response, ((str(entry.id), _describe(entry)) for entry in found))
        return response


def _describe(entry: Entry) -> pb.AuditEntry:
    described = pb.AuditEntry(
        actor=entry.actor,
        via=entry.via,
        action=entry.action,
        subject=entry.subject,
        detail_json=entry.detail,
    )
    put_time(described.time, entry.at)
    return described
