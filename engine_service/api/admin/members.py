import re

from engine_service.api import requests
from engine_service.api.access import PERMISSIONS, ROLES
from engine_service.api.requests import Paging
from engine_service.core.faults import quote
from engine_service.store import Store
from engine_service.store.members import Member, no_member
from engine_service.store.tokens import Caller
from ripresa.text import LANGUAGES
from ripresa.v1 import admin_service_pb2 as pb

# Only what every mail server takes, and what can never be more than one address in a header.
_EMAIL = re.compile(r"[\w.!#$%&'*+/^`{|}~=-]{1,64}@[a-z0-9.-]{1,189}", re.ASCII | re.IGNORECASE)


class MemberHandlers:
    _store: Store

    async def get_caller(
        self, caller: Caller, request: pb.GetCallerRequest
    ) -> pb.GetCallerResponse:
        allowed = (
            rpc for rpc, roles in PERMISSIONS.items() if "." not in rpc and roles & caller.roles
        )
        return pb.GetCallerResponse(
            member=caller.name, allowed=sorted(allowed), organisation_id=caller.scope or 0
        )

    async def save_member(
        self, caller: Caller, request: pb.SaveMemberRequest
    ) -> pb.SaveMemberResponse:
        member = _read(request.member)

        async def work(store: Store) -> None:
            await store.members.save(caller.organisation_id, member)
            await store.members.check_has_admin(caller.organisation_id)
            await store.audit.record(caller, "SaveMember", member.name, member)

        await self._store.transaction(work)
        return pb.SaveMemberResponse(member=_describe(member))

    async def get_member(
        self, caller: Caller, request: pb.GetMemberRequest
    ) -> pb.GetMemberResponse:
        name = requests.existing("name", request.name, requests.NAME, no_member)
        member = await self._store.members.get(caller.organisation_id, name)
        return pb.GetMemberResponse(member=_describe(member))

    async def list_members(
        self, caller: Caller, request: pb.ListMembersRequest
    ) -> pb.ListMembersResponse:
        paging = Paging(request, requests.NAME)
        found = await self._store.members.page(caller.organisation_id, paging.token, paging.count)
        page, token = paging.cut(found, lambda member: member.name)
        return pb.ListMembersResponse(members=map(_describe, page), next_page_token=token)

    async def list_people(
        self, caller: Caller, request: pb.ListPeopleRequest
    ) -> pb.ListPeopleResponse:
        paging = Paging(request, requests.NAME)
        found = await self._store.members.page(caller.organisation_id, paging.token, paging.count)
        page, token = paging.cut(found, lambda member: member.name)
        people = (
            pb.Person(
                name=each.name, is_approver="approver" in each.roles, has_email=bool(each.email)
            )
            for each in page
        )
        return pb.ListPeopleResponse(people=people, next_page_token=token)

    async def delete_member(
        self, caller: Caller, request: pb.DeleteMemberRequest
    ) -> pb.DeleteMemberResponse:
        name = requests.existing("name", request.name, requests.NAME, no_member)

        async def work(store: Store) -> None:
            await store.members.delete(caller.organisation_id, name)
            await store.members.check_has_admin(caller.organisation_id)
            await store.audit.record(caller, "DeleteMember", name)

        await self._store.transaction(work)
        return pb.DeleteMemberResponse()


def _read(given: pb.Member) -> Member:
    name = requests.new_name("member.name", given.name)
    roles = [role for role, number in ROLES.items() if number in given.roles]
    if len(roles) != len(set(given.roles)):
        raise requests.invalid("`member.roles` holds a value that is no role")
    if given.email and not _EMAIL.fullmatch(given.email):
        raise requests.invalid(f"member.email: {quote(given.email)} is not one plain ASCII address")
    if (
        locale := given.locale.lower().replace("_", "-").partition("-")[0] or "en"
    ) not in LANGUAGES:
        raise requests.invalid(f"member.locale is not one of: {', '.join(LANGUAGES)}")
    return Member(name, roles, given.email, locale)


def _describe(member: Member) -> pb.Member:
    roles = [pb.Role.ValueType(ROLES[role]) for role in member.roles]
    return pb.Member(name=member.name, roles=roles, email=member.email, locale=member.locale)
