"""The calls of `ApprovalService` that are about stand-ins."""

from engine_service.api import requests
from engine_service.api.requests import Paging
from engine_service.core import limits
from engine_service.core.faults import Fault
from engine_service.core.times import put_time
from engine_service.runtime.operations import handovers
from engine_service.runtime.services import Services
from engine_service.store.members import StandIn, no_member
from engine_service.store.tokens import Caller
from ripresa.v1 import approval_service_pb2 as pb
from ripresa.v1.reason_pb2 import Reason


class StandInHandlers:
    _services: Services

    async def save_stand_in(
        self, caller: Caller, request: pb.SaveStandInRequest
    ) -> pb.SaveStandInResponse:
        member = _whose(caller, request.member)
        stand_in = requests.existing("stand_in", request.stand_in, requests.NAME, no_member)
        if (until := requests.moment(request, "until_time")) is None:
            raise requests.missing("until_time")
        if not (now := self._services.clock.now()) < until <= now + limits.MOST_WAIT:
            message = f"until_time must be in the future, and within {limits.MOST_WAIT.days} days"
            raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, message)
        saved = StandIn(member, stand_in, until)
        await handovers.name_stand_in(self._services, caller, saved)
        return pb.SaveStandInResponse(stand_in=_describe(saved))

    async def end_stand_in(
        self, caller: Caller, request: pb.EndStandInRequest
    ) -> pb.EndStandInResponse:
        await handovers.end_stand_in(self._services, caller, _whose(caller, request.member))
        return pb.EndStandInResponse()

    async def list_stand_ins(
        self, caller: Caller, request: pb.ListStandInsRequest
    ) -> pb.ListStandInsResponse:
        paging = Paging(request, requests.NAME)
        involving = requests.short_text("involving", request.involving)
        found = await self._services.store.members.stand_ins(
            caller.organisation_id, involving, paging.token, paging.count
        )
        page, token = paging.cut(found, lambda each: each.member)
        return pb.ListStandInsResponse(stand_ins=map(_describe, page), next_page_token=token)


def _whose(caller: Caller, given: str) -> str:
    member = requests.existing("member", given or caller.name, requests.NAME, no_member)
    if member != caller.name and "admin" not in caller.roles:
        message = "changing another member's stand-in needs the admin role"
        raise Fault(Reason.REASON_PERMISSION_DENIED, message)
    return member


def _describe(it: StandIn) -> pb.StandIn:
    described = pb.StandIn(member=it.member, stand_in=it.stand_in)
    put_time(described.until_time, it.until)
    return described
