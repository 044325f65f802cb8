"""Places a graph in rows, so that every wire points down and few of them cross.

Each body is laid out by itself first. With its loop or `parallel` on top and a frame around it,
it then counts as one large node in the rows outside. So branches stand side by side, nothing else
strays between them, and `done` leaves from below them all.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from ripresa.drawing.outline import Box, opens_body

WIDTH, HEIGHT = 164, 54
_ROW_GAP, _GAP, _LANE = 48, 30, 16
# The room between a frame and what is in it, and that of the note at its foot.
_PADDING, _NOTE = 18, 14
# Past this many bends, long wires run straight and may pass behind nodes.
_MOST_BENDS = 20_000
_SWEEPS = 8


class Point(NamedTuple):
    x: float
    y: float


class Spot(NamedTuple):
    """A node's centre, and the room that it takes together with its frame, if it has one."""

    x: float
    y: float
    width: float
    bottom: float


@dataclass(eq=False)
class _Slot:
    """Room in a row: for a node, or for a wire that passes through."""

    width: float
    height: float = 0
    row: int = 0
    # Its wire's place among those of the slot above. Of two that want one spot, the first is left.
    turn: int = 0
    # Its middle, its top and the bottom of its row: within its block, until that is moved.
    x: float = 0
    top: float = 0
    floor: float = 0
    above: list["_Slot"] = field(default_factory=list)
    below: list["_Slot"] = field(default_factory=list)
    # The bodies in its frame.
    blocks: list["_Block"] = field(default_factory=list)


class _Block(NamedTuple):
    """The rows of one body, or of all that is in none."""

    slots: list[_Slot]
    left: float
    width: float
    height: float


def lay_out(boxes: list[Box]) -> tuple[dict[str, Spot], list[tuple[str, list[Point]]]]:
    """Each node's spot, and each wire's port with the points that it runs through."""
    layout = _Layout(boxes)
    _move(layout.block(None, ""), 0, 0)
    spots = {
        id: Spot(slot.x, slot.top + HEIGHT / 2, slot.width, slot.top + slot.height)
        for id, slot in layout.slots.items()
    }
    routes = [(port, layout.route(box, port, to)) for box in boxes for port, to in box.wires]
    return spots, routes


class _Layout:
    def __init__(self, boxes: list[Box]) -> None:
        self.slots = {box.id: _Slot(WIDTH, HEIGHT) for box in boxes}
        # By owner, and then by branch.
        self._bodies: dict[str, dict[str, list[Box]]] = defaultdict(lambda: defaultdict(list))
        for box in boxes:
            self._bodies[box.owner][box.branch].append(box)
        # For the wires between two nodes, the slots that they pass through.
        self._bends: dict[tuple[str, str, str], list[_Slot]] = {}
        self._bend_count = 0

    def block(self, owner: Box | None, branch: str) -> _Block:
        boxes = self._bodies[owner.id if owner else ""][branch]
        # The first row holds only the way in, which stands for the owner.
        entry, wires = _Slot(0), []
        if owner:
            opening = [wire for wire in owner.wires if opens_body(owner, wire[0])]
            wires = [(entry, (owner.id, *wire)) for wire in opening if branch in ("", wire[1])]
        for box in boxes:
            self._frame(box)
            leaving = (wire for wire in box.wires if not opens_body(box, wire[0]))
            wires += [(self.slots[box.id], (box.id, *wire)) for wire in leaving]
        for source, (_, _, target) in wires:
            self.slots[target].row = max(self.slots[target].row, source.row + 1)
        slots = [entry] * bool(owner) + [self.slots[box.id] for box in boxes]
        for source, wire in wires:
            self._bends[wire] = self._join(source, self.slots[wire[2]])
            slots += self._bends[wire]
        return _arrange(slots)

    def route(self, box: Box, port: str, target: str) -> list[Point]:
        """It leaves its node, drops to the bottom of that row, and goes on from row to row."""
        start, end = self.slots[box.id], self.slots[target]
        bends = self._bends[box.id, port, target]
        x = _towards(start, (*bends, end)[0])
        bottom, floor = start.top + start.height, start.floor
        if opens_body(box, port):
            bottom = floor = start.top + HEIGHT
        passing = (Point(bend.x, y) for bend in bends for y in (bend.top, bend.floor))
        arrival = Point(_towards(end, (start, *bends)[-1]), end.top)
        return [Point(x, bottom), Point(x, floor), *passing, arrival]

    def _frame(self, box: Box) -> None:
        slot = self.slots[box.id]
        slot.blocks = [self.block(box, branch) for branch in self._bodies.get(box.id, ())]
        if slot.blocks:
            slot.width = _side_by_side(slot.blocks) + 2 * _PADDING
            slot.height += max(each.height for each in slot.blocks) + _PADDING
            slot.height += _NOTE * bool(box.note)

    def _join(self, source: _Slot, target: _Slot) -> list[_Slot]:
        between = range(source.row + 1, target.row)
        self._bend_count += len(between)
        bends = [_Slot(_LANE, row=row) for row in between] if self._bend_count < _MOST_BENDS else []
        for upper, lower in pairwise([source, *bends, target]):
            lower.turn = len(upper.below)
            upper.below.append(lower)
            lower.above.append(upper)
        return bends


