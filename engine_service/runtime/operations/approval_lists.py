"""Lists approvals. The database finds those that may fit, and their panels say which do."""

from typing import NamedTuple

from engine_service.capacity.slices import compute
from engine_service.core.paced import paced
from engine_service.core.panel import Panel
from engine_service.runtime.panels import panels_of
from engine_service.store import Store
from engine_service.store.approvals import ApprovalFilter, ApprovalRecord

# One call gives up after this many that did not fit, with a short page and a token to go on from.
_MOST_PASSED_OVER = 2_000


class Listed(NamedTuple):
    # The id that the next page starts below.
    position: str
    record: ApprovalRecord
    # `None` for one that is settled.
    panel: Panel | None


async def search(
    store: Store,
    organisation_id: int,
    wanted: ApprovalFilter,
    count: int,
    *,
    decidable_by: str,
    stuck: bool,
) -> tuple[list[Listed], str]:
    """Also gives where to go on from, if it gave up before it had `count` or had seen all."""
    if decidable_by:
        own = await store.members.directory_of(organisation_id, [decidable_by], decidable_by)
        wanted.voter, wanted.ballots_of = decidable_by, own.names_that_reach(decidable_by)
    if stuck:
        wanted.may_be_stuck_in = await store.members.directory(organisation_id)

    def fitting(page: list[Listed]) -> list[Listed]:
        return [
            each
            for each in paced(page)
            if each.panel
            and (not decidable_by or decidable_by in each.panel.open_votes)
            and (not stuck or each.panel.is_stuck)
        ]

    found, seen = list[Listed](), 0
    while seen - len(found) < _MOST_PASSED_OVER:
        rows = await store.approvals.page(organisation_id, wanted, count)
        panels = {}
        if pending := [record for _, record in rows if not record.settled_at]:
            made = await panels_of(store, organisation_id, pending)
            panels = {record.id: panel for record, panel in zip(pending, made, strict=True)}
        page = [Listed(position, record, panels.get(record.id)) for position, record in rows]
        found += await compute(fitting, page) if decidable_by or stuck else page
        if len(found) >= count or len(rows) < count:
            return found[:count], ""
        seen, wanted.past_id = seen + len(rows), page[-1].position
    return found, wanted.past_id
