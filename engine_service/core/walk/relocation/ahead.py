"""Finds the nodes that a run may still come to in the new version, and has them checked."""

from dataclasses import dataclass, replace

from engine_service.core.findings import Findings
from engine_service.core.graph import Graph
from engine_service.core.nodes.fields import Read
from engine_service.core.nodes.node import LoopNode
from engine_service.core.walk.continuation import Loop
from engine_service.core.walk.relocation.layout import body_of, reach, starved_joins, successors
from engine_service.core.walk.relocation.open_visits import OpenVisits
from engine_service.core.walk.relocation.order import Order
from engine_service.core.walk.relocation.reads import Prospect, Reads
from engine_service.core.walk.relocation.retracing import Level, Trail
from ripresa.v1.reason_pb2 import Reason


@dataclass
class Ahead:
    old: Graph
    new: Graph
    reads: Reads
    order: Order
    open_visits: OpenVisits
    findings: Findings

    def check_pass(self, level: Level, trail: Trail, before: Prospect) -> set[str]:
        """Checks the nodes that may still run in this pass, and returns them."""
        old, new, strand = self.old, self.new, level.strand
        old_next, new_next, at = list(level.old_stack), list(trail.stack), set[str]()
        if visit := level.open:
            node = new.nodes[visit.node.id]
            old_next += successors(old.nodes[node.id])
            new_next += successors(node)
            at.add(node.id)
            # A loop that is open has had its reads checked, and a delay has its end already.
            is_open_loop = any(loop.visit is visit for loop in strand.loops)
            if not is_open_loop and (node.kind != "delay" or visit is strand.failed):
                self.reads.check(at | body_of(node), before)
                self.order.ahead |= body_of(node)
            before = replace(before, to_run=before.to_run | at)
            if not is_open_loop:
                before.to_run |= body_of(node)
        was_ahead, ahead = reach(old, old_next, strand.visited), reach(new, new_next, trail.visited)
        self.reads.check(ahead, before)
        self.order.note(level.passes, strand.visited, trail.behind, ahead, was_ahead)

        starved = starved_joins(new, new_next, trail.arrivals, ahead) - trail.visited
        starved -= starved_joins(old, old_next, strand.arrivals, was_ahead)
        for id in sorted(starved):
            message = "one of its wires comes from a node that the run is past, or will not reach"
            self.findings.error(Reason.REASON_JOIN_NEVER_FILLS, id, "join", message)
        strand.visited -= ahead
        return ahead | before.to_run

    def check_between_passes(self, loop: Loop, prospect: Prospect) -> None:
        """Checks what an open loop reads when this pass ends, and the passes after it."""
        node = self.open_visits.loop_node(loop)
        self.reads.check_node(node.id, reads_between_passes(node), prospect, set())
        prospect.to_run |= self.check_later_passes(loop, prospect)

    def check_later_passes(self, loop: Loop, prospect: Prospect) -> set[str]:
        """Returns the nodes that they may run."""
        node = self.open_visits.loop_node(loop)
        if loop.items and loop.passes == loop.total:
            return set()
        self.order.ahead |= node.body
        self.reads.check(set(node.body), replace(prospect, to_run={node.id, *prospect.to_run}))
        return set(node.body)


def reads_between_passes(loop: LoopNode) -> list[Read]:
    return [read for read in loop.reads if read.in_loop]
