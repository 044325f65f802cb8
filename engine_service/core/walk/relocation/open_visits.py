"""What may change in a node that a run is in the middle of."""

from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.findings import Findings
from engine_service.core.graph import Graph
from engine_service.core.instructions import Instruction, Leave, Send
from engine_service.core.limits import Limits
from engine_service.core.needs import AgentRequest, HttpRequest, Listen
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.foreach import Foreach
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.nodes.repeat import Repeat
from engine_service.core.outcomes import Outcome
from engine_service.core.steps import Step
from engine_service.core.walk.continuation import Continuation, Loop, Strand, Visit, Wait
from engine_service.core.walk.relocation.layout import body_of
from engine_service.core.walk.strands import ATTEMPTS
from ripresa.v1.continuation_pb2 import WAIT_KIND_CONNECTION
from ripresa.v1.reason_pb2 import Reason

# What a run keeps when the node that it waits at has changed.
_KEPT = {
    "approval": "the approval that it has asked",
    "subflow": "the child that it has started",
    "signal": "its deadline",
}


class Stranded(Exception):
    """The run has no place in the new version, so nothing more can be said of it."""


@dataclass
class OpenVisits:
    state: Continuation
    new: Graph
    bounds: Limits
    now: datetime
    fresh_key: bool
    overruled: Visit | None
    findings: Findings
    steps: list[Step] = field(default_factory=list)
    commands_given_up: list[str] = field(default_factory=list)
    # The positions of the visits that are no longer to use the permit that they have asked for.
    permits_given_up: list[int] = field(default_factory=list)
    is_due: bool = False

    def counterpart(self, id: str, kind: str) -> Node:
        if (node := self.new.nodes.get(id)) is None:
            raise self.stranded(id, "id", f"the run stands at this `{kind}`, which is gone")
        if node.kind != kind:
            message = f"the run stands at this `{kind}`, which is now of the kind `{node.kind}`"
            raise self.stranded(id, node.kind, message)
        return node

    def loop_node(self, loop: Loop) -> LoopNode:
        node = self.counterpart(loop.node.id, loop.node.kind)
        assert isinstance(node, LoopNode)
        if change := _change_in_loop(loop, node, self.bounds):
            place = f"{node.kind}.{change[0]}".rstrip(".")
            raise self.stranded(node.id, place, f"the run is inside it, and {change[1]}")
        return node

    def stranded(self, id: str, place: str, message: str) -> Stranded:
        self.findings.error(Reason.REASON_PLACE_CHANGED, id, place, message)
        return Stranded()

    def rebind(self, strand: Strand, visit: Visit, old_scope: Scope) -> None:
        """For the visit at which a strand waits, or has failed."""
        old, new, wait = visit.node, self.new.nodes[visit.node.id], strand.wait
        visit.node = new
        if body_of(old) & strand.visited:
            strand.visited |= body_of(new)  # So that a retry can tell that it has made its passes.
        is_in_doubt = isinstance(new, EffectNode) and (
            visit.outcome != Outcome.NOT_HAPPENED or (wait and wait.kind in ATTEMPTS)
        )
        # A retry follows the child that failed the run, just as a wait does.
        is_asking = new.kind in _KEPT if wait else new.kind == "subflow" and visit.subject_id
        was_refused = wait and visit.failures
        awaits_permit = wait and wait.kind == WAIT_KIND_CONNECTION
        if visit is self.overruled or not (
            is_in_doubt or is_asking or was_refused or awaits_permit
        ):
            return
        before = _instruction_of(old, visit, old_scope)
        after = _instruction_of(new, visit, replace(old_scope, steps=strand.outputs.values))
        if awaits_permit and _connection_of(before) != _connection_of(after):
            self._give_up_permit(visit)
        if is_in_doubt:
            if old.undo and not new.undo:
                message = "it is gone, so the effect, which may have happened, will not be undone"
                self.findings.warning(Reason.REASON_NEVER_APPLIES, new.id, "undo", message)
            if not _is_same_request(before, after):
                self._give_up(strand, visit, has_undo=bool(old.undo))
        elif wait and (was_refused or awaits_permit):
            if was_refused and not _is_same_request(before, after):
                self._change_key(strand, wait)
        elif isinstance(after, Fault):
            message = f"the run stands here, and would fail at once: {after.message}"
            self.findings.error(after.reason, new.id, new.kind, message)
        else:
            if isinstance(before, Listen) and isinstance(after, Listen):
                self.is_due |= before.name != after.name  # A signal of that name may be there.
                before.name = after.name
            if before != after:
                message = f"it has changed, but the run keeps {_KEPT[new.kind]}"
                self.findings.warning(Reason.REASON_REQUEST_CHANGED, new.id, new.kind, message)

    def _give_up(self, strand: Strand, visit: Visit, *, has_undo: bool) -> None:
        """For an effect that may have happened, and whose request would not be the same."""
        wait, remedy = strand.wait, ""
        if not self.fresh_key:
            remedy = "To send it as a new one, ask for a fresh key"
        elif has_undo and not (wait or self.overruled):
            # Were the doubt forgotten now, the run could be undone without this node's undo.
            remedy = "It has an undo, so ask for the fresh key in a retry to this version"
        if remedy:
            message = "it may have happened, and its key cannot be used for a changed request"
            node = visit.node
            self.findings.error(
                Reason.REASON_REQUEST_CHANGED, node.id, node.kind, f"{message}. {remedy}"
            )
        elif wait:
            strand.wait, self.is_due = None, True
            if visit.subject_id:
                self.commands_given_up.append(visit.subject_id)
            strand.push_again(visit)
            self._end(wait)
        else:
            visit.outcome, visit.first_visit, visit.reached = Outcome.NOT_HAPPENED, None, ()

    def _change_key(self, strand: Strand, wait: Wait) -> None:
        """The server may know the old key, and answer the changed request with its old refusal."""
        self._end(wait)
        old = wait.visit
        wait.visit = self.state.begin_visit(strand, old.node, self.now, old.passes)
        wait.visit.failures, wait.visit.durable = old.failures, old.durable

    def _give_up_permit(self, visit: Visit) -> None:
        self.permits_given_up.append(visit.position)
        self.is_due = True

    def _end(self, wait: Wait) -> None:
        visit = wait.visit
        if wait.kind == WAIT_KIND_CONNECTION:
            self._give_up_permit(visit)  # Each visit asks for its own.
        instruction = Leave("", facts={"message": "it was given up for a fresh key"})
        self.steps.append(visit.step(self.now, instruction, b"", Reason.REASON_REQUEST_CHANGED))


