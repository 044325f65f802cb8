"""What a graph may do but can hardly mean. Each check stays silent unless it is certain."""

from contextlib import suppress
from functools import cache
from typing import NoReturn, cast

from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault, quote
from engine_service.core.findings import Findings
from engine_service.core.graph.order import Order
from engine_service.core.graph.wiring import Wiring
from engine_service.core.limits import Limits
from engine_service.core.nodes.break_ import Break
from engine_service.core.nodes.fields import Read
from engine_service.core.nodes.join import Join
from engine_service.core.nodes.node import LoopNode
from engine_service.core.nodes.repeat import Repeat
from engine_service.core.nodes.set import Set
from engine_service.core.pacing import pace
from ripresa.v1.reason_pb2 import Reason


def warn(reads: dict[str, list[Read]], wiring: Wiring, order: Order, findings: Findings) -> None:
    setters: dict[str, list[str]] = {}
    for id, node in wiring.nodes.items():
        for name in node.values if isinstance(node, Set) else ():
            pace()
            setters.setdefault(name, []).append(id)
    for id, node in wiring.nodes.items():
        for field, (name, key, *_), _ in reads[id]:
            pace()
            if name == "vars" and key is not None and key not in setters:
                message = f"no node sets {quote(key)}{findings.suggestion(key, setters)}"
                findings.warning(Reason.REASON_VARIABLE_NEVER_SET, id, field, message)
        if isinstance(node, Repeat) and _never_starts(node, setters, wiring, order):
            message = (
                "before the first pass it is always false, as is any comparison with a missing "
                "value; use `until`, or set the value first"
            )
            findings.warning(Reason.REASON_REPEAT_NEVER_STARTS, id, "repeat.when", message)
        if isinstance(node, LoopNode) and not wiring.loops[id]:
            visits, most = _certain_visits(node, wiring), Limits().visits
            if visits >= most:
                message = f"it makes at least {visits:,} visits, and a run may make {most}"
                findings.warning(Reason.REASON_VISIT_LIMIT, id, node.kind, message)
    _check_joins(wiring, findings)


class _Unknowable(Exception):
    pass


class _BeforeTheLoop:
    """A scope in which no variable or output is there yet, and all else is unknown."""

    def __init__(self) -> None:
        self.vars: dict[str, object] = {}
        self.steps: dict[str, object] = {}
        self.index = 0

    def __getattr__(self, _: str) -> NoReturn:
        raise _Unknowable


def _never_starts(
    loop: Repeat, setters: dict[str, list[str]], wiring: Wiring, order: Order
) -> bool:
    @cache
    def may_come_first(id: str) -> bool:
        pace()
        in_an_earlier_pass = set(wiring.loops[id]) & set(wiring.loops[loop.id])
        outside = id != loop.id and id not in loop.body
        return outside and bool(in_an_earlier_pass or order.can_precede(id, loop.id))

    if loop.when is None:
        return False
    for name, key, *_ in loop.when.expression.references:
        if name in ("vars", "steps") and (
            key is None
            or any(map(may_come_first, setters.get(key, ()) if name == "vars" else [key]))
        ):
            return False
    with suppress(_Unknowable, Fault):
        return not loop.when.holds(cast(Scope, _BeforeTheLoop()))
    return False


def _certain_visits(loop: LoopNode, wiring: Wiring) -> int:
    """The visits that a loop's body is sure to make, unless something fails."""
    breaks = (id for id in loop.body if isinstance(wiring.nodes[id], Break))
    if not loop.fixed_passes or any(wiring.loops[id][-1] == loop.id for id in breaks):
        return 0
    seen, stack, visits = set(), list(loop.targets.get("body", ())), 0
    while stack:
        pace()
        node = wiring.nodes[stack.pop()]
        if node.id not in seen and node.arrivals_needed == 1:
            seen.add(node.id)
            visits += 1 + (_certain_visits(node, wiring) if isinstance(node, LoopNode) else 0)
            if node.ports in (("ok",), ("ok", "error")) or isinstance(node, LoopNode):
                stack += node.targets.get("done" if isinstance(node, LoopNode) else "ok", ())
    return loop.fixed_passes * visits


def _check_joins(wiring: Wiring, findings: Findings) -> None:
    """A visit takes one port. A join that needs two ports of one node can never fill."""
    ports = [(id, port) for id, node in wiring.nodes.items() for port in node.targets]
    choices = [
        (id, port)
        for id, port in ports
        if port != "body" or not isinstance(wiring.nodes[id], LoopNode)
    ]
    bit = {choice: 1 << index for index, choice in enumerate(choices)}
    any_port: dict[str, int] = {}
    for (id, _), each in bit.items():
        pace()
        any_port[id] = any_port.get(id, 0) | each
    # As bits, the ports that must have been taken for a node to be reached, and those that cannot.
    needs: dict[str, int] = {}
    shuns: dict[str, int] = {}
    for id in wiring.order:
        is_join, wires = isinstance(wiring.nodes[id], Join), wiring.incoming[id]
        needed = shunned = 0 if is_join or not wires else -1
        for wire in wires:
            pace()
            taken = bit.get((wire.source, wire.port), 0)
            wire_needs = needs[wire.source] | taken
            wire_shuns = shuns[wire.source] | (any_port[wire.source] & ~taken if taken else 0)
            needed = needed | wire_needs if is_join else needed & wire_needs
            shunned = shunned | wire_shuns if is_join else shunned & wire_shuns
        if clash := needed & shunned:
            chooser, _ = choices[clash.bit_length() - 1]
            message = f"its wires come from different ports of `{chooser}`, which takes only one"
            findings.warning(Reason.REASON_JOIN_NEVER_FILLS, id, "join", message)
        needs[id], shuns[id] = needed & ~clash, shunned
