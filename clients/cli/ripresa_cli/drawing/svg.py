"""A flow as a picture that needs nothing else to be shown."""

from collections.abc import Iterator
from html import escape
from itertools import pairwise

from engine_service.core.faults import clip
from ripresa_cli.drawing.layout import HEIGHT, WIDTH, Point, lay_out
from ripresa_cli.drawing.outline import Box
from ripresa_cli.output import safe

_MARGIN = 20
_FAMILIES = {
    "edge": ("trigger", "end"),
    "wait": ("approval", "signal", "delay", "subflow"),
    "effect": ("http", "action", "notify"),
    "loop": ("foreach", "repeat", "break"),
}
_STYLE = """<style>
text { font: 13px system-ui, sans-serif; text-anchor: middle; fill: #1f2933 }
.kind, .port { font-size: 11px; fill: #52606d }
.port { stroke: #fff; stroke-width: 5px; paint-order: stroke }
path { fill: none; stroke: #7b8794; stroke-width: 1.4px; marker-end: url(#tip) }
path.error { stroke: #c0564a; stroke-dasharray: 5 4 }
g rect { fill: #f5f7fa; stroke: #9aa5b1 }
.edge rect { fill: #e4e7eb; stroke: #52606d }
.wait rect { fill: #fff3c4; stroke: #cb8a14 }
.effect rect { fill: #dceefb; stroke: #2680c2 }
.loop rect { fill: #e3f9e5; stroke: #3f9142 }
</style>"""


def as_svg(boxes: list[Box]) -> Iterator[str]:
    points, routes = lay_out(boxes)
    every = [*points.values(), *(point for _, route in routes for point in route)]
    left = min(point.x - point.width / 2 for point in every) - _MARGIN
    width = max(point.x + point.width / 2 for point in every) + _MARGIN - left
    top, height = -HEIGHT / 2 - _MARGIN, max(point.y for point in every) + HEIGHT + 2 * _MARGIN
    size = f'width="{width:.0f}" height="{height:.0f}"'
    view = f"{left:.0f} {top:.0f} {width:.0f} {height:.0f}"
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="{view}">'
    yield from _STYLE.splitlines()
    yield '<marker id="tip" refX="6" refY="3" markerWidth="6" markerHeight="6" orient="auto">'
    yield '<polygon points="0,0 6,3 0,6" fill="#7b8794"/></marker>'
    yield f'<rect x="{left:.0f}" y="{top:.0f}" {size} fill="#fff"/>'
    for port, route in routes:
        style = "error" if port == "error" else "wire"
        yield f'<path class="{style}" d="{_path(route)}"/>'
    for port, route in routes:
        if port != "ok":
            (x, y), (next_x, next_y) = _ends(route[0], route[1])
            middle = f'x="{(x + next_x) / 2:.0f}" y="{(y + next_y) / 2 + 3:.0f}"'
            yield f'<text class="port" {middle}>{_text(port, 16)}</text>'
    for box in boxes:
        yield from _node(box, points[box.id])
    yield "</svg>"


def _node(box: Box, point: Point) -> Iterator[str]:
    family = next((name for name, kinds in _FAMILIES.items() if box.kind in kinds), "logic")
    corner = HEIGHT // 2 if family == "edge" else 7
    yield f'<g class="{family}" transform="translate({point.x:.0f} {point.y:.0f})">'
    yield f"<title>{_text(box.id, 64)}</title>"
    size = f'width="{WIDTH}" height="{HEIGHT}"'
    yield f'<rect x="{-WIDTH // 2}" y="{-HEIGHT // 2}" {size} rx="{corner}"/>'
    yield f'<text y="-2">{_text(box.label or box.id, 22)}</text>'
    yield f'<text class="kind" y="14">{box.kind}</text></g>'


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
