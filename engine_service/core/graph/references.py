"""Checks the names that expressions read, and marks the nodes whose output must be kept."""

from engine_service.core.expressions.compiler import NAMES
from engine_service.core.faults import Fault, quote
from engine_service.core.findings import Findings
from engine_service.core.graph.order import Order
from engine_service.core.graph.sharing import check_step_in_sight
from engine_service.core.graph.sight import Sight
from engine_service.core.graph.wiring import Wiring
from engine_service.core.nodes.fields import Read
from engine_service.core.nodes.foreach import Foreach
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from ripresa.v1.reason_pb2 import Reason

RUN_KEYS = ("id", "flow", "start_time", "key", "labels")
_NO_NAMES = frozenset[str]()


def check_references(
    reads: dict[str, list[Read]], wiring: Wiring, order: Order, sight: Sight, findings: Findings
) -> None:
    read_steps: set[str | None] = set()
    for id, node_reads in reads.items():
        node = wiring.nodes[id]
        node.reads_vars, node.reads_steps = _names("vars", node_reads), _names("steps", node_reads)
        for read in node_reads:
            pace()
            if read.reference.name == "steps":
                key, field = read.reference.key, read.reference.field
                read_steps.add(key)
                if field and key in wiring.nodes:
                    wiring.nodes[key].read_fields.add(field)
            try:
                _check_name(read, wiring, findings)
                if id in wiring.loops:
                    check_place(id, read, wiring, order, sight)
            except Fault as fault:
                findings.error(fault.reason, id, read.field, fault.message)
    for id, node in wiring.nodes.items():
        # With `steps` alone or `steps[x]`, any output may be read.
        node.is_read = id in read_steps or None in read_steps


def _names(under: str, reads: list[Read]) -> frozenset[str] | None:
    keys = [read.reference.key for read in paced(reads) if read.reference.name == under]
    return None if None in keys else frozenset(map(str, keys)) or _NO_NAMES


def _check_name(read: Read, wiring: Wiring, findings: Findings) -> None:
    name, key = read.reference[:2]
    if name == "event":
        raise _unknown("`event` exists only in the trigger; an event's payload is `input`")
    if name not in NAMES:
        hint = findings.suggestion(name, NAMES) or f"; the names are {', '.join(NAMES)}"
        raise _unknown(f"no name {quote(name)}{hint}")
    if name == "steps" and key is not None and key not in wiring.ids:
        raise _unknown(f"no node {quote(key)}{findings.suggestion(key, wiring.ids)}")
    if name == "run" and key not in (None, *RUN_KEYS):
        raise _unknown("`run` has only `id`, `flow`, `start_time`, `key` and `labels`")


def check_place(id: str, read: Read, wiring: Wiring, order: Order, sight: Sight) -> None:
    name, key = read.reference[:2]
    place = sight.place_of(id, read)
    loops = [body.owner for body in place if not body.first]
    if name == "index" and not loops:
        raise _unknown("`index` exists only inside a loop")
    if name == "item" and not any(isinstance(wiring.nodes[loop], Foreach) for loop in loops):
        raise _unknown("`item` exists only inside a `foreach`")
    if name == "steps" and key is not None and key in wiring.loops and not wiring.backwards:
        check_step_in_sight(key, place, wiring, sight)
        its_own_loop = read.in_loop and id in (key, *wiring.loops[key])
        its_own_node = read.in_undo and key == id
        if not (its_own_loop or its_own_node or order.can_precede(key, id)):
            message = f"{quote(key)} can only run later"
            if read.in_undo:
                message += f", and an undo is rendered as soon as {quote(id)} has succeeded"
            raise Fault(Reason.REASON_REFERENCE_NOT_READY, message)


def _unknown(message: str) -> Fault:
    return Fault(Reason.REASON_REFERENCE_UNKNOWN, message)
