"""What a graph may do but can hardly mean. Each check stays silent unless it is certain."""

from contextlib import suppress
from functools import cache
from typing import NoReturn, cast

from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault, quote
from engine_service.core.findings import Findings
from engine_service.core.graph.branches import check_branches
from engine_service.core.graph.joins import check_joins
from engine_service.core.graph.order import Order
from engine_service.core.graph.ports import Ports
from engine_service.core.graph.visits import left_early
from engine_service.core.graph.wiring import Wiring
from engine_service.core.limits import Limits
from engine_service.core.nodes.fields import Read
from engine_service.core.nodes.foreach import Foreach
from engine_service.core.nodes.node import LoopNode
from engine_service.core.nodes.repeat import Repeat
from engine_service.core.nodes.set import Set
from engine_service.core.pacing import pace
from ripresa.names import is_within
from ripresa.v1.reason_pb2 import Reason

_SETTERS_COMPARED = 20


def warn(reads: dict[str, list[Read]], wiring: Wiring, order: Order, findings: Findings) -> None:
    setters: dict[str, list[str]] = {}
    for id, node in wiring.nodes.items():
        for name in node.values if isinstance(node, Set) else ():
            pace()
            setters.setdefault(name, []).append(id)
    can_break, ports = left_early(wiring), Ports(wiring)
    for id, node in wiring.nodes.items():
        for read in reads[id]:
            pace()
            if message := _always_missing(id, read, wiring, ports):
                findings.warning(Reason.REASON_VALUE_MISSING, id, read.field, message)
            if read.reference.name == "vars" and (key := read.reference.key) is not None:
                if key not in setters:
                    message = f"no node sets {quote(key)}{findings.suggestion(key, setters)}"
                elif not (message := _set_too_late(id, read, setters[key], wiring, order)):
                    continue
                findings.warning(Reason.REASON_VARIABLE_NEVER_SET, id, read.field, message)
        if isinstance(node, LoopNode):
            _check_loop(node, can_break, findings)
        if isinstance(node, Repeat) and _never_starts(node, setters, wiring, order):
            message = (
                "before the first pass it is always false, as is any comparison with a missing "
                "value; use `until`, or set the value first"
            )
            findings.warning(Reason.REASON_REPEAT_NEVER_STARTS, id, "repeat.when", message)
    check_joins(wiring, ports, findings)
    check_branches(wiring, findings)


def _always_missing(id: str, read: Read, wiring: Wiring, ports: Ports) -> str:
    """What to say, if the ports that lead to a read mean that its step has left nothing."""
    name, step = read.reference[:2]
    if name != "steps" or step is None or not read.is_unguarded:
        return ""
    has_timed_out = ports.needed[id] & ports.bit.get((step, "timeout"), 0)
    if clash := ports.needed[step] & ports.excluded[id]:
        why = f"it lies behind another port of `{ports.owner(clash)}`, which takes only one"
    elif wiring.nodes[step].kind == "signal" and has_timed_out:
        why = "behind its `timeout` port, no signal has come"
    else:
        return ""
    return f"`steps.{step}` is always missing here: {why}"


def _set_too_late(id: str, read: Read, setters: list[str], wiring: Wiring, order: Order) -> str:
    """What to say, if no node that sets the variable can run before it is read."""
    name = str(read.reference.key)
    # In a loop, an earlier pass may have set it. One that reads itself has a `default` for this.
    if wiring.true_loops(id) or read.in_loop or is_within(read.field, f"set.values.{name}"):
        return ""
    if len(setters) > _SETTERS_COMPARED or any(order.can_precede(each, id) for each in setters):
        return ""
    if id in setters:
        return f"a `set` reads the variables as they were before it; set {quote(name)} earlier"
    return f"{quote(name)} is set only later, by `{setters[0]}`"


def _check_loop(loop: LoopNode, can_break: set[str], findings: Findings) -> None:
    if isinstance(loop, Foreach) and not loop.body and not loop.collect:
        message = "its passes do nothing; wire its `body` port to the first node of a pass"
        findings.warning(Reason.REASON_NEVER_APPLIES, loop.id, loop.kind, message)
    if isinstance(loop, Repeat) and loop.is_endless and loop.id not in can_break:
        message = "nothing ends this loop but a failure; give it `until`, `times` or a `break`"
        findings.warning(Reason.REASON_ITERATION_LIMIT, loop.id, loop.kind, message)


def check_visits(
    visits: dict[str, int], wiring: Wiring, bounds: Limits, findings: Findings
) -> None:
    """`visits` are those that each loop's passes are sure to make."""
    for id, count in visits.items():
        loop = wiring.nodes[id]
        # The trigger and the loop itself are visited too.
        if not loop.loop and count + 2 > bounds.visits:
            fault = bounds.too_many_visits(count + 2)
            findings.warning(fault.reason, id, loop.kind, fault.message)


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
        in_an_earlier_pass = set(wiring.true_loops(id)) & set(wiring.true_loops(loop.id))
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
