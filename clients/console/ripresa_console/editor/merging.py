"""Brings a colleague's new version into a draft that began from an older one."""

from collections import defaultdict
from typing import Any

Document = dict[str, Any]


def merge(base: Document, mine: Document, theirs: Document) -> tuple[Document, list[str]]:
    """Of graphs as JSON. Also names the nodes and fields that both changed, where theirs wins."""
    clashes: list[str] = []
    graphs = (base, mine, theirs)
    fields = _merge_entries(*(_own_fields(graph) for graph in graphs), clashes=clashes)
    nodes = _merge_entries(*({n["id"]: n for n in g["nodes"]} for g in graphs), clashes=clashes)
    # Each may have given the trigger another id.
    triggers = [id for id, node in nodes.items() if "trigger" in node]
    for id in triggers[1:]:
        clashes.append(nodes.pop(id)["id"])
    old, my, their = map(_wires_by_port, graphs)
    wires = [
        wire
        for port in their | my
        for wire in _merge_wires(old[port], my[port], their[port])
        if wire["source"] in nodes and wire["target"] in nodes
    ]
    return fields | {"nodes": list(nodes.values()), "wires": wires}, clashes


def _own_fields(graph: Document) -> Document:
    return {name: value for name, value in graph.items() if name not in ("nodes", "wires")}


def _merge_entries(*versions: Document, clashes: list[str]) -> Document:
    base, mine, theirs = versions
    merged = {}
    for name in theirs | mine:
        old, my, their = base.get(name), mine.get(name), theirs.get(name)
        if their != old and my not in (old, their):
            clashes.append(name)
        if (chosen := my if their == old else their) is not None:
            merged[name] = chosen
    return merged


def _wires_by_port(graph: Document) -> dict[tuple[str, str], list[Document]]:
    wires = defaultdict(list)
    for wire in graph["wires"]:
        wires[wire["source"], wire.get("port", "ok")].append(wire)
    return wires


def _merge_wires(old: list[Document], my: list[Document], their: list[Document]) -> list[Document]:
    """Those of one port, in order."""
    if their == old:
        return my
    had, kept, has = ({wire["target"] for wire in each} for each in (old, my, their))
    removed, added = had - kept, kept - had - has
    return [wire for wire in their if wire["target"] not in removed] + [
        wire for wire in my if wire["target"] in added
    ]
