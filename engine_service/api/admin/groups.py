from engine_service.api import requests
from engine_service.api.requests import Paging
from engine_service.core import limits
from engine_service.core.people import GROUP
from engine_service.store import Store
from engine_service.store.groups import Group, no_group
from engine_service.store.tokens import Caller
from ripresa.v1 import admin_service_pb2 as pb


class GroupHandlers:
    _store: Store

    async def save_group(
        self, caller: Caller, request: pb.SaveGroupRequest
    ) -> pb.SaveGroupResponse:
        given, organisation_id = request.group, caller.organisation_id
        requests.in_range("the number of members", len(given.members), limits.GROUP_MEMBERS)
        group = Group(requests.new_name("group.name", given.name), sorted(set(given.members)))

        async def work(store: Store) -> None:
            await store.members.lock(organisation_id)
            await store.members.all_of(organisation_id, group.members)
            if await store.groups.save(organisation_id, group):
                await store.approvals.wake_to_mail(organisation_id, [GROUP + group.name])
            await store.audit.record(caller, "SaveGroup", group.name, group)

        await self._store.transaction(work)
        return pb.SaveGroupResponse(group=_describe(group))

    async def get_group(self, caller: Caller, request: pb.GetGroupRequest) -> pb.GetGroupResponse:
        name = requests.existing("name", request.name, requests.NAME, no_group)
        [group] = await self._store.groups.all_of(caller.organisation_id, [name])
        return pb.GetGroupResponse(group=_describe(group))

    async def list_groups(
        self, caller: Caller, request: pb.ListGroupsRequest
    ) -> pb.ListGroupsResponse:
        paging, response = Paging(request, requests.NAME), pb.ListGroupsResponse()
        found = await self._store.groups.page(caller.organisation_id, paging.token, paging.count)
        paging.fill(response, ((group.name, _describe(group)) for group in found))
        return response

    async def delete_group(
        self, caller: Caller, request: pb.DeleteGroupRequest
    ) -> pb.DeleteGroupResponse:
        name = requests.existing("name", request.name, requests.NAME, no_group)

        async def work(store: Store) -> None:
            await store.members.lock(caller.organisation_id)
            await store.groups.delete(caller.organisation_id, name)
            await store.audit.record(caller, "DeleteGroup", name)

        await self._store.transaction(work)
        return pb.DeleteGroupResponse()


def _describe(group: Group) -> pb.Group:
    return pb.Group(name=group.name, members=group.members)
