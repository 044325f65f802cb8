"""A flow as a picture."""

from collections.abc import Iterator
from html import escape
from itertools import pairwise
from textwrap import wrap

from ripresa.drawing.layout import HEIGHT, WIDTH, Point, Spot, lay_out
from ripresa.drawing.outline import Box
from ripresa.kinds import KINDS
from ripresa.text import clip, safe

_MARGIN = 20
_LINE_CHARACTERS = 22
_STYLE = """\
.flow text { font: 13px system-ui, sans-serif; text-anchor: middle; fill: #1f2933 }
.flow .kind, .flow .port { font-size: 11px; fill: #52606d }
.flow .port { stroke: #fff; stroke-width: 5px; paint-order: stroke }
.flow path { fill: none; stroke: #7b8794; stroke-width: 1.4px; marker-end: url(#tip) }
.flow path.error { stroke: #c0564a; stroke-dasharray: 5 4 }
.flow .frame { fill: #3f9142; fill-opacity: .05; stroke: #a3cfa5 }
.flow .note { font-size: 11px; fill: #2f6b31 }
.flow g rect { fill: #f5f7fa; stroke: #9aa5b1 }
.flow .edge rect { fill: #e4e7eb; stroke: #52606d }
.flow .wait rect { fill: #fff3c4; stroke: #cb8a14 }
.flow .effect rect { fill: #dceefb; stroke: #2680c2 }
.flow .loop rect { fill: #e3f9e5; stroke: #3f9142 }
.flow circle { fill: #fff; stroke: #6b4fa3 }
.flow text.undo { fill: #6b4fa3 }
"""


def as_svg(boxes: list[Box]) -> Iterator[str]:
    spots, routes = lay_out(boxes)
    edges = [point.x for _, route in routes for point in route]
    edges += [spot.x + side * spot.width / 2 for spot in spots.values() for side in (-1, 1)]
    left, top = min(edges) - _MARGIN, -_MARGIN
    width = max(edges) + _MARGIN - left
    height = max(spot.bottom for spot in spots.values()) + _MARGIN - top
    size = f'width="{width:.0f}" height="{height:.0f}"'
    view = f"{left:.0f} {top:.0f} {width:.0f} {height:.0f}"
    yield f'<svg xmlns="http://www.w3.org/2000/svg" class="flow" {size} viewBox="{view}">'
    yield from ("<style>", *_STYLE.splitlines(), "</style>")
    yield '<marker id="tip" refX="6" refY="3" viewBox="0 0 6 6" orient="auto"'
    yield ' markerUnits="userSpaceOnUse" markerWidth="9" markerHeight="9">'
    yield '<polygon points="0,0 6,3 0,6" fill="#7b8794"/></marker>'
    yield f'<rect x="{left:.0f}" y="{top:.0f}" {size} fill="#fff"/>'
    owners = {box.owner for box in boxes}
    for box in boxes:
        if box.id in owners:
            yield from _frame(box, spots[box.id])
    for port, route in routes:
        style = "error" if port == "error" else "wire"
        yield f'<path class="{style}" d="{_path(route)}"/>'
    for port, route in routes:
        # The frame shows which wires begin branches.
        if port not in ("ok", "branch"):
            yield _port(port, route)
    for box in boxes:
        yield from _node(box, spots[box.id])
    yield "</svg>"


def _frame(box: Box, spot: Spot) -> Iterator[str]:
    corner = f'x="{spot.x - spot.width / 2:.0f}" y="{spot.y:.0f}"'
    size = f'width="{spot.width:.0f}" height="{spot.bottom - spot.y:.0f}"'
    yield f'<rect class="frame" {corner} {size} rx="12"/>'
    if box.note:
        yield f'<text class="note" x="{spot.x:.0f}" y="{spot.bottom - 11:.0f}">{box.note}</text>'


def _port(port: str, route: list[Point]) -> str:
    """Half way to the next row, or just below the node if that row is a long way down."""
    start, floor, following = route[:3]
    x, y = (floor.x + following.x) / 2, (floor.y + following.y) / 2 + 3
    if floor.y > start.y:
        x, y = start.x, start.y + 20
    return f'<text class="port" x="{x:.0f}" y="{y:.0f}">{_text(port, 16)}</text>'


def _node(box: Box, spot: Spot) -> Iterator[str]:
    family = KINDS[box.kind].family
    corner = HEIGHT // 2 if family == "edge" else 7
    yield f'<g class="{family}" transform="translate({spot.x:.0f} {spot.y:.0f})">'
    yield f"<title>{_text(f'{box.label} ({box.id})' if box.label else box.id, 300)}</title>"
    size = f'width="{WIDTH}" height="{HEIGHT}"'
    yield f'<rect x="{-WIDTH // 2}" y="{-HEIGHT // 2}" {size} rx="{corner}"/>'
    x, y = WIDTH // 2 - 4, -HEIGHT // 2 + 2
    if box.undo:
        yield f'<circle cx="{x}" cy="{y}" r="9"/><text class="undo" x="{x}" y="{y + 4}">↶</text>'
    elif box.kind == "approval" and box.note:
        sign = f"↑<title>{_text(box.note, 300)}</title>"
        yield f'<circle cx="{x}" cy="{y}" r="9"/><text x="{x}" y="{y + 4}">{sign}</text>'
    name = clip(box.label.strip() or box.id, 3 * _LINE_CHARACTERS)
    first, *rest = wrap(name, _LINE_CHARACTERS)
    lines = {-10: first, 5: " ".join(rest)} if rest else {-2: first}
    for y, line in lines.items():
        yield f'<text y="{y}">{_text(line, _LINE_CHARACTERS)}</text>'
    yield f'<text class="kind" y="{20 if rest else 14}">{box.kind}</text></g>'


def _path(route: list[Point]) -> str:
    commands = [f"M{route[0].x:.0f} {route[0].y:.0f}"]
    for (x, y), (next_x, next_y) in pairwise(route):
        middle = (y + next_y) / 2
        if x != next_x:
            commands.append(
                f"C{x:.0f} {middle:.0f} {next_x:.0f} {middle:.0f} {next_x:.0f} {next_y:.0f}"
            )
        elif y != next_y:
            commands.append(f"V{next_y:.0f}")
    return "".join(commands)


def _text(text: str, length: int) -> str:
    return escape(safe(clip(text, length)))
