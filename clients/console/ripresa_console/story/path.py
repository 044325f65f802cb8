"""What the graph shows of a run.

A node has one box, however often it was visited. So the graph shows one pass of each loop: the one
in which the run failed, or else the newest that is under way, or else the last.
"""

from typing import NamedTuple

from ripresa import Run, Step
from ripresa.drawing.outline import Box
from ripresa.kinds import KINDS
from ripresa_console.story.passes import Place, place_of


class Path(NamedTuple):
    # Of each node that was visited: `done`, `here`, `failed`, `stopped`, `undone`, or still `owed`
    # its undo. One whose step may be among those not read has an empty mark.
    marks: dict[str, str]
    ports: set[tuple[str, str]]
    # By node, the step that it shows.
    steps: dict[str, Step]
    # For each loop, the pass that it shows.
    passes: list[Place]

    def as_json(self) -> dict[str, object]:
        """For the canvas."""
        return {"marks": self.marks, "ports": sorted(f"{id} {port}" for id, port in self.ports)}


def mark_of(step: Step, run: Run) -> str:
    if step.stopped or step.skipped or step.reason == "join_never_fills":
        return "stopped"
    if step.elapsed is None:
        return "stopped" if run.end_time else "here"
    if step.reason:
        return "failed"
    return "undone" if step.undo else "done"


def path_of(run: Run, boxes: list[Box], steps: list[Step], total: int) -> Path:
    """The steps are in order, and include all that are open."""
    placed = [(step, place_of(step)) for step in steps]
    passes = []
    # An outer loop comes before those in it, and leaves them only the steps of its own pass.
    for box in boxes:
        if KINDS[box.kind].body_port == "body" and (shown := _pass_to_show(run, box, placed)):
            passes.append(shown)
            index = shown[-1][1]
            placed = [each for each in placed if dict(each[1]).get(box.id, index) == index]
    latest = {step.node_id: step for step, _ in placed if not step.undo}
    last_unread = _last_unread(steps, total)

    marks = {id: mark_of(step, run) for id, step in latest.items()}
    if run.undoing or (run.failure and run.undos_left):
        for box in boxes:
            if box.undo and marks.get(box.id) == "done" and latest[box.id].position > last_unread:
                marks[box.id] = "owed"
    marks |= {step.node_id: mark_of(step, run) for step, _ in placed if step.undo}
    # A run that is queued has no step yet.
    if run.waiting and not total:
        marks[run.waiting.node_id] = "here"
    if run.failure and marks.get(run.failure.node_id) not in ("done", "undone"):
        marks[run.failure.node_id] = "failed"
    ports = {(id, step.port) for id, step in latest.items()}
    ports |= {(box.id, KINDS[box.kind].body_port) for box in boxes if box.id in latest}
    unsure = _perhaps_unread(boxes, latest, ports, last_unread)
    return Path(dict.fromkeys(unsure, "") | marks, ports, latest, passes)


def _pass_to_show(run: Run, loop: Box, placed: list[tuple[Step, Place]]) -> Place:
    inside = [
        (step, place[:depth])
        for step, place in placed
        for depth, (id, _) in enumerate(place, 1)
        if id == loop.id
    ]
    failed_node = run.failure and run.failure.node_id
    failed = [place for step, place in inside if step.reason and step.node_id == failed_node]
    under_way = [place for step, place in inside if step.elapsed is None]
    last = [
        (*place, (loop.id, step.progress.begun - 1))
        for step, place in placed
        if step.node_id == loop.id and step.progress and step.progress.begun
    ]
    candidates = failed[-1:] or under_way or last[-1:] or [place for _, place in inside]
    return max(candidates, default=())


def _last_unread(steps: list[Step], total: int) -> int:
    """Its position, or -1."""
    read, position = {step.position for step in steps}, total - 1
    while position in read:
        position -= 1
    return position


def _perhaps_unread(
    boxes: list[Box], latest: dict[str, Step], ports: set[tuple[str, str]], last_unread: int
) -> set[str]:
    """The nodes that a wire may have led to while the run made the steps that were not read."""
    unsure = set()
    for box in boxes:
        step = latest.get(box.id)
        for port, target in box.wires:
            was_taken = step and step.position < last_unread and (box.id, port) in ports
            if target not in latest and (was_taken or box.id in unsure):
                unsure.add(target)
    return unsure
