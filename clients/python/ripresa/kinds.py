"""The kinds of node, as `graph.proto` declares them. Nothing else lists their ports."""

from typing import Any, NamedTuple

from ripresa.names import word
from ripresa.v1.graph_pb2 import Node, node_kind


class Kind(NamedTuple):
    """The fields of a `ripresa.v1.NodeKind`, with its lists split."""

    family: str
    ports: tuple[str, ...]
    body_port: str
    keys: tuple[str, ...]
    keys_during_a_pass: tuple[str, ...]
    holds_anything: bool


def read_kind(message: Any) -> Kind:
    """From the descriptor of a kind's message."""
    declared = message.GetOptions().Extensions[node_kind]
    if not declared.family:
        raise TypeError(f"{message.name} needs the option `node_kind`, with a `family`")
    return Kind(
        word(declared, "family"),
        tuple(declared.ports.split()),
        declared.body_port,
        tuple(declared.keys.split()),
        tuple(declared.keys_during_a_pass.split()),
        declared.holds_anything,
    )


KINDS = {
    field.name: read_kind(field.message_type)
    for field in Node.DESCRIPTOR.oneofs_by_name["kind"].fields
}


def ports_of(node: Node) -> list[str]:
    """Those of its kind, after those of its cases if it is a `switch`."""
    cases = (case.port for case in node.switch.cases if case.port)
    return list(dict.fromkeys([*cases, *KINDS[node.WhichOneof("kind") or ""].ports]))
