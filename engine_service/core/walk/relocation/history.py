"""What is needed of a run's steps. Its size follows the graph, however long the run."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from engine_service.core import limits
from engine_service.core.graph import Graph
from engine_service.core.paced import paced
from engine_service.core.steps import Passes, Step
from engine_service.core.walk.continuation import Continuation, Strand


class History:
    def __init__(self, state: Continuation, new: Graph) -> None:
        self._visits, self._nodes, self._room = state.visits, new.nodes, limits.RUN_BYTES
        # For each pass that is under way: the last step of each of its nodes, oldest first.
        self.current: dict[Passes, dict[str, Step]] = {each: {} for each in _passes(state.root, ())}
        # The last step of each node, in whatever pass, without its output.
        self.ever: dict[str, Step] = {}

    def add(self, steps: Iterable[Step]) -> None:
        """In order of position."""
        for step in paced(steps):
            if step.undo or not (step.end and step.is_visit and step.position < self._visits):
                continue
            bare = self.ever[step.node_id] = replace(step, output=b"", facts=None)
            if (current := self.current.get(step.passes)) is None:
                continue
            node = self._nodes.get(step.node_id)
            current.pop(step.node_id, None)
            if node and node.is_read and len(step.output) <= self._room:
                self._room -= len(step.output)
                current[step.node_id] = step
            else:
                current[step.node_id] = bare


def _passes(strand: Strand, passes: Passes) -> Iterator[Passes]:
    yield passes
    for loop in strand.loops:
        for index, branch in loop.branches.items():
            yield from _passes(branch, (*passes, (loop.node.id, index)))
        if not loop.node.forks:
            yield (passes := (*passes, (loop.node.id, loop.passes - 1)))
