"""What is needed of a run's steps. Its size follows the graph, however long the run."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from engine_service.core import limits
from engine_service.core.graph import Graph
from engine_service.core.paced import paced
from engine_service.core.steps import Passes, Step
from engine_service.core.walk.continuation import Continuation, Strand

# A loop that has yet to begin its first pass is at -1.
_NO_PASS = -2


class History:
    def __init__(self, state: Continuation, old: Graph, new: Graph) -> None:
        self._root, self._old = state.root, old
        self._visits, self._nodes, self._room = state.visits, new.nodes, limits.RUN_BYTES
        # For each pass that is under way: the last step of each of its nodes, oldest first.
        self.current: dict[Passes, dict[str, Step]] = {each: {} for each in _passes(state.root, ())}
        # The last step of each node, in whatever pass, without its output.
        self.ever: dict[str, Step] = {}

    def add(self, steps: Iterable[Step]) -> None:
        """In order of position."""
        for step in map(self._with_passes, paced(steps)):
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

    def _with_passes(self, step: Step) -> Step:
        """A step that an engine from before branches wrote does not say which pass it was in.

        A node is visited once in a pass. So if the open pass has been to it, its last step is of
        that pass. Any other step gets an index that no pass has.
        """
        if step.passes or (node := self._old.nodes.get(step.node_id)) is None or not node.loop:
            return step
        is_current, passes = node.id in self._root.visited, list[tuple[str, int]]()
        indexes = {loop.node.id: loop.passes - 1 for loop in self._root.loops}
        while node.loop:
            node = self._old.nodes[node.loop]
            passes.insert(0, (node.id, indexes.get(node.id, _NO_PASS) if is_current else _NO_PASS))
        return replace(step, passes=tuple(passes))


def _passes(strand: Strand, passes: Passes) -> Iterator[Passes]:
    yield passes
    for loop in strand.loops:
        for index, branch in loop.branches.items():
            yield from _passes(branch, (*passes, (loop.node.id, index)))
        if not loop.node.forks:
            yield (passes := (*passes, (loop.node.id, loop.passes - 1)))
