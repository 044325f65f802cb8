"""Wires the nodes together, and checks the shape that this gives. Linear in the graph's size."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from engine_service.core import limits
from engine_service.core.faults import quote
from engine_service.core.findings import Findings
from engine_service.core.nodes.break_ import Break
from engine_service.core.nodes.end import End
from engine_service.core.nodes.join import Join
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.nodes.parallel import Parallel
from engine_service.core.pacing import pace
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
        leaving: dict[str, list[Wire]] = {id: [] for id in self.ids}
        for wire in wires:
            leaving[wire.source].append(wire)
        # The nodes that have an `error` wire. A switch's case of that name is no such wire.
        self.catching = {
            wire.source: None
            for wire in wires
            if wire.port == "error" and wire.source in nodes and nodes[wire.source].kind != "switch"
        }
        self._seen: set[str] = set()
        # The numbers of the wires that close a cycle.
        self.backwards: set[int] = set()
        # The reachable nodes, each after all that lead to it. With no trigger that is all of them,
        # as calling every node unreachable would bury the real finding.
        self.order = self._sort(roots or self.ids, leaving)
        unreachable = [id for id in self.ids if id not in self._seen]
        for id in unreachable:
            message = "no path leads here from the trigger"
            findings.error(Reason.REASON_NODE_UNREACHABLE, id, "id", message)
        self._sort(unreachable, leaving)

        self.incoming: dict[str, list[Wire]] = {id: [] for id in self.order}
        for wire in wires:
            if wire.source in self.incoming and wire.number not in self.backwards:
                self.incoming[wire.target].append(wire)
        pace()
        # For each reachable node, the loops around it, outermost first.
        self.loops: dict[str, tuple[str, ...]] = {}
        for id in self.order:
            self._place(id)
        if not findings.errors:
            self._connect(wires)

    def opens_body(self, wire: Wire) -> bool:
        node = self.nodes.get(wire.source)
        return isinstance(node, LoopNode) and wire.port == node.body_port

    def true_loops(self, id: str) -> list[str]:
        """The loops around a node, without the `parallel`s."""
        return [each for each in self.loops[id] if not isinstance(self.nodes[each], Parallel)]

    def _read_wires(self, spec: graph_pb2.Graph) -> list[Wire]:
        wires = []
        for number, each in enumerate(spec.wires):
            pace()
            wire = Wire(each.source, each.port or "ok", each.target, number)
            if wire.source in self.ids and wire.target in self.ids:
                wires.append(wire)
            else:
                self._report_ends(wire)
            node = self.nodes.get(wire.source)
            if node and wire.port not in node.ports:
                ports = clip(", ".join(map(clip, islice(node.ports, 50))), 200) or "none"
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

    def _sort(self, starts: Iterable[str], leaving: dict[str, list[Wire]]) -> list[str]:
        """The nodes first reached from these, each after all that lead to it.

        A wire that closes a cycle is reported and then left out, so that checking can go on.
        """
        finished: list[str] = []
        for start in starts:
            # The path from the start, and for each node on it the wires yet to be followed.
            path = {} if start in self._seen else {start: iter(leaving[start])}
            self._seen.add(start)
            while path:
                pace()
                wire = next(path[next(reversed(path))], None)
                if wire is None:
                    finished.append(path.popitem()[0])
                elif wire.target in path:
                    self._report_cycle(wire, list(path))
                elif wire.target not in self._seen:
                    self._seen.add(wire.target)
                    path[wire.target] = iter(leaving[wire.target])
        return finished[::-1]

    def _report_cycle(self, back: Wire, path: list[str]) -> None:
        self.backwards.add(back.number)
        cycle = [*path[path.index(back.target) :][:50], back.target]
        remedy = "to go again, use a `repeat`"
        if isinstance(self.nodes.get(back.target), LoopNode):
            remedy = "a loop goes again by itself when its body ends, so remove this wire"
        message = f"the wires go round, {clip(' → '.join(map(clip, cycle)), 200)}; {remedy}"
        field = f"wires[{back.number}]"
        self._findings.error(Reason.REASON_GRAPH_CYCLE, back.source, field, message)

    def _place(self, id: str) -> None:
        """Finds the loops around a node. A body is closed if all wires into a node agree."""
        pace()
        arriving = {self._loops_behind(wire): wire for wire in self.incoming[id]}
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
        loops = tuple(self.true_loops(id))
        if isinstance(node, Parallel):
            pass
        elif isinstance(node, LoopNode) and len(loops) == limits.LOOP_DEPTH:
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

    def _loops_behind(self, wire: Wire) -> tuple[str, ...]:
        loops = self.loops[wire.source]
        # The first loop that is too deep has been reported. Deeper ones would only cost memory.
        is_deeper = (
            self.opens_body(wire) and len(loops) <= limits.LOOP_DEPTH + limits.PARALLEL_DEPTH
        )
        return (*loops, wire.source) if is_deeper else loops

    def _connect(self, wires: list[Wire]) -> None:
        for wire in reversed(wires):
            self.nodes[wire.source].targets.setdefault(wire.port, []).append(wire.target)
        pace()
        bodies: dict[str, list[str]] = {}
        for id, loops in self.loops.items():
            self.nodes[id].loop = loops[-1] if loops else ""
            for loop in loops:
                bodies.setdefault(loop, []).append(id)
        for id, node in self.nodes.items():
            if isinstance(node, LoopNode):
                node.body = frozenset(bodies.get(id, ()))
            if isinstance(node, Parallel):
                node.branches = node.targets.get("branch", [])[::-1]
                node.concurrency = len(node.branches)
            elif isinstance(node, Join):
                node.arrivals_needed = len(self.incoming[id])
