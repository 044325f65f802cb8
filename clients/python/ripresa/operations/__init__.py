"""The clients' methods, each written once: it builds a request, and says how to read the reply."""

from typing import Any

from google.protobuf.message import Message

from ripresa.methods import Many, One, Plan
from ripresa.operations.approvals import ApprovalOperations
from ripresa.operations.flows import FlowOperations
from ripresa.operations.identities import IdentityOperations
from ripresa.operations.repair import RepairOperations
from ripresa.operations.runs import RunOperations


class Operations(
    RunOperations, RepairOperations, ApprovalOperations, FlowOperations, IdentityOperations
):
    @One
    def call(self, request: Message, *, timeout: float | None = None) -> Plan[Any]:
        """Any RPC that has one reply, by its request from `ripresa.v1`."""
        return Plan(_copy(request), lambda response: response, timeout)

    @Many
    def each(self, request: Message) -> Plan[Any]:
        """Any list, item by item, or any stream, message by message."""
        return Plan(_copy(request), lambda item: item)


def _copy(request: Message) -> Message:
    """Sending sets the request id and the page token, which the caller must not see."""
    copy = type(request)()
    copy.CopyFrom(request)
    return copy
