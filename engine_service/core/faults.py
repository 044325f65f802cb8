"""The one exception for everything that has a reason a user can act on."""

from ripresa.text import quote as quote
from ripresa.v1.reason_pb2 import Reason


class Fault(Exception):
    """A finding in a graph, the failure of a node or the refusal of a call, by who catches it."""

    def __init__(self, reason: Reason.ValueType, message: str, **metadata: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.metadata = metadata

    def within(self, place: str) -> "Fault":
        return Fault(self.reason, f"{place}: {self.message}", **self.metadata)


def short_name(reason: Reason.ValueType) -> str:
    """The reason as flows spell it: `visit_limit`."""
    return Reason.Name(reason).removeprefix("REASON_").lower()
