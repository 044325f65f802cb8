"""Finds the work that a run would miss or do twice, as the new version orders it otherwise."""

from dataclasses import dataclass, field

from engine_service.core.findings import Findings
from engine_service.core.graph import Graph
from engine_service.core.paced import paced
from engine_service.core.steps import Passes
from engine_service.core.walk.relocation.history import History
from engine_service.core.walk.relocation.layout import stands_in
from ripresa.v1.reason_pb2 import Reason

# The kinds whose visits matter outside the run.
_ACTING = ("http", "action", "notify", "subflow", "approval", "signal")
# The kinds that only lead on, and so may be visited a second time.
_HARMLESS = ("trigger", "condition", "switch", "join", "log", "break", "end")


@dataclass
class Order:
    """Gathers from every strand what lies behind it and ahead of it, and then judges."""

    old: Graph
    new: Graph
    history: History
    findings: Findings
    ahead: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._missed, self._skipped, self._done_already = set[str](), set[str](), set[str]()
        # Only their ids are the same, so the run has never been to what they now are.
        self.of_another_kind = {
            id
            for id, node in paced(self.new.nodes.items())
            if self.old.nodes.get(id, node).kind != node.kind
        }

    def note(
        self,
        passes: Passes,
        visited: set[str],
        behind: set[str],
        ahead: set[str],
        was_ahead: set[str],
    ) -> None:
        """For one pass. `visited` and `was_ahead` are as under the old version."""
        passed = behind - ahead - {self.new.trigger.id}
        self._skipped |= {id for id in passed if not (id in visited and self._is_settled(id))}
        self._done_already |= ahead & visited & self.history.current[passes].keys()
        self._missed |= was_ahead - ahead
        self.ahead |= ahead

    def check(self) -> None:
        for id, node in paced(self.new.nodes.items()):
            step = self.history.ever.get(id)
            if id in self._skipped:
                self._report_skipped(id, node.kind)
            if (
                step
                and not step.reason
                and node.undo
                and (old := self.old.nodes.get(id))
                and not old.undo
            ):
                message = "it is new, so what the run has done here already will not be undone"
                self.findings.warning(Reason.REASON_NEVER_APPLIES, id, "undo", message)
            if step and id in self.ahead and step.kind not in _HARMLESS:
                is_elsewhere = step.kind in _ACTING and not stands_in(self.new, id, step.passes)
                if id in self._done_already or is_elsewhere:
                    where = "in another loop or branch" if is_elsewhere else "ahead of the run"
                    message = f"the run has done it, and would do it again: it is now {where}"
                    self.findings.error(Reason.REASON_PLACE_CHANGED, id, "id", message)

    def _is_settled(self, id: str) -> bool:
        """For a node that counts as visited. With no step, an earlier move has reported it."""
        if self.new.nodes[id].kind != "approval":
            return id not in self.of_another_kind
        step = self.history.ever.get(id)
        return bool(step and step.kind == "approval" and step.port)  # Else it was withdrawn.

    def _report_skipped(self, id: str, kind: str) -> None:
        add, message = self.findings.error, "the run is past it, and would go on unapproved"
        if kind in _ACTING and id in self._missed:
            message = "the run has yet to do it, and never would: it is now behind the run"
        elif kind != "approval":
            add, message = self.findings.warning, "the run is past it, and goes on without it"
        add(Reason.REASON_NODE_SKIPPED, id, "id", message)
