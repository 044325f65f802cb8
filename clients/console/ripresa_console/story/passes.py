"""Says which pass or branch a step belongs to, in terms that a reader knows."""

from collections.abc import Iterable
from typing import NamedTuple

from ripresa import Step, Waiting
from ripresa.drawing.outline import Box

# The loops and `parallel` nodes around a step, outermost first, each with its pass or branch.
Place = tuple[tuple[str, int], ...]


class PassName(NamedTuple):
    # The loop or the `parallel`.
    owner: str
    # From 1.
    number: int
    # 0 and empty where they are not known.
    total: int
    item: str
    # For a branch: its first node.
    branch: str


def place_of(step: Step | Waiting) -> Place:
    return tuple((each.node_id, each.index) for each in step.proto.passes)


class PassNames:
    def __init__(self, boxes: dict[str, Box], steps: Iterable[Step]) -> None:
        """The steps are in order, so that a loop that was retried counts by its last visit."""
        self._boxes = boxes
        self._progress = {
            (place_of(step), step.node_id): step.progress for step in steps if step.progress
        }

    def innermost(self, place: Place) -> PassName:
        id, index = place[-1]
        progress = self._progress.get((place[:-1], id))
        # A run that was moved may have steps from nodes and branches that its graph now lacks.
        wires = self._boxes[id].wires if id in self._boxes else []
        branches = [target for port, target in wires if port == "branch"]
        return PassName(
            id,
            index + 1,
            progress.total if progress else 0,
            # Only the item that began last is told.
            progress.item if progress and progress.begun == index + 1 else "",
            branches[index] if index < len(branches) else "",
        )

    def all(self, place: Place) -> list[PassName]:
        return [self.innermost(place[: depth + 1]) for depth in range(len(place))]
