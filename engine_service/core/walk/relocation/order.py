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

    def note(
        self,
        passes: Passes,
        visited: set[str],
        behind: set[str],
        ahead: set[str],
        was_ahead: set[str],
    ) -> None:
        """For one pass. `visited` and `was_ahead` are as under the old version."""
        # What is in `visited` with no step was skipped by an earlier move, which has said so.
        self._skipped |= behind - ahead - visited - {self.new.trigger.id}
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

    def _report_skipped(self, id: str, kind: str) -> None:
        add, message = self.findings.error, "the run is past it, and would go on unapproved"
        if kind in _ACTING and id in self._missed:
            message = "the run has yet to do it, and never would: it is now behind the run"
        elif kind != "approval":
            add, message = self.findings.warning, "the run is past it, and goes on without it"
        add(Reason.REASON_NODE_SKIPPED, id, "id", message)
