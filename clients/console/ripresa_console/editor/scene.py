"""All that the canvas needs to draw a graph. `static/canvas/types.js` describes the result."""

from collections.abc import Mapping
from typing import Any

from ripresa.drawing import layout
from ripresa.drawing.outline import Box, opens_body, outline
from ripresa.kinds import KINDS, ports_of
from ripresa.text import clip
from ripresa.v1.graph_pb2 import Graph, Layout, Node
from ripresa_console.editor.forms import Words, kind_name, label_of

Point = tuple[int, int]

# The canvas has larger boxes than the layout reckons with. See `static/canvas/geometry.js`.
_COLUMN, _ROW, _GRID = 240, 140, 10
_ACROSS, _DOWN = _COLUMN / 194, _ROW / 102
_SUMMARY = 80


def scene_of(graph: Graph, words: Words, stored: Layout | None = None) -> dict[str, Any]:
    """The nodes stand where `stored` has them, or without one in tidy rows."""
    boxes, nodes = outline(graph), {node.id: node for node in graph.nodes}
    positions, routes = _tidy(boxes, nodes)
    given = stored.positions if stored else {}
    known = {id: (round(at.x), round(at.y)) for id, at in given.items() if id in nodes}
    return {
        "boxes": [_describe(box, nodes[box.id], words) for box in boxes],
        "wires": [
            {"source": wire.source, "port": wire.port or "ok", "target": wire.target}
            for wire in graph.wires
        ],
        "positions": _with_the_rest(known, boxes) if known else positions,
        "routes": routes,
        "isTidy": not known,
    }


def _describe(box: Box, node: Node, words: Words) -> dict[str, Any]:
    return {
        "id": box.id,
        "title": clip(box.label.strip() or box.id, 300),
        "kind": box.kind,
        "kindName": kind_name(box.kind, words),
        "family": KINDS[box.kind].family,
        "summary": _summary(node, box.kind, words),
        "ports": ports_of(node),
        "bodyPort": KINDS[box.kind].body_port,
        "owner": box.owner,
        "branch": box.branch,
        "depth": box.depth,
        "hasUndo": bool(box.undo),
    }


def _summary(node: Node, kind: str, words: Words) -> str:
    """What it does, in a line: its first texts and its numbers."""
    parts = []
    for field, value in getattr(node, kind).ListFields():
        if isinstance(value, str):
            parts.append(value)
        elif type(value) is int and not field.enum_type:
            parts.append(f"{label_of(kind, field.name, words)}: {value}")
    # These two say what they do in data.
    parts += sorted({*node.set.values.fields, *node.end.output.struct_value.fields})[:_SUMMARY]
    parts += filter(None, [node.end.output.string_value])
    return clip(" ".join(" · ".join(parts)[: 2 * _SUMMARY].split()), _SUMMARY)


def _tidy(boxes: list[Box], nodes: Mapping[str, Node]) -> tuple[dict[str, Point], dict[str, Any]]:
    """The middle of each node's top edge, and the way of each wire that passes other rows."""
    by_id, order = {box.id: box for box in boxes}, {box.id: n for n, box in enumerate(boxes)}

    def sound_wires(box: Box) -> list[tuple[str, str]]:
        """Those that keep the rules, as the layout needs, and in the order of their ports."""
        ranks = {port: rank for rank, port in enumerate(ports_of(nodes[box.id]))}
        wires = [
            (port, to)
            for port, to in box.wires
            if order[to] > order[box.id] and _stays_closed(box, port, by_id[to])
        ]
        return sorted(wires, key=lambda wire: ranks.get(wire[0], 0))

    sound = [box._replace(wires=sound_wires(box)) for box in boxes]
    spots, lines = layout.lay_out(sound)
    # The trigger stays where it is, whatever is added around it.
    origin = spots[boxes[0].id].x

    def place(x: float, y: float) -> Point:
        return round((x - origin) * _ACROSS / _GRID) * _GRID, round(y * _DOWN / _GRID) * _GRID

    positions = {id: place(spot.x, spot.y - layout.HEIGHT / 2) for id, spot in spots.items()}
    wires = ((box.id, port, to) for box in sound for port, to in box.wires)
    routes = {
        f"{source} {port} {target}": {
            "from": positions[source],
            "to": positions[target],
            "through": [place(*point) for point in points[1:-1]],
        }
        for (source, port, target), (_, points) in zip(wires, lines, strict=True)
        if len(points) > 3 or points[1].y > points[0].y
    }
    return positions, routes


def _stays_closed(source: Box, port: str, target: Box) -> bool:
    if opens_body(source, port):
        return target.owner == source.id and target.branch in ("", target.id)
    return (target.owner, target.branch) == (source.owner, source.branch)


def _with_the_rest(known: Mapping[str, Point], boxes: list[Box]) -> dict[str, Point]:
    """A node that was added in a file goes below the one that leads to it, where there is room."""
    positions, above = dict(known), dict[str, Point]()
    taken = {cell for at in known.values() for cell in _cells_under(at)}
    # Where the last search from each place ended, so that many siblings do not each begin anew.
    searched = dict[Point, int]()
    for box in boxes:
        if box.id not in positions:
            start = above.get(box.id, (0, -_ROW))
            x, y = searched.get(start, start[0]), start[1] + _ROW
            while not taken.isdisjoint(_cells_under((x, y))):
                x += _COLUMN
            positions[box.id], searched[start] = (x, y), x
            taken |= _cells_under((x, y))
        above |= {target: positions[box.id] for _, target in box.wires}
    return positions


def _cells_under(at: Point) -> set[Point]:
    """The squares of a coarse grid that a box touches."""
    x, y = at
    return {((x + dx) // 40, (y + dy) // 40) for dx in range(0, 201, 40) for dy in (0, 40, 80)}
