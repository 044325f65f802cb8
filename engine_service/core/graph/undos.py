"""Compiles a node's `undo`."""

from engine_service.core.findings import Findings
from engine_service.core.nodes import KINDS
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from engine_service.core.paced import paced
from ripresa.v1.graph_pb2 import ON_FAILURE_HOLD, Graph, OnFailure, Undo
from ripresa.v1.reason_pb2 import Reason

# The kinds that act on the world. They can have an undo, and they can be one.
_KINDS = [field.name for field in Undo.DESCRIPTOR.fields]
_LISTED = ", ".join(f"`{kind}`" for kind in _KINDS)


def add_undo(node: Node, spec: Undo, fields: Fields, findings: Findings) -> None:
    kind = spec.WhichOneof("kind")
    if node.kind not in _KINDS:
        message = (
            f"a `{node.kind}` does nothing that could be taken back; put the `undo` on the node "
            f"that acts, which is one of {_LISTED}"
        )
        findings.error(Reason.REASON_FIELD_CONFLICT, node.id, "undo", message)
    elif kind is None:
        message = f"say what takes the work back, with one of {_LISTED}"
        findings.error(Reason.REASON_FIELD_MISSING, node.id, "undo", message)
    else:
        node.undo = KINDS[kind](getattr(spec, kind), fields.of_undo(kind))
        # One with a body has been warned of this already.
        if kind == "http" and not (spec.http.method or spec.http.WhichOneof("content")):
            message = "without it this is a GET, which takes nothing back; add `method: POST`"
            findings.warning(Reason.REASON_FIELD_CONFLICT, node.id, "undo.http.method", message)
        if node.sensitive:
            node.undo.sensitive, node.undo.shown_bytes = True, 0
        read = (each.reference[:2] for each in paced(fields.reads) if each.in_undo)
        node.undo_reads_output = not {("steps", node.id), ("steps", None)}.isdisjoint(read)


def holds_on_failure(spec: Graph, nodes: dict[str, Node], findings: Findings) -> bool:
    if spec.on_failure not in OnFailure.values():
        message = f"{spec.on_failure} is not one of its values"
        findings.error(Reason.REASON_FIELD_INVALID, "", "on_failure", message)
    # A sub-flow may hand its undos to this flow.
    elif spec.on_failure and not any(n.undo or n.kind == "subflow" for n in nodes.values()):
        message = "it says what becomes of undos, and no node has an `undo`"
        findings.warning(Reason.REASON_NEVER_APPLIES, "", "on_failure", message)
    return spec.on_failure == ON_FAILURE_HOLD
