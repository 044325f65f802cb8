"""Checks what `subflow` nodes pass against what the flows that they call accept."""

from msgspec import UNSET

from engine_service.core.faults import Fault, quote
from engine_service.core.findings import Findings
from engine_service.core.graph.build import Graph
from engine_service.core.nodes.subflow import Subflow
from engine_service.core.paced import paced
from ripresa.v1.reason_pb2 import Reason

# A check may take a subprocess some seconds, so a graph's later calls are left to their visits.
CALLS_CHECKED = 20


def check_input(node: Subflow, callee: Graph, findings: Findings) -> None:
    """Only warns, as the flow that is called may be the next to be saved."""
    if why := _refusal(node, callee):
        message = f"{quote(callee.name)} would refuse it: {why}"
        findings.warning(Reason.REASON_INPUT_INVALID, node.id, f"{node.path}.input", message)


def _refusal(node: Subflow, callee: Graph) -> str:
    if node.fixed_input is not UNSET:
        try:
            callee.trigger.admit(node.fixed_input)
        except Fault as fault:
            return fault.message
    elif node.input_keys is not None:
        for key in paced(callee.required_input):
            if key not in node.input_keys:
                return f"its schema requires {quote(key)}"
    return ""
