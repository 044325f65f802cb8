"""Brings an approval's record and the directory together as a `Panel`, and stores its changes."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from engine_service.core.panel import Amendments, Panel
from engine_service.core.people import groups_in, members_in
from engine_service.runtime.clock import Clock
from engine_service.runtime.services import Services
from engine_service.store import Store
from engine_service.store.approvals import ApprovalRecord


async def check_exist(store: Store, organisation_id: int, names: Sequence[str]) -> None:
    if members := members_in(names):
        await store.members.all_of(organisation_id, members)
    if groups := groups_in(names):
        await store.groups.all_of(organisation_id, groups)


async def panel_of(
    store: Store, organisation_id: int, record: ApprovalRecord, to_add: Sequence[str] = ()
) -> Panel:
    """It knows only those whom the approval names or will name, and those in `to_add`."""
    [panel] = await panels_of(store, organisation_id, [record], to_add)
    return panel


async def panels_of(
    store: Store,
    organisation_id: int,
    records: Sequence[ApprovalRecord],
    to_add: Sequence[str] = (),
) -> list[Panel]:
    names = set(to_add)
    for record in records:
        escalations = record.amendments.escalations if record.amendments else []
        names.update(record.eligible, *(each.to for each in escalations))
    directory = await store.members.directory_of(organisation_id, names)
    versions = list({(each.flow, each.version) for each in records if each.four_eyes})
    found = await asyncio.gather(*(store.approvals.savers(organisation_id, *it) for it in versions))
    savers = dict(zip(versions, found, strict=True))

    def panel(record: ApprovalRecord) -> Panel:
        authors = []
        if record.four_eyes:
            authors = [record.requested_by, record.requested_via]
            authors += savers[record.flow, record.version]
        voters, amendments = [vote.member for vote in record.votes], record.amendments
        return Panel(
            record.eligible, record.quorum, voters, authors, amendments or Amendments(), directory
        )

    return [panel(record) for record in records]


def write_into(record: ApprovalRecord, panel: Panel) -> None:
    panel.amendments.listed = panel.listed
    record.eligible, record.amendments = panel.eligible, panel.amendments


@dataclass
class LockedApproval:
    """Until the transaction ends, nothing else can vote on it, change it or settle it."""

    store: Store
    record: ApprovalRecord
    panel: Panel
    now: datetime

    @classmethod
    async def take(
        cls,
        store: Store,
        clock: Clock,
        organisation_id: int,
        seen: ApprovalRecord,
        to_add: Sequence[str] = (),
    ) -> "LockedApproval":
        """Reads it afresh. Whatever is due comes first: its deadline, or else its escalations."""
        await store.waits.lock(seen.run_id)  # As does every statement that writes an approval.
        record = await store.approvals.look(seen.id, organisation_id)
        panel, now = await panel_of(store, organisation_id, record, to_add), clock.now()
        if not record.settled_at:
            panel.escalate(now)
        return cls(store, record, panel, now)

    async def save(self) -> None:
        write_into(self.record, self.panel)
        await self.store.approvals.amend(self.record, self.panel.ballots)


async def bring_up_to_date(
    services: Services, organisation_id: int, seen: ApprovalRecord
) -> tuple[ApprovalRecord, Panel]:
    """Stores the escalations that are due, and gives a ballot to each who can vote now."""

    async def work(store: Store) -> tuple[ApprovalRecord, Panel]:
        approval = await LockedApproval.take(store, services.clock, organisation_id, seen)
        if not approval.record.settled_at:
            await approval.save()
        return approval.record, approval.panel

    return await services.store.transaction(work)
