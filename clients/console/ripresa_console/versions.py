"""A flow's version as the text of a flow file, and how two versions differ."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice

from ripresa.files.writing import dump_flow
from ripresa.v1.graph_pb2 import Graph, Node

# Matching lines takes up to the product of their numbers. Past this, all count as changed.
_MOST_PAIRS = 250_000
_LINES_AROUND = 3


def settings(node: Node) -> str:
    lines = dump_flow(Graph(nodes=[node])).splitlines()
    # Without `nodes:`, and the list's dash and indent.
    return "\n".join(line[2:] for line in islice(lines, 1, None))


def compare(old: Graph, new: Graph) -> list[tuple[str, list[tuple[str, str]]]]:
    """For each part that differs, its node's id if it is a node, and its lines, each with a sign.

    The sign is `-` for an old line, `+` for a new one, and a space for one that both have.
    """
    before, after = _parts(old), _parts(new)
    return [
        (id, list(_differences(before.get(id, ""), after.get(id, ""))))
        for id in after | before
        if before.get(id) != after.get(id)
    ]


def _parts(graph: Graph) -> dict[str, str]:
    rest = Graph()
    rest.CopyFrom(graph)
    rest.ClearField("nodes")
    return {node.id: settings(node) for node in graph.nodes} | {"": dump_flow(rest)}


def _differences(old_text: str, new_text: str) -> Iterator[tuple[str, str]]:
    old, new = old_text.splitlines(), new_text.splitlines()
    if len(old) * len(new) > _MOST_PAIRS:
        yield from [("-", line) for line in old] + [("+", line) for line in new]
        return
    for number, group in enumerate(
        SequenceMatcher(a=old, b=new).get_grouped_opcodes(_LINES_AROUND)
    ):
        if number:
            yield " ", "…"
        for how, old_start, old_end, new_start, new_end in group:
            yield from ((" " if how == "equal" else "-", line) for line in old[old_start:old_end])
            if how != "equal":
                yield from (("+", line) for line in new[new_start:new_end])
