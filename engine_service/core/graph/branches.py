"""Warns where wires that take turns are written as if they ran side by side, and the reverse."""

from engine_service.core.findings import Findings
from engine_service.core.graph.wiring import Wiring
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.nodes.parallel import Parallel
from engine_service.core.pacing import pace
from ripresa.v1.reason_pb2 import Reason

_WAITS = ("approval", "signal", "delay")


def check_branches(wiring: Wiring, findings: Findings) -> None:
    # For each node, the wait that its branch comes to first, and the `end` or `break` that its
    # branch is sure to reach. Each only where no choice lies in between.
    waits: dict[str, str] = {}
    stops: dict[str, str] = {}
    for id in reversed(wiring.order):
        node = wiring.nodes[id]
        for port, targets in node.targets.items():
            pace()
            if isinstance(node, Parallel) and port == node.body_port:
                _check_early_stop(node, stops, findings)
            elif len(targets) > 1:
                in_order = list(dict.fromkeys(reversed(targets)))
                _check_waits(id, [waits[at] for at in in_order if at in waits], findings)
                _check_stops(in_order, stops, wiring, findings)
        if node.arrivals_needed > 1:
            continue
        following = node.targets.get(_usual_port(node), [])[::-1]
        if node.kind in _WAITS:
            waits[id] = id
        elif wait := next(filter(None, map(waits.get, following)), None):
            waits[id] = wait
        if node.kind in ("end", "break"):
            stops[id] = id
        elif _has_one_way_on(node) and (stop := next(filter(None, map(stops.get, following)), "")):
            stops[id] = stop


def _usual_port(node: Node) -> str:
    if node.kind == "switch":
        return ""  # A case's port may have any name.
    return "done" if isinstance(node, LoopNode) else "ok"


def _has_one_way_on(node: Node) -> bool:
    """Its other ports fail the run, or the pass, when they have no wire."""
    return node.targets.keys() <= {_usual_port(node), node.declared.body_port}


def _check_waits(id: str, waits: list[str], findings: Findings) -> None:
    first, second, *_ = [*dict.fromkeys(waits), "", ""]
    if second:
        message = (
            f"branches take turns, so `{second}` does not begin until `{first}` is over. To wait "
            "for both at once use a `parallel`, with `need: 1` if either will do. For a time "
            "limit use `deadline`, and for several approvers use `quorum`"
        )
        findings.warning(Reason.REASON_WAITS_TAKE_TURNS, id, "id", message)


def _check_stops(
    targets: list[str], stops: dict[str, str], wiring: Wiring, findings: Findings
) -> None:
    stop = ""
    for target in targets:
        pace()
        if stop and len(wiring.incoming[target]) == 1:
            message = (
                f"it never runs: an earlier wire of the same port leads to `{stop}`, which drops "
                f"the pending branches. Put a `join` before `{stop}`, or this node's wire first"
            )
            findings.warning(Reason.REASON_NEVER_APPLIES, target, "id", message)
        stop = stop or stops.get(target, "")


def _check_early_stop(parallel: Parallel, stops: dict[str, str], findings: Findings) -> None:
    """An `end` is easily taken for the end of just its own branch."""
    stopping = [first for first in parallel.branches if first in stops]
    others = len(parallel.branches) - len(stopping)
    if "done" in parallel.targets and others < parallel.least_successes:
        message = (
            f"its `done` is never taken: the branch `{stopping[0]}` leads to "
            f"`{stops[stopping[0]]}`, which stops the other branches too. To end only a branch, "
            "leave its last node with no wire"
        )
        findings.warning(Reason.REASON_NEVER_APPLIES, parallel.id, "parallel", message)
