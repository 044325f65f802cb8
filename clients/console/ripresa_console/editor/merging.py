"""Brings a colleague's new version into a draft that began from an older one."""

import json
from collections import defaultdict
from typing import Any

from google.protobuf.json_format import ParseDict, ParseError

from ripresa.v1.graph_pb2 import Node

Document = dict[str, Any]

# What a version has under a key that it lacks. `None` is JSON's null.
_ABSENT = object()


def namesakes(base: Document, mine: Document, theirs: Document) -> list[str]:
    """The ids under which each has added another node, as is likely: ids are made from kinds."""
    old, my, their = map(_nodes_by_id, (base, mine, theirs))
    return [
        id
        for id, node in my.items()
        if id in their and id not in old and "trigger" not in node and not _same(node, their[id])
    ]


def merge(base: Document, mine: Document, theirs: Document) -> tuple[Document, list[str]]:
    """Of graphs as JSON. Also names the nodes and fields where the two clash, and theirs wins."""
    graphs = (base, mine, theirs)
    fields, clashes = _merge_objects(*map(_own_fields, graphs))
    nodes, in_nodes = _merge_nodes(*graphs)
    clashes += in_nodes
    wires = []
    old, my, their = map(_wires_by_port, graphs)
    for port in their | my:
        merged, has_clash = _merge_wires(old[port], my[port], their[port])
        clashes += [port[0]] if has_clash else []
        for wire in merged:
            if gone := sorted(_ends(wire) - nodes.keys()):
                clashes += gone
            else:
                wires.append(wire)
    return fields | {"nodes": list(nodes.values()), "wires": wires}, list(dict.fromkeys(clashes))


def _same(one: Any, other: Any) -> bool:
    """As JSON, since to Python `true` is `1`."""
    if one is _ABSENT or other is _ABSENT:
        return one is other
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _own_fields(graph: Document) -> Document:
    return {name: value for name, value in graph.items() if name not in ("nodes", "wires")}


def _merge_objects(base: Document, mine: Document, theirs: Document) -> tuple[Document, list[str]]:
    """Key by key, at any depth. Also gives the keys with a clash somewhere under them."""
    merged, clashes = {}, []
    for key in theirs | mine:
        old, my, their = (each.get(key, _ABSENT) for each in (base, mine, theirs))
        if _same(their, old):
            chosen, has_clash = my, False
        elif all(isinstance(each, dict) for each in (old, my, their)):
            chosen, below = _merge_objects(old, my, their)
            has_clash = bool(below)
        else:
            chosen, has_clash = their, not (_same(my, old) or _same(my, their))
        if chosen is not _ABSENT:
            merged[key] = chosen
        if has_clash:
            clashes.append(key)
    return merged, clashes


def _nodes_by_id(graph: Document) -> Document:
    return {node["id"]: node for node in graph["nodes"]}


def _merge_nodes(base: Document, mine: Document, theirs: Document) -> tuple[Document, list[str]]:
    their = _nodes_by_id(theirs)
    nodes, clashes = _merge_objects(_nodes_by_id(base), _nodes_by_id(mine), their)
    had = {_key_of(wire) for wire in base["wires"]}
    wired = {id for wire in theirs["wires"] if _key_of(wire) not in had for id in _ends(wire)}
    for id, node in their.items():
        is_missed = id not in nodes and id in wired
        if is_missed or (id in nodes and not _is_a_node(nodes[id])):
            nodes[id] = node
            clashes.append(id)
    # Each may have given the trigger another id.
    triggers = [id for id, node in nodes.items() if "trigger" in node]
    for id in sorted(triggers, key=lambda id: id not in their)[1:]:
        clashes.append(nodes.pop(id)["id"])
    return nodes, clashes


def _is_a_node(merged: Document) -> bool:
    """Each may have chosen another field of a oneof."""
    try:
        ParseDict(merged, Node())
    except ParseError:
        return False
    return True


def _ends(wire: Document) -> set[str]:
    return {wire["source"], wire["target"]}


def _key_of(wire: Document) -> tuple[str, str, str]:
    return wire["source"], wire.get("port", "ok"), wire["target"]


def _wires_by_port(graph: Document) -> dict[tuple[str, str], list[Document]]:
    wires = defaultdict(list)
    for wire in graph["wires"]:
        wires[_key_of(wire)[:2]].append(wire)
    return wires


def _merge_wires(*versions: list[Document]) -> tuple[list[Document], bool]:
    """Those of one port, in order, and whether the two clash there."""
    _, mine, theirs = versions
    old, my, their = ({wire["target"]: wire for wire in each} for each in versions)
    if list(their) == list(old):
        return mine, False
    removed, added = old.keys() - my.keys(), my.keys() - old.keys() - their.keys()
    # Both have led one wire elsewhere. With both of the new ones, what follows would run twice.
    if removed - their.keys() and (added or their.keys() - old.keys() - my.keys()):
        return theirs, True
    merged = [wire for wire in theirs if wire["target"] not in removed]
    was, wanted, now = (
        [id for id in each if id in old and id in my and id in their] for each in (old, my, their)
    )
    return merged + [wire for wire in mine if wire["target"] in added], wanted not in (was, now)
