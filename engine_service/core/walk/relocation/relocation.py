"""Takes every strand of a run to the same place in another version."""

from datetime import datetime

from msgspec.structs import replace

from engine_service.core import limits
from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.findings import Findings
from engine_service.core.graph import Graph
from engine_service.core.limits import Limits
from engine_service.core.steps import MOVE, Passes, Step
from engine_service.core.values import Json, decode
from engine_service.core.walk.continuation import Continuation, Loop, Strand, Visit
from engine_service.core.walk.relocation.ahead import Ahead, reads_between_passes
from engine_service.core.walk.relocation.history import History
from engine_service.core.walk.relocation.layout import body_of
from engine_service.core.walk.relocation.open_visits import OpenVisits, Stranded
from engine_service.core.walk.relocation.order import Order
from engine_service.core.walk.relocation.outputs import carry_outputs, keep_pass
from engine_service.core.walk.relocation.reads import Prospect, Reads, has_output
from engine_service.core.walk.relocation.retracing import Level, Trail, passed_over, retrace
from engine_service.core.walk.reopen import stopped_at
from ripresa.v1.continuation_pb2 import WAIT_KIND_START, Moved
from ripresa.v1.reason_pb2 import Reason


class Relocation:
    """Changes the continuation in place. If there is an error in `findings`, throw it away."""

    def __init__(
        self,
        state: Continuation,
        old: Graph,
        new: Graph,
        history: History,
        installation: Limits,
        now: datetime,
        *,
        fresh_key: bool = False,
        overruled: Visit | None = None,
    ) -> None:
        """`overruled` is a visit that a retry is about to skip or make anew, whatever it sent."""
        self.findings = Findings()
        self._state, self._old, self._new, self._history = state, old, new, history
        self._bounds, self._now = new.bounds(installation), now
        self._open = OpenVisits(state, new, self._bounds, now, fresh_key, overruled, self.findings)
        self._order = Order(old, new, history, self.findings)

    @property
    def steps(self) -> list[Step]:
        """Those that the move adds."""
        return self._open.steps

    @property
    def commands_given_up(self) -> list[str]:
        """Of agents that call in. They are to be cancelled."""
        return self._open.commands_given_up

    @property
    def permits_given_up(self) -> list[int]:
        """The positions of the visits whose requests for a permit are to be withdrawn."""
        return self._open.permits_given_up

    @property
    def is_due(self) -> bool:
        """Whether the run must be looked at now, as it no longer waits for the same thing."""
        return self._open.is_due

    def carry_out(self, scope: Scope) -> None:
        """`scope` is that of the run's root strand."""
        state, new = self._state, self._new
        self._reads = Reads(
            self._old,
            new,
            scope.input,
            self._history,
            bool(state.moved and state.moved.version),
            self.findings,
        )
        self._ahead = Ahead(self._old, new, self._reads, self._order, self._open, self.findings)
        self._check_run(scope.input)
        try:
            self._strand(state.root, (), scope, [new.trigger.id], None)
        except Stranded:
            return
        self._order.check()
        if sum(map(len, state.texts())) > limits.RUN_BYTES:
            message = "with the outputs that it reads, the run would hold too much data"
            self.findings.error(Reason.REASON_PAYLOAD_TOO_LARGE, "", "nodes", message)

    def record(self, old_version: int, version: int, movers: list[str], savers: list[str]) -> None:
        """Once it has been carried out with no error. The first mover is named in the step."""
        state = self._state
        before = state.moved or Moved()
        state.moved = Moved(
            version=version,
            movers=sorted({*before.movers, *movers} - {""}),
            savers=sorted({*before.savers, *savers} - {""}),
        )
        facts = {"member": movers[0], "old": str(old_version), "new": str(version)}
        self.steps.append(
            Step(state.visits, "", MOVE, self._now, self._now, False, "", facts=facts)
        )
        state.visits += 1

    def _check_run(self, input: Json) -> None:
        trigger, visits = self._new.trigger, self._state.visits
        try:
            trigger.check_input(input)  # Not its `key`: the run keeps the one that it has.
        except Fault as fault:
            message = f"it would not have started this run: {fault.message}"
            self.findings.warning(fault.reason, trigger.id, "trigger", message)
        wait = self._state.root.wait
        if (
            wait
            and wait.kind == WAIT_KIND_START
            and self._old.trigger.schedule
            and not trigger.schedule
        ):
            message = "the run waits for a tick of the schedule, and this version has none"
            self.findings.error(Reason.REASON_PLACE_CHANGED, trigger.id, "trigger.cron", message)
        if visits >= self._bounds.visits:
            message = (
                f"the run has made {visits:,} visits, and the limit is {self._bounds.visits:,}"
            )
            self.findings.error(Reason.REASON_VISIT_LIMIT, "", "limits.visits", message)

    # Strands

    def _strand(
        self, strand: Strand, passes: Passes, scope: Scope, entry: list[str], parent: Strand | None
    ) -> Prospect:
        """Returns what it will have for whatever runs after it."""
        old_scope = replace(scope, vars=strand.variables.values, steps=dict(strand.outputs.values))
        carry_outputs(strand, parent, self._old, self._new)
        # The stack is cut at each open loop, which gives one level for each body that it is in.
        levels, floor = list[Level](), 0
        for loop in strand.loops:
            stack = strand.stack[floor : loop.floor]
            levels.append(Level(strand, passes, old_scope, entry, stack, loop.visit))
            node, floor = self._open.loop_node(loop), loop.floor
            if not node.forks:
                passes, entry = (*passes, (node.id, loop.passes - 1)), node.targets.get("body", [])
                old_scope = _in_pass(old_scope, loop, loop.passes - 1)
                keep_pass(strand, node, old_scope)
        innermost = strand.loops[-1] if strand.loops else None
        visit = stopped_at(strand)
        if innermost and visit is innermost.visit:
            visit = None
        if visit or not innermost or len(strand.stack) > floor:
            levels.append(Level(strand, passes, old_scope, entry, strand.stack[floor:], visit))

        is_over = parent is not None and not (strand.stack or strand.loops or visit)
        trails = [self._retrace(each, is_over=is_over) for each in levels]
        prospect = Prospect(set(strand.variables.values), dict(strand.outputs.values))
        if innermost and innermost.node.forks:
            prospect |= self._branches(innermost, levels[-1])
        elif innermost and len(levels) == len(strand.loops):
            self._ahead.check_between_passes(innermost, prospect)
        # From the inside out, which is the order in which the run will leave them.
        for depth in reversed(range(len(levels))):
            prospect.to_run |= self._ahead.check_pass(levels[depth], trails[depth], prospect)
            if depth:
                self._ahead.check_between_passes(strand.loops[depth - 1], prospect)
        self._rebuild(strand, trails)
        if visit:
            self._open.rebind(strand, visit, old_scope)
        return prospect

    def _branches(self, loop: Loop, level: Level) -> Prospect:
        node, gathered = self._open.loop_node(loop), Prospect()
        for index, branch in loop.branches.items():
            entry = node.branches[index : index + 1] or node.targets.get("body", [])
            scope, passes = _in_pass(level.scope, loop, index), (*level.passes, (node.id, index))
            keep_pass(branch, node, scope)
            prospect = self._strand(branch, passes, scope, entry, level.strand)
            if node.branches:
                gathered |= prospect
            else:
                self._reads.check_node(node.id, reads_between_passes(node), prospect, set())
        if not node.branches:
            strand = level.strand
            own = Prospect(set(strand.variables.values), strand.outputs.values)
            self._ahead.check_later_passes(loop, own)
        return gathered

    def _rebuild(self, strand: Strand, trails: list[Trail]) -> None:
        strand.stack, strand.arrivals = [], {}
        for depth, trail in enumerate(trails):
            strand.stack += trail.stack
            strand.visited |= trail.visited
            strand.arrivals |= trail.arrivals
            if depth < len(strand.loops):
                loop = strand.loops[depth]
                loop.floor = len(strand.stack)
                loop.visit.node = loop.node = self._open.loop_node(loop)

    def _retrace(self, level: Level, *, is_over: bool) -> Trail:
        """Finds the run's place, and fetches the outputs that the old version did not keep."""
        strand, nodes, steps = level.strand, self._new.nodes, self._history.current[level.passes]
        # A run that waits for nothing goes on after its last step, or makes that one again.
        at = level.open.node.id if level.open else "" if is_over else next(reversed(steps), "")
        if not (at or is_over):
            return Trail(list(level.entry))
        if at:
            self._open.counterpart(at, level.open.node.kind if level.open else steps[at].kind)
        done = {
            id: step
            for id, step in steps.items()
            if id in strand.visited and id in nodes and nodes[id].kind == step.kind
            if not (level.open and id == at)
        }
        ports = {id: s.port for id, s in done.items() if not s.port or s.port in nodes[id].ports}
        trail = retrace(self._new, level.entry, ports, at)
        if at and at not in trail.visited:
            message = (
                "the run stands here, and the way that it has come would not lead here: the node "
                "is in another loop or branch, or behind another port or a `join`"
            )
            raise self._open.stranded(at, "id", message)
        if at in done:
            trail.stack += nodes[at].targets.get(done[at].port, ())
        elif at and not level.open:
            trail.visited.remove(at)
            trail.stack.append(at)
        for id, step in done.items():
            if step.output and has_output(nodes[id], step) and id not in strand.outputs.texts:
                strand.outputs.put(id, decode(step.output), step.output)
        trail.skipped -= done.keys()
        trail.behind = passed_over(self._new, trail) - {at}
        for id in done.keys() & trail.visited:
            was_there = body_of(self._old.nodes.get(id)) - self._order.of_another_kind
            trail.behind |= body_of(nodes[id]) - was_there
        self._reads.behind |= trail.behind
        return trail


def _in_pass(scope: Scope, loop: Loop, index: int) -> Scope:
    if loop.node.branches:
        return scope
    return replace(scope, index=index, item=loop.items[index] if loop.items else scope.item)
