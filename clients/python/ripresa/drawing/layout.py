"""Places a graph in rows, so that every wire points down and few of them cross."""

from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from ripresa.drawing.outline import Box

WIDTH, HEIGHT = 164, 46
_ROW, _GAP, _LANE = 98, 30, 16
# Past this many bends, long wires run straight and may pass behind nodes.
_MOST_BENDS = 20_000
_SWEEPS = 8


@dataclass(eq=False)
class Point:
    """A node's centre, or a place that a wire passes on its way through a row."""

    row: int
    width: float
    x: float = 0
    above: list["Point"] = field(default_factory=list)
    below: list["Point"] = field(default_factory=list)

    @property
    def y(self) -> float:
        return self.row * _ROW


def lay_out(boxes: list[Box]) -> tuple[dict[str, Point], list[tuple[str, list[Point]]]]:
    """Each node's point, and each wire's port with the points that it runs through."""
    points = {box.id: Point(0, WIDTH) for box in boxes}
    for box in boxes:
        for _, target in box.wires:
            points[target].row = max(points[target].row, points[box.id].row + 1)
    rows: list[list[Point]] = [[] for _ in range(max(each.row for each in points.values()) + 1)]
    routes, bends = [], 0
    for box in boxes:
        rows[points[box.id].row].append(points[box.id])
        for port, target in box.wires:
            between = range(points[box.id].row + 1, points[target].row)
            bends += len(between)
            route = [
                points[box.id],
                *(Point(row, _LANE) for row in between if bends < _MOST_BENDS),
                points[target],
            ]
            for upper, lower in pairwise(route):
                upper.below.append(lower)
                lower.above.append(upper)
            for bend in route[1:-1]:
                rows[bend.row].append(bend)
            routes.append((port, route))

    # Each sweep draws every point towards its neighbours in the row before.
    for sweep in range(_SWEEPS + 1):
        downwards = sweep % 2 == 0
        for row in rows if downwards else reversed(rows):
            for point in row:
                if neighbours := point.above if downwards else point.below:
                    point.x = fmean(each.x for each in neighbours)
            _spread(row)
    return points, routes


def _spread(row: list[Point]) -> None:
    """Moves the points apart until none overlap, and by as little as can be."""
    row.sort(key=lambda point: point.x)
    offsets = [0.0]
    for left, right in pairwise(row):
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + _GAP)
    # Points that touch form a block, which sits at the mean of where its points want it.
    blocks: list[tuple[float, int]] = []
    for point, offset in zip(row, offsets, strict=True):
        total, count = point.x - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] >= total / count:
            total, count = total + blocks[-1][0], count + blocks.pop()[1]
        blocks.append((total, count))
    starts = (total / count for total, count in blocks for _ in range(count))
    for point, start, offset in zip(row, starts, offsets, strict=True):
        point.x = start + offset