def _change_in_loop(loop: Loop, new: LoopNode, bounds: Limits) -> tuple[str, str] | None:
    """A field that the passes so far depend on, and how it differs. Others may be changed."""
    old = loop.node
    if len(old.branches) != len(new.branches):
        return "", f"it has {len(new.branches)} branches, and the run has {len(old.branches)}"
    if old.forks != new.forks:
        return "concurrency", "passes cannot change between taking turns and going side by side"
    if old.need != new.need:
        return "need", "it is not what the run's branches were started under"
    if bool(old.tolerate) != bool(new.tolerate) or new.tolerate < min(
        old.tolerate, loop.failures.count
    ):
        return "tolerate", "it is not what the run's passes were started under"
    if isinstance(old, Foreach) and isinstance(new, Foreach):
        if old.items_text != new.items_text:
            return "items", "the run is going through the items that the old expression gave"
        if old.collect_text != new.collect_text and (
            loop.results.count if old.collect else loop.succeeded
        ):
            return "collect", "the passes that are over did not collect this"
    if isinstance(new, Repeat) and new.times is not None and new.times < loop.passes:
        return "times", f"the run has made {loop.passes:,} passes already"
    if len(loop.items) > bounds.passes:
        return "", f"it has {len(loop.items):,} items, and the limit is {bounds.passes:,} passes"
    return None


def _instruction_of(node: Node, visit: Visit, scope: Scope) -> Instruction | Fault:
    """What the node would ask for if the run were resumed in this visit."""
    scope.now, scope.work = visit.first.start, 0
    try:
        return node.visit_again(scope)
    except Fault as fault:
        return node.discreet(fault)


def _connection_of(instruction: Instruction | Fault) -> str:
    request = instruction.request if isinstance(instruction, Send) else None
    if isinstance(request, AgentRequest):
        return request.server
    return request.connection if isinstance(request, HttpRequest) else ""


def _is_same_request(old: Instruction | Fault, new: Instruction | Fault) -> bool:
    if not (isinstance(old, Send) and isinstance(new, Send)):
        return isinstance(old, Fault) and isinstance(new, Fault)
    request = old.request
    if isinstance(request, HttpRequest) and isinstance(new.request, HttpRequest):
        request = replace(request, wants_bytes=new.request.wants_bytes)  # That is not sent.
    return (request, old.at_most_once) == (new.request, new.at_most_once)
