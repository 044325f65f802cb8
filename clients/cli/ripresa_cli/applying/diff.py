"""How two versions of a flow differ. Both are written out afresh, so layout does not count."""

import difflib
from collections.abc import Iterator
from itertools import islice

from ripresa import dump_flow
from ripresa.v1.graph_pb2 import Graph


def diff(before: Graph | None, after: Graph | None) -> Iterator[str]:
    if before is None or after is None:
        yield from (f"- {line}" for line in _lines(before))
        yield from (f"+ {line}" for line in _lines(after))
        return
    # Node by node, which stays quick on a large flow, and never pairs the lines of two nodes.
    old, new = _sections(before), _sections(after)
    for heading in new | old:
        changes = difflib.unified_diff(old.get(heading, []), new.get(heading, []), n=2)
        for line in islice(changes, 2, None):
            yield f"@@ {heading}" if line[0] == "@" else f"{line[0]} {line[1:]}"
    if [name for name in old if name in new] != [name for name in new if name in old]:
        yield "@@ the nodes are listed in another order"


def _sections(graph: Graph) -> dict[str, list[str]]:
    """The lines of each node, and of each other field of the graph."""
    sections: dict[str, list[str]] = {}
    for line in _lines(graph):
        if line.startswith("- id: "):
            section = sections.setdefault(line.replace("- id:", "node", 1), [])
        elif line[:1].isalpha():
            section = sections.setdefault(line.partition(":")[0], [])
        section.append(line)
    return sections


def _lines(graph: Graph | None) -> list[str]:
    return dump_flow(graph).split("\n")[:-1] if graph else []