def _arrange(slots: list[_Slot]) -> _Block:
    rows: list[list[_Slot]] = [[] for _ in range(max(slot.row for slot in slots) + 1)]
    for slot in slots:
        rows[slot.row].append(slot)
    # Each sweep draws every slot towards its neighbours in the row before.
    for sweep in range(_SWEEPS + 1):
        downwards = sweep % 2 == 0
        for row in rows if downwards else reversed(rows):
            for slot in row:
                if neighbours := slot.above if downwards else slot.below:
                    slot.x = fmean(each.x for each in neighbours)
            _spread(row)
    top = floor = 0.0
    for row in rows:
        floor = top + max(slot.height for slot in row)
        for slot in row:
            slot.top, slot.floor = top, floor
        top = floor + _ROW_GAP
    left = min(slot.x - slot.width / 2 for slot in slots)
    return _Block(slots, left, max(slot.x + slot.width / 2 for slot in slots) - left, floor)


def _move(block: _Block, left: float, top: float) -> None:
    """Puts a block in its place, and with it the blocks in its frames."""
    for slot in block.slots:
        slot.x += left - block.left
        slot.top, slot.floor = slot.top + top, slot.floor + top
        inner_left = slot.x - _side_by_side(slot.blocks) / 2
        for inner in slot.blocks:
            _move(inner, inner_left, slot.top + HEIGHT)
            inner_left += inner.width + _GAP


def _side_by_side(blocks: list[_Block]) -> float:
    return sum(block.width + _GAP for block in blocks) - _GAP


def _towards(slot: _Slot, other: _Slot) -> float:
    """Where a wire meets a node: a little towards its other end, so that wires stay apart."""
    return slot.x + max(-WIDTH / 3, min(WIDTH / 3, (other.x - slot.x) / 4))


def _spread(row: list[_Slot]) -> None:
    """Moves the slots apart until none overlap, and by as little as can be."""
    row.sort(key=lambda slot: (slot.x, slot.turn))
    offsets = [0.0]
    for left, right in pairwise(row):
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + _GAP)
    # _Slots that touch form a group, which sits at the mean of where its slots want it.
    groups: list[tuple[float, int]] = []
    for slot, offset in zip(row, offsets, strict=True):
        total, count = slot.x - offset, 1
        while groups and groups[-1][0] / groups[-1][1] >= total / count:
            total, count = total + groups[-1][0], count + groups.pop()[1]
        groups.append((total, count))
    starts = (total / count for total, count in groups for _ in range(count))
    for slot, start, offset in zip(row, starts, offsets, strict=True):
        slot.x = start + offset
