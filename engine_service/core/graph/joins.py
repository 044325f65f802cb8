"""Warns of a `join` that cannot fill, or that a failure would leave unfilled with no word.

Sets of ports are held as the bits of an integer, so each wire costs a few operations.
"""

from engine_service.core.findings import Findings
from engine_service.core.graph.wiring import Wiring
from engine_service.core.nodes.break_ import Break
from engine_service.core.nodes.end import End
from engine_service.core.nodes.join import Join
from engine_service.core.nodes.node import LoopNode
from engine_service.core.nodes.parallel import Parallel
from engine_service.core.pacing import pace
from ripresa.v1.reason_pb2 import Reason


def check_joins(wiring: Wiring, findings: Findings) -> None:
    """A visit takes one port. A join that needs two ports of one node can never fill."""
    choices = [
        (id, port)
        for id, node in wiring.nodes.items()
        for port in node.targets
        if not isinstance(node, LoopNode) or port != node.body_port
    ]
    bit = {choice: 1 << index for index, choice in enumerate(choices)}
    any_port: dict[str, int] = {}
    for (id, _), each in bit.items():
        pace()
        any_port[id] = any_port.get(id, 0) | each
    # The ports that a failure passes by, while the run goes on.
    fragile = sum(any_port[id] & ~bit[id, "error"] for id in _going_on_after_failure(wiring))
    # The ports that must have been taken for a node to be reached, and those that cannot have been.
    needs: dict[str, int] = {}
    excludes: dict[str, int] = {}
    for id in wiring.order:
        # What at least one of its wires needs or excludes, and what all of them do.
        some_need = some_exclude = 0
        all_need = all_exclude = -1 if wiring.incoming[id] else 0
        for wire in wiring.incoming[id]:
            pace()
            taken = bit.get((wire.source, wire.port), 0)
            needed = needs[wire.source] | taken
            excluded = excludes[wire.source] | (any_port[wire.source] & ~taken if taken else 0)
            some_need, some_exclude = some_need | needed, some_exclude | excluded
            all_need, all_exclude = all_need & needed, all_exclude & excluded
        if not isinstance(wiring.nodes[id], Join):
            needs[id], excludes[id] = all_need, all_exclude
            continue
        if clash := some_need & some_exclude:
            chooser, _ = choices[clash.bit_length() - 1]
            message = f"its wires come from different ports of `{chooser}`, which takes only one"
            findings.warning(Reason.REASON_JOIN_NEVER_FILLS, id, "join", message)
        elif at_risk := some_need & ~all_need & fragile:
            failing, _ = choices[at_risk.bit_length() - 1]
            message = (
                f"if `{failing}` fails, one wire never arrives and the run ends without what "
                f"follows; lead both ports of `{failing}` into one node before the join, "
                "or its `error` to an `end`"
            )
            findings.warning(Reason.REASON_JOIN_MAY_NOT_FILL, id, "join", message)
        needs[id], excludes[id] = some_need & ~clash, some_exclude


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
