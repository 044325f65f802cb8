"""How large a graph may be, and how much memory it takes once compiled."""

from engine_service.core import limits
from engine_service.core.findings import Findings
from ripresa.v1 import graph_pb2
from ripresa.v1.reason_pb2 import Reason

# In an expression each of these begins a part, which compiles to a function of its own.
_NOT_SYMBOLS = bytes(set(range(256)) - set(b"+-*/%|.,[(:~<>="))
_FOR_A_SYMBOL, _FOR_A_BYTE, _FOR_A_GRAPH = 400, 50, 5_000


def compiled_size(data: bytes) -> int:
    """From the graph as it is stored, so that room can be made before it is compiled."""
    return _FOR_A_GRAPH + _FOR_A_BYTE * len(data) + _FOR_A_SYMBOL * _symbols(data)


def check_size(spec: graph_pb2.Graph, data: bytes, findings: Findings) -> None:
    for report, field, unit, count, limit in (
        (findings.error, "nodes", "nodes", len(spec.nodes), limits.NODES),
        (findings.error, "wires", "wires", len(spec.wires), limits.WIRES),
        (findings.error, "nodes", "bytes", len(data), limits.GRAPH_BYTES),
        (findings.error_on_save, "nodes", "operators and marks", _symbols(data), limits.SYMBOLS),
    ):
        if count > limit:
            message = f"the graph has {count:,} {unit}; the limit is {limit:,}"
            report(Reason.REASON_GRAPH_TOO_LARGE, "", field, message)


def _symbols(data: bytes) -> int:
    return len(data.translate(None, _NOT_SYMBOLS))
