"""Wires the nodes together, and checks the shape that this gives. Linear in the graph's size."""

import graphlib
from typing import NamedTuple

from engine_service.core import limits
from engine_service.core.faults import quote
from engine_service.core.findings import Findings
from engine_service.core.nodes.break_ import Break
from engine_service.core.nodes.end import End
from engine_service.core.nodes.join import Join
from engine_service.core.nodes.node import LoopNode, Node
from ripresa.text import clip
from ripresa.v1 import graph_pb2
from ripresa.v1.reason_pb2 import Reason


class Wire(NamedTuple):
    source: str
    port: str
    target: str
    number: int


class Wiring:
    def __init__(
        self, spec: graph_pb2.Graph, nodes: dict[str, Node], roots: list[str], findings: Findings
    ) -> None:
        self.nodes = nodes
        # A node with no kind has been reported already. It still counts as there.
        self.ids = dict.fromkeys(node.id for node in spec.nodes)
        self._findings = findings
        wires = self._read_wires(spec)
        reached = self._reach(roots, wires)

        self.incoming: dict[str, list[Wire]] = {id: [] for id in self.ids if id in reached}
        for wire in wires:
            if wire.source in reached:
                self.incoming[wire.target].append(wire)
        # The reachable nodes, each after all that lead to it. Empty if there is a cycle.
        self.order = self._sort()
        # For each of those, the loops around it, outermost first.
        self.loops: dict[str, tuple[str, ...]] = {}
        for id in self.order:
            self._place(id)
        if not findings.errors:
            self._connect(wires)

    def opens_body(self, wire: Wire) -> bool:
        return wire.port == "body" and isinstance(self.nodes.get(wire.source), LoopNode)

    def _read_wires(self, spec: graph_pb2.Graph) -> list[Wire]:
        wires = []
        for number, each in enumerate(spec.wires):
            wire = Wire(each.source, each.port or "ok", each.target, number)
            if wire.source in self.ids and wire.target in self.ids:
                wires.append(wire)
            else:
                self._report_ends(wire)
            node = self.nodes.get(wire.source)
            if node and wire.port not in node.ports:
                ports = clip(", ".join(node.ports), 200) or "none"
                message = f"no port {quote(wire.port)}; the ports of this {node.kind}: {ports}"
                field = f"wires[{number}].port"
                self._findings.error(Reason.REASON_PORT_UNKNOWN, node.id, field, message)
        return wires

    def _report_ends(self, wire: Wire) -> None:
        for end, id, other in (
            ("source", wire.source, wire.target),
            ("target", wire.target, wire.source),
        ):
            if id not in self.ids:
                self._findings.error(
                    Reason.REASON_WIRE_DANGLING,
                    other if other in self.ids else id,
                    f"wires[{wire.number}].{end}",
                    f"no node {quote(id)}{self._findings.suggestion(id, self.ids)}",
                )

    def _reach(self, roots: list[str], wires: list[Wire]) -> set[str]:
        if not roots:
            return set(self.ids)  # Calling every node unreachable would bury the real finding.
        targets: dict[str, list[str]] = {}
        for wire in wires:
            targets.setdefault(wire.source, []).append(wire.target)
        reached, stack = set(), list(roots)
        while stack:
            if (id := stack.pop()) not in reached:
                reached.add(id)
                stack += targets.get(id, ())
        for id in self.ids:
            if id not in reached:
                message = "no path leads here from the trigger"
                self._findings.error(Reason.REASON_NODE_UNREACHABLE, id, "id", message)
        return reached

    def _sort(self) -> list[str]:
        sources = {id: [wire.source for wire in wires] for id, wires in self.incoming.items()}
        try:
            return list(graphlib.TopologicalSorter(sources).static_order())
        except graphlib.CycleError as error:
            cycle = error.args[1]
            back = next(wire for wire in self.incoming[cycle[-1]] if wire.source == cycle[-2])
            self._findings.error(
                Reason.REASON_GRAPH_CYCLE,
                back.source,
                f"wires[{back.number}]",
                f"the wires go round, {clip(' → '.join(cycle), 200)}; to go again, use a `repeat`",
            )
            return []

    def _place(self, id: str) -> None:
        """Finds the loops around a node. A body is closed if all wires into a node agree."""
        arriving = {
            (*self.loops[wire.source], wire.source)
            if self.opens_body(wire)
            else self.loops[wire.source]: wire
            for wire in self.incoming[id]
        }
        loops = self.loops[id] = min(arriving, key=len, default=())
        if len(arriving) > 1:
            inner = max((each for each in arriving if each != loops), key=len)
            self._findings.error(
                Reason.REASON_LOOP_BODY_OPEN,
                id,
                f"wires[{arriving[inner].number}]",
                f"it is reached from the body of {quote(inner[-1])} and from outside that body",
            )
        node = self.nodes.get(id)
        if isinstance(node, LoopNode) and len(loops) == limits.LOOP_DEPTH:
            message = f"loops may be nested {limits.LOOP_DEPTH} deep, and this is one more"
            self._findings.error(Reason.REASON_LOOP_TOO_DEEP, id, node.kind, message)
        elif isinstance(node, End) and loops:
            message = (
                f"it is in the body of {quote(loops[-1])}; leave the loop with a `break` first"
            )
            self._findings.error(Reason.REASON_END_IN_LOOP, id, node.kind, message)
        elif isinstance(node, Break) and not loops:
            message = "it is in no loop's body; to stop the run, use an `end`"
            self._findings.error(Reason.REASON_BREAK_OUTSIDE_LOOP, id, node.kind, message)

    def _connect(self, wires: list[Wire]) -> None:
        for wire in reversed(wires):
            self.nodes[wire.source].targets.setdefault(wire.port, []).append(wire.target)
        bodies: dict[str, list[str]] = {}
        for id, loops in self.loops.items():
            for loop in loops:
                bodies.setdefault(loop, []).append(id)
        for id, node in self.nodes.items():
            if isinstance(node, LoopNode):
                node.body = frozenset(bodies.get(id, ()))
            elif isinstance(node, Join):
                node.arrivals_needed = len(self.incoming[id])
