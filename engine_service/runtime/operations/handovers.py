"""Hands votes to others: an admin's reassignment of one approval, and a member's stand-in."""

from engine_service.core.panel import Change, Panel, handover_refused, lacks_role
from engine_service.core.people import GROUP
from engine_service.runtime.operations.votes import already_settled
from engine_service.runtime.panels import LockedApproval, check_exist
from engine_service.runtime.services import Services
from engine_service.store import Store
from engine_service.store.approvals import ApprovalRecord
from engine_service.store.members import StandIn
from engine_service.store.tokens import Caller


async def reassign(
    services: Services, caller: Caller, id: str, removed: list[str], added: list[str], comment: str
) -> tuple[ApprovalRecord, Panel]:
    organisation_id = caller.organisation_id
    seen = await services.store.approvals.look(id, organisation_id)
    await check_exist(services.store, organisation_id, added)

    async def work(store: Store) -> tuple[ApprovalRecord, Panel]:
        approval = await LockedApproval.take(store, services.clock, organisation_id, seen, added)
        if approval.record.settled_at:
            raise already_settled(approval.record)
        change = Change(
            "reassigned", approval.now, removed, added, caller.name, caller.via, comment.encode()
        )
        is_new = approval.panel.reassign(change)
        await approval.save()
        if is_new:
            detail = {"from": change.removed, "to": change.added, "comment": comment}
            await store.audit.record(caller, "ReassignApproval", id, detail)
            await store.waits.nudge(seen.run_id)  # Its walk sends the mail.
        return approval.record, approval.panel

    reassigned = await services.store.transaction(work)
    services.hints.send()
    return reassigned


async def name_stand_in(services: Services, caller: Caller, it: StandIn) -> None:
    organisation_id = caller.organisation_id
    if it.stand_in == it.member:
        raise handover_refused(f"{it.member} cannot be their own stand-in")
    if it.stand_in in (caller.name, caller.via):
        raise handover_refused(f"{it.stand_in} cannot name themselves as a stand-in")

    async def work(store: Store) -> None:
        await store.members.lock(organisation_id)
        _, stand_in = await store.members.all_of(organisation_id, [it.member, it.stand_in])
        if "approver" not in stand_in.roles:
            raise lacks_role(stand_in.name)
        groups = await store.members.save_stand_in(organisation_id, it)
        await store.audit.record(caller, "SaveStandIn", it.member, it)
        names = [it.member, *(GROUP + name for name in groups)]
        await store.approvals.wake_to_mail(organisation_id, names)

    await services.store.transaction(work)
    services.hints.send()


async def end_stand_in(services: Services, caller: Caller, member: str) -> None:
    async def work(store: Store) -> None:
        await store.members.get(caller.organisation_id, member)
        if await store.members.end_stand_in(caller.organisation_id, member):
            await store.audit.record(caller, "EndStandIn", member)

    await services.store.transaction(work)
