"""A graph on its way to and from the editor: as JSON, and as a flow file."""

from collections import Counter
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from ripresa.files.documents import File
from ripresa.files.flow import FlowFile
from ripresa.files.source import Source
from ripresa.names import word
from ripresa.v1.graph_pb2 import Finding, Graph

# The editor shows any other mistake. With one of these there is nothing that it could draw.
_BEYOND_DRAWING = (
    *("graph_too_large", "node_duplicate", "wire_dangling"),
    *("trigger_missing", "trigger_multiple"),
)


class Refused(Exception):
    """Its text is shown in the editor, whose draft stays as it was."""


def as_json(graph: Graph) -> dict[str, Any]:
    return {"nodes": [], "wires": []} | MessageToDict(graph, preserving_proto_field_name=True)


def from_json(given: dict[str, Any]) -> Graph:
    try:
        graph = ParseDict(given, Graph())
    except (ParseError, RecursionError, OverflowError, UnicodeError) as error:
        raise Refused(str(error)[:500]) from None
    check_drawable(graph)
    return graph


def check_drawable(graph: Graph) -> None:
    counts = Counter(node.id for node in graph.nodes)
    ends = {id for wire in graph.wires for id in (wire.source, wire.target)}
    has_kinds = all(node.WhichOneof("kind") for node in graph.nodes)
    if not (has_kinds and set(counts.values()) == {1} and ends <= counts.keys()):
        raise Refused("a graph needs nodes with kinds and ids of their own, and wires between them")


def read_file(name: str, data: bytes) -> FlowFile:
    return FlowFile.only_one_in(Source(File(Path(name), data)))


def check_import(file: FlowFile, findings: list[Finding]) -> None:
    kindless = {node.id for node in file.graph.nodes if not node.WhichOneof("kind")}
    reasons = [
        file.explain(finding)
        for finding in findings
        if word(finding, "reason") in _BEYOND_DRAWING or finding.node_id in kindless
    ]
    if reasons:
        raise Refused("\n".join(reasons))
    # The engine lists only its first findings.
    check_drawable(file.graph)
