"""A flow as a picture."""

from collections.abc import Collection, Iterator, Mapping
from html import escape
from itertools import pairwise

from ripresa.drawing.layout import HEIGHT, WIDTH, Point, lay_out
from ripresa.drawing.outline import Box
from ripresa.text import clip, safe

_MARGIN = 20
_FAMILIES = {
    "edge": ("trigger", "end"),
    "wait": ("approval", "signal", "delay", "subflow"),
    "effect": ("http", "action", "notify"),
    "loop": ("foreach", "repeat", "break"),
}
STYLE = """\
.flow text { font: 13px system-ui, sans-serif; text-anchor: middle; fill: #1f2933 }
.flow .kind, .flow .port { font-size: 11px; fill: #52606d }
.flow .port { stroke: #fff; stroke-width: 5px; paint-order: stroke }
.flow path { fill: none; stroke: #7b8794; stroke-width: 1.4px; marker-end: url(#tip) }
.flow path.error { stroke: #c0564a; stroke-dasharray: 5 4 }
.flow g rect { fill: #f5f7fa; stroke: #9aa5b1 }
.flow .edge rect { fill: #e4e7eb; stroke: #52606d }
.flow .wait rect { fill: #fff3c4; stroke: #cb8a14 }
.flow .effect rect { fill: #dceefb; stroke: #2680c2 }
.flow .loop rect { fill: #e3f9e5; stroke: #3f9142 }
.flow path.untaken { stroke: #cbd2d9 }
.flow path.taken { stroke: #1d5fa8; stroke-width: 2.4px }
.flow .unvisited rect { fill: #fff; stroke: #bcc5cf; stroke-dasharray: 4 3 }
.flow .unvisited text { fill: #616e7c }
.flow .done rect { fill: #e1f5e8; stroke: #3f9142 }
.flow .here rect { fill: #ffe08a; stroke: #9a6700; stroke-width: 3px }
.flow .failed rect { fill: #fdeae7; stroke: #a1281e; stroke-width: 3px }
"""
_SIGNS = {"done": "✓ ", "here": "… ", "failed": "✕ "}


def as_svg(
    boxes: list[Box],
    marks: Mapping[str, str] | None = None,
    ports: Collection[tuple[str, str]] = (),
    *,
    with_style: bool = False,
) -> Iterator[str]:
    """For a run, `marks` says which nodes are done, here or failed; `ports`, which were taken."""
    points, routes = lay_out(boxes)
    every = [*points.values(), *(point for _, route in routes for point in route)]
    left = min(point.x - point.width / 2 for point in every) - _MARGIN
    width = max(point.x + point.width / 2 for point in every) + _MARGIN - left
    top, height = -HEIGHT / 2 - _MARGIN, max(point.y for point in every) + HEIGHT + 2 * _MARGIN
    size = f'width="{width:.0f}" height="{height:.0f}"'
    view = f"{left:.0f} {top:.0f} {width:.0f} {height:.0f}"
    yield f'<svg xmlns="http://www.w3.org/2000/svg" class="flow" {size} viewBox="{view}">'
    if with_style:
        yield from ("<style>", *STYLE.splitlines(), "</style>")
    yield '<marker id="tip" refX="6" refY="3" viewBox="0 0 6 6" orient="auto"'
    yield ' markerUnits="userSpaceOnUse" markerWidth="9" markerHeight="9">'
    yield '<polygon points="0,0 6,3 0,6" fill="#7b8794"/></marker>'
    yield f'<rect x="{left:.0f}" y="{top:.0f}" {size} fill="#fff"/>'
    wires = ((box.id, target) for box in boxes for _, target in box.wires)
    for (source, target), (port, route) in zip(wires, routes, strict=True):
        style = "error" if port == "error" else "wire"
        if marks is not None:
            style += " taken" if (source, port) in ports and target in marks else " untaken"
        yield f'<path class="{style}" d="{_path(route)}"/>'
    for port, route in routes:
        if port != "ok":
            (x, y), (next_x, next_y) = _ends(route[0], route[1])
            middle = f'x="{(x + next_x) / 2:.0f}" y="{(y + next_y) / 2 + 3:.0f}"'
            yield f'<text class="port" {middle}>{_text(port, 16)}</text>'
    for box in boxes:
        yield from _node(
            box, points[box.id], "" if marks is None else marks.get(box.id, "unvisited")
        )
    yield "</svg>"


def _node(box: Box, point: Point, mark: str) -> Iterator[str]:
    family = next((name for name, kinds in _FAMILIES.items() if box.kind in kinds), "logic")
    corner = HEIGHT // 2 if family == "edge" else 7
    yield f'<g class="{family} {mark}" transform="translate({point.x:.0f} {point.y:.0f})">'
    yield f"<title>{_text(box.id, 64)}</title>"
    size = f'width="{WIDTH}" height="{HEIGHT}"'
    yield f'<rect x="{-WIDTH // 2}" y="{-HEIGHT // 2}" {size} rx="{corner}"/>'
    yield f'<text y="-2">{_text(box.label or box.id, 22)}</text>'
    yield f'<text class="kind" y="14">{_SIGNS.get(mark, "")}{box.kind}</text></g>'


def _path(route: list[Point]) -> str:
    commands: list[str] = []
    for upper, lower in pairwise(route):
        (x, y), (next_x, next_y) = _ends(upper, lower)
        middle = (y + next_y) / 2
        commands.append(f"{'L' if commands else 'M'}{x:.0f} {y:.0f}")
        commands.append(
            f"C{x:.0f} {middle:.0f} {next_x:.0f} {middle:.0f} {next_x:.0f} {next_y:.0f}"
        )
    return "".join(commands)


def _ends(upper: Point, lower: Point) -> tuple[tuple[float, float], tuple[float, float]]:
    """Where a wire leaves one point and reaches the next: each a little towards the other."""

    def towards(point: Point, other: Point) -> float:
        reach = point.width / 3 if point.width == WIDTH else 0
        return point.x + max(-reach, min(reach, (other.x - point.x) / 4))

    return (towards(upper, lower), upper.y + HEIGHT / 2), (
        towards(lower, upper),
        lower.y - HEIGHT / 2,
    )


def _text(text: str, length: int) -> str:
    return escape(safe(clip(text, length)))
