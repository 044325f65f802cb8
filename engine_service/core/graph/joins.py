"""Warns of a `join` that cannot fill, or that a failure would leave unfilled with no word."""

from engine_service.core.findings import Findings
from engine_service.core.graph.ports import Ports
from engine_service.core.graph.wiring import Wiring
from engine_service.core.nodes.break_ import Break
from engine_service.core.nodes.end import End
from engine_service.core.nodes.parallel import Parallel
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from ripresa.v1.reason_pb2 import Reason


def check_joins(wiring: Wiring, ports: Ports, findings: Findings) -> None:
    """A visit takes one port. A join that needs two ports of one node can never fill."""
    # The ports that a failure passes by, while the run goes on.
    going_on = _going_on_after_failure(wiring)
    fragile = sum(ports.of_node[id] & ~ports.bit[id, "error"] for id in going_on)
    for id, clash in paced(ports.clashing.items()):
        if clash:
            chooser = ports.owner(clash)
            message = f"its wires come from different ports of `{chooser}`, which takes only one"
            findings.warning(Reason.REASON_JOIN_NEVER_FILLS, id, "join", message)
        elif at_risk := ports.needed_by_some[id] & fragile:
            failing = ports.owner(at_risk)
            message = (
                f"if `{failing}` fails, one wire never arrives and the run ends without what "
                f"follows; lead both ports of `{failing}` into one node before the join, "
                "or its `error` to an `end`"
            )
            findings.warning(Reason.REASON_JOIN_MAY_NOT_FILL, id, "join", message)


def _going_on_after_failure(wiring: Wiring) -> list[str]:
    """The nodes whose `error` wire leads to no `end` and no `break`."""
    can_stop: set[str] = set()
    for id in reversed(wiring.order):
        pace()
        node = wiring.nodes[id]
        # A `break` in a loop's body stops only that loop.
        behind = (
            target
            for targets in node.targets.values()
            for target in targets
            if wiring.nodes[target].loop == node.loop or isinstance(node, Parallel)
        )
        if isinstance(node, End | Break) or not can_stop.isdisjoint(behind):
            can_stop.add(id)
    return [id for id in wiring.catching if can_stop.isdisjoint(wiring.nodes[id].targets["error"])]
