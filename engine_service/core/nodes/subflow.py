from engine_service.core.expressions import Scope
from engine_service.core.faults import quote, short_name
from engine_service.core.needs import Call, ChildFault, ChildReply
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from engine_service.core.paced import paced
from engine_service.core.values import FLOW_NAME, Json, decode, read_flow_name, write_payload
from ripresa.text import clip
from ripresa.v1.graph_pb2 import SubflowNode
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Run


class Subflow(Node):
    def __init__(self, spec: SubflowNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        # Where its fields are in the node: under `subflow`, or `undo.subflow`.
        self.path = fields.path("")
        flow = fields.required_text("flow", spec.flow)
        self._flow = fields.as_name(flow, read_flow_name)
        self.fixed_flow = (
            fixed if type(fixed := flow.fixed()) is str and FLOW_NAME.fullmatch(fixed) else ""
        )
        self.version = spec.version and fields.count("version", spec.version, 2**31)
        self._input = fields.value("input", spec.input) if spec.HasField("input") else None
        # As much of the child's input as the graph shows: all of it, or else its keys.
        self.fixed_input: Json = self._input.constant if self._input else {}
        self.input_keys: set[str] | None = None
        if spec.input.HasField("struct_value"):
            self.input_keys = set(paced(spec.input.struct_value.fields))

    def visit(self, scope: Scope) -> Call:
        input = self._input.value(scope) if self._input else {}
        text = write_payload("the child's input", input)
        return Call(self._flow(scope), self.version, input, text, scope.now)


def child_reply(flow: str, output: bytes, undos: bytes) -> ChildReply:
    """What a child that has succeeded means to its parent."""
    return ChildReply(decode(output), {"flow": flow}, undos=undos)


def child_fault(child: Run) -> ChildFault:
    """What a child that has failed or been cancelled means to its parent."""
    failure, what = child.failure, "was cancelled"
    if child.HasField("failure"):
        why = f"{clip(failure.message, 300)} [{short_name(failure.reason)}]"
        what = f"failed at `{failure.node_id}`: {why}"
    message = f"the run of {quote(child.flow)} {what}"
    fault = ChildFault(Reason.REASON_SUBFLOW_FAILED, message, output={"child_run_id": child.id})
    fault.was_cancelled = not child.HasField("failure")
    fault.was_stopped = failure.reason == Reason.REASON_PARENT_FAILED
    fault.owes_undos = child.undos_left > 0 and not fault.was_cancelled
    return fault
