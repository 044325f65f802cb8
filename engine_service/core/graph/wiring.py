"""Wires the nodes together, and checks the shape that this gives. Linear in the graph's size."""

from collections.abc import Iterable
from functools import partial
from itertools import islice, zip_longest
from typing import NamedTuple

from engine_service.core import limits
from engine_service.core.faults import quote
from engine_service.core.findings import Findings
from engine_service.core.nodes.break_ import Break
from engine_service.core.nodes.end import End
from engine_service.core.nodes.foreach import Foreach
from engine_service.core.nodes.join import Join
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.nodes.parallel import Parallel
from engine_service.core.nodes.repeat import Repeat
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from ripresa.text import clip
from ripresa.v1 import graph_pb2
from ripresa.v1.reason_pb2 import Reason


class Wire(NamedTuple):
    source: str
    port: str
    target: str
    number: int


class Body(NamedTuple):
    """A closed part of a graph: a loop's body, or one branch of a `parallel`."""

    owner: str
    # A branch is known by its first node. A loop's body has none.
    first: str = ""

    def __str__(self) -> str:
        part = f"the branch {quote(self.first)}" if self.first else "the body"
        return f"{part} of {quote(self.owner)}"


# Where a node stands: the bodies around it, outermost first.
Place = tuple[Body, ...]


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
        self.places: dict[str, Place] = {}
        # For each reachable node, the loops and `parallel`s around it, outermost first.
        self.loops: dict[str, tuple[str, ...]] = {}
        for id in self.order:
            self._place(id)
            if isinstance(node := nodes.get(id), Parallel):
                self._check_branches(node, leaving[id])
        if not findings.errors:
            self._connect(wires)

    def opens_body(self, wire: Wire) -> bool:
        node = self.nodes.get(wire.source)
        return isinstance(node, LoopNode) and wire.port == node.body_port

    def true_loops(self, id: str) -> list[str]:
        """The loops around a node, without the `parallel`s."""
        return [body.owner for body in self.places[id] if not body.first]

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
        """Finds the bodies around a node. A body is closed if all wires into a node agree."""
        arriving: dict[Place, Wire] = {}
        for wire in self.incoming[id]:
            pace()
            arriving[self.place_behind(wire)] = wire
        place = self.places[id] = min(arriving, key=len, default=())
        self.loops[id] = tuple(body.owner for body in place)
        if len(arriving) > 1:
            other = max((each for each in arriving if each != place), key=len)
            field = f"wires[{arriving[other].number}]"
            self._findings.error(Reason.REASON_LOOP_BODY_OPEN, id, field, _opened(place, other))
        if node := self.nodes.get(id):
            self._check_place(node)

    def _check_place(self, node: Node) -> None:
        loops = self.true_loops(node.id)
        parallels = len(self.loops[node.id]) - len(loops)
        if isinstance(node, Parallel) and parallels == limits.PARALLEL_DEPTH:
            reason = Reason.REASON_LOOP_TOO_DEEP
            message = (
                f"`parallel`s may be nested {limits.PARALLEL_DEPTH} deep, and this is one more; "
                "give its branches to the one around it, or move it to a sub-flow"
            )
        elif isinstance(node, Foreach | Repeat) and len(loops) == limits.LOOP_DEPTH:
            reason = Reason.REASON_LOOP_TOO_DEEP
            message = f"loops may be nested {limits.LOOP_DEPTH} deep, and this is one more"
        elif isinstance(node, End) and loops:
            reason = Reason.REASON_END_IN_LOOP
            message = (
                f"it is in the body of {quote(loops[-1])}; leave the loop with a `break` first"
            )
        elif isinstance(node, Break) and not loops:
            reason = Reason.REASON_BREAK_OUTSIDE_LOOP
            message = "it is in no loop's body; to stop the run, use an `end`"
            if parallels:
                message += ", and to stop the other branches, give the `parallel` a `need`"
        else:
            return
        self._findings.error(reason, node.id, node.kind, message)

    def place_behind(self, wire: Wire) -> Place:
        place = self.places[wire.source]
        # The first body that is too deep has been reported. Deeper ones would only cost memory.
        if not self.opens_body(wire) or len(place) > limits.LOOP_DEPTH + limits.PARALLEL_DEPTH:
            return place
        is_branch = isinstance(self.nodes[wire.source], Parallel)
        return (*place, Body(wire.source, wire.target if is_branch else ""))

    def _check_branches(self, parallel: Parallel, leaving: list[Wire]) -> None:
        firsts: set[str] = set()
        for wire in paced(filter(self.opens_body, leaving)):
            if wire.target in firsts:
                message = (
                    f"two branches of {quote(parallel.id)} begin here; remove one wire, or for "
                    "the same work several times over use a `foreach` with `concurrency`"
                )
                field = f"wires[{wire.number}]"
                self._findings.error(Reason.REASON_LOOP_BODY_OPEN, wire.target, field, message)
            firsts.add(wire.target)
        if not firsts:
            message = (
                "it has no branch; write a wire for each: "
                f"`{{source: {clip(parallel.id)}, port: branch, target: NODE}}`"
            )
            self._findings.error(Reason.REASON_FIELD_MISSING, parallel.id, "parallel", message)
            return
        out_of_range = partial(self._findings.error, Reason.REASON_VALUE_OUT_OF_RANGE, parallel.id)
        if len(firsts) > limits.STRANDS:
            message = (
                f"it has {len(firsts):,} branches, and may have {limits.STRANDS}; "
                "for more, use a `foreach` with `concurrency`"
            )
            out_of_range("parallel", message)
        for name, count in (("need", parallel.need), ("tolerate", parallel.tolerate)):
            if len(firsts) < count <= limits.STRANDS:
                message = f"{count} is more than its number of branches, which is {len(firsts)}"
                out_of_range(f"parallel.{name}", message)

    def _connect(self, wires: list[Wire]) -> None:
        for wire in reversed(wires):
            self.nodes[wire.source].targets.setdefault(wire.port, []).append(wire.target)
        pace()
        bodies: dict[str, list[str]] = {}
        for id, loops in paced(self.loops.items()):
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


def _opened(place: Place, other: Place) -> str:
    """For a node that is reached from two places, of which `other` is at least as deep."""
    mine, theirs = next(pair for pair in zip_longest(place, other) if pair[0] != pair[1])
    if mine and mine.owner == theirs.owner:
        return (
            f"it is in two branches of {quote(mine.owner)}, {quote(mine.first)} and "
            f"{quote(theirs.first)}; give each a node of its own, or to go on when the branches "
            f"are over, wire it from the `done` port of {quote(mine.owner)}"
        )
    if not other[-1].first:
        return f"it is reached from {other[-1]} and from outside that body"
    return (
        f"it is reached from {other[-1]} and from outside that branch; a branch ends where its "
        f"wires end, and the run goes on from the `done` port of {quote(other[-1].owner)}"
    )
