"""What a move does to a run's pending `four_eyes` approvals: it shuts out its mover and the savers.

Or a decider could move the run to a version of their own making, and then approve that.
"""

from dataclasses import dataclass, field

from engine_service.core.faults import quote
from engine_service.core.findings import Findings
from engine_service.core.nodes.approval import Approval
from engine_service.core.panel import Panel
from engine_service.core.walk.continuation import Continuation
from engine_service.core.walk.reopen import subjects
from engine_service.runtime.panels import LockedApproval, panel_of
from engine_service.runtime.services import Services
from engine_service.store import Store
from engine_service.store.approvals import ApprovalRecord
from engine_service.store.tokens import Caller
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason


@dataclass
class ShuttingOut:
    services: Services
    mover: Caller
    involved: list[str]
    _approvals: list[ApprovalRecord] = field(default_factory=list)

    async def examine(self, state: Continuation, findings: Findings) -> None:
        store, organisation_id = self.services.store, self.mover.organisation_id
        for strand, visit in subjects(state):
            if not (strand.wait and isinstance(visit.node, Approval)):
                continue
            record = await store.approvals.look(visit.subject_id, organisation_id)
            if record.settled_at or not record.four_eyes:
                continue
            self._approvals.append(record)
            lost, obstacle = self._apply(await panel_of(store, organisation_id, record))
            rule = f"under `four_eyes` the move shuts out {clip(', '.join(lost), 200)}"
            if obstacle:
                reason = Reason.REASON_QUORUM_UNREACHABLE
                findings.error(reason, visit.node.id, "approval", f"{rule}, {obstacle}")
            elif lost:
                findings.warning(Reason.REASON_NOT_ELIGIBLE, visit.node.id, "approval", rule)

    async def carry_out(self, store: Store) -> bool:
        """In the move's transaction. False if an approval has changed so as to be in the way."""
        clock, organisation_id = self.services.clock, self.mover.organisation_id
        for seen in self._approvals:
            approval = await LockedApproval.take(store, clock, organisation_id, seen)
            if approval.record.settled_at or self._apply(approval.panel)[1]:
                return False
            await approval.save()
        return True

    def _apply(self, panel: Panel) -> tuple[list[str], str]:
        """Gives those whom it shuts out, and why the run cannot be moved if it cannot."""
        mover, was_stuck = self.mover, panel.is_stuck
        lost = panel.shut_out(self.involved, mover.name, mover.via, self.services.clock.now())
        if voters := [name for name in lost if panel.has_had_a_say(name)]:
            return lost, f"and {quote(voters[0])} has approved already"
        if panel.is_stuck and not was_stuck:
            return lost, f"which leaves {panel.most_votes} for a quorum of {panel.quorum}"
        return lost, ""
