"""Checks the names that expressions read, and marks the nodes whose output must be kept."""

from engine_service.core.expressions.compiler import NAMES
from engine_service.core.faults import Fault, quote
from engine_service.core.findings import Findings
from engine_service.core.graph.wiring import Wiring
from engine_service.core.nodes.fields import Read
from engine_service.core.nodes.foreach import Foreach
from ripresa.v1.reason_pb2 import Reason


def check_references(reads: dict[str, list[Read]], wiring: Wiring, findings: Findings) -> None:
    order = _Order(wiring)
    read_steps: set[str | None] = set()
    for id, node_reads in reads.items():
        for read in node_reads:
            if read.reference.name == "steps":
                read_steps.add(read.reference.key)
            try:
                _check_name(read, wiring, findings)
                if id in wiring.loops:
                    _check_place(id, read, wiring, order)
            except Fault as fault:
                findings.error(fault.reason, id, read.field, fault.message)
    for id, node in wiring.nodes.items():
        # With `steps` alone or `steps[x]`, any output may be read.
        node.is_read = id in read_steps or None in read_steps


def _check_name(read: Read, wiring: Wiring, findings: Findings) -> None:
    name, key = read.reference
    if name not in NAMES:
        hint = findings.suggestion(name, NAMES) or f"; the names are {', '.join(NAMES)}"
        raise _unknown(f"no name {quote(name)}{hint}")
    if name == "steps" and key is not None and key not in wiring.ids:
        raise _unknown(f"no node {quote(key)}{findings.suggestion(key, wiring.ids)}")
    if name == "run" and key not in (None, "id", "flow"):
        raise _unknown("`run` has only `id` and `flow`")


def _check_place(id: str, read: Read, wiring: Wiring, order: "_Order") -> None:
    name, key = read.reference
    loops = (*wiring.loops[id], id) if read.in_loop else wiring.loops[id]
    if name == "index" and not loops:
        raise _unknown("`index` exists only inside a loop")
    if name == "item" and not any(isinstance(wiring.nodes[loop], Foreach) for loop in loops):
        raise _unknown("`item` exists only inside a `foreach`")
    if name == "steps" and key is not None and key in wiring.loops:
        its_own_loop = read.in_loop and id in (key, *wiring.loops[key])
        if not its_own_loop and not order.can_precede(key, id):
            raise Fault(Reason.REASON_REFERENCE_NOT_READY, f"{quote(key)} can only run later")


def _unknown(message: str) -> Fault:
    return Fault(Reason.REASON_REFERENCE_UNKNOWN, message)


class _Order:
    """Which nodes can run before which. In doubt it says yes, so it refuses no sound graph.

    A depth-first walk reaches nodes in the dictionary order of their paths from the trigger, a
    path being the numbers of its wires, with a loop's body ahead of its other ports.
    """

    def __init__(self, wiring: Wiring) -> None:
        self._earliest: dict[str, bytes] = {}
        self._latest: dict[str, bytes] = {}
        self._bit = {id: 1 << index for index, id in enumerate(wiring.order)}
        # As bits, the nodes that lie on every path to a node, itself included.
        self._always_passed: dict[str, int] = {}
        for id in wiring.order:
            hops = [
                (wire.source, bytes([not wiring.opens_body(wire)]) + wire.number.to_bytes(2))
                for wire in wiring.incoming[id]
            ]
            self._earliest[id] = min((self._earliest[at] + hop for at, hop in hops), default=b"")
            self._latest[id] = max((self._latest[at] + hop for at, hop in hops), default=b"")
            passed = -1 if hops else 0
            for source, _ in hops:
                passed &= self._always_passed[source]
            self._always_passed[id] = passed | self._bit[id]

    def can_precede(self, first: str, second: str) -> bool:
        only_through_second = self._always_passed[first] & self._bit[second]
        return not only_through_second and self._earliest[first] < self._latest[second]
