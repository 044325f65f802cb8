"""What every drawing needs: the nodes in an order that reads well, and the wires."""

from typing import NamedTuple

from ripresa.kinds import KINDS
from ripresa.text import clip
from ripresa.v1.graph_pb2 import Graph, Node

# No valid graph comes near it. It bounds the recursion of what draws one that is not valid.
_DEEPEST = 40


class Box(NamedTuple):
    id: str
    kind: str
    label: str
    # How many loops and `parallel`s it stands in.
    depth: int
    # Each wire's port and target.
    wires: list[tuple[str, str]]
    # The innermost of those around it, and if that is a `parallel`, the first node of its branch.
    owner: str
    branch: str
    # How a loop's passes or a `parallel`'s branches go, if not as by default, or when an approval
    # escalates.
    note: str
    # The kind of its undo, if it has one.
    undo: str


def outline(graph: Graph) -> list[Box]:
    """Each node after all that lead to it, and each body after its owner.

    The graph may be unfinished, if its nodes have kinds and its wires have both ends. What the
    trigger does not reach then comes last.
    """
    boxes = {node.id: _box(node) for node in graph.nodes}
    for wire in sorted(graph.wires, key=lambda wire: _rank(boxes[wire.source], wire.port or "ok")):
        boxes[wire.source].wires.append((wire.port or "ok", wire.target))

    targets = {wire.target for wire in graph.wires}
    starts = sorted(boxes.values(), key=lambda box: (box.kind != "trigger", box.id in targets))
    seen: set[str] = set()
    return [box for start in starts if start.id not in seen for box in _from(start, boxes, seen)]


def _from(start: Box, boxes: dict[str, Box], seen: set[str]) -> list[Box]:
    seen.add(start.id)
    finished, stack = [], [(start, list(start.wires))]
    while stack:
        box, left = stack[-1]
        if not left:
            finished.append(stack.pop()[0])
            continue
        port, target = left.pop()
        if target not in seen:
            seen.add(target)
            stack.append((_placed(boxes[target], box, port), list(boxes[target].wires)))
    return finished[::-1]


def opens_body(box: Box, port: str) -> bool:
    return port == KINDS[box.kind].body_port


def _box(node: Node) -> Box:
    """With no wires and no place yet."""
    kind, undo = node.WhichOneof("kind") or "", node.undo.WhichOneof("kind") or ""
    return Box(node.id, kind, node.label, 0, [], "", "", _note(node), undo)


def _rank(box: Box, port: str) -> int:
    return 0 if opens_body(box, port) else 2 if port == "error" else 1


def _placed(box: Box, source: Box, port: str) -> Box:
    if not opens_body(source, port) or source.depth == _DEEPEST:
        return box._replace(depth=source.depth, owner=source.owner, branch=source.branch)
    branch = box.id if source.kind == "parallel" else ""
    return box._replace(depth=source.depth + 1, owner=source.id, branch=branch)


def _note(node: Node) -> str:
    if afters := [each.after for each in node.approval.escalate]:
        are_fixed = all(after.isalnum() for after in afters)
        return f"escalates after {clip(', '.join(afters), 40)}" if are_fixed else "escalates"
    concurrency, need = node.foreach.concurrency, node.parallel.need
    tolerate = node.foreach.tolerate or node.parallel.tolerate
    notes = {
        f"{concurrency} at a time": concurrency > 1,
        "the first to succeed" if need == 1 else f"the first {need} to succeed": need > 0,
        f"{tolerate:,} may fail": tolerate > 0,
    }
    return ", ".join(note for note, applies in notes.items() if applies)
