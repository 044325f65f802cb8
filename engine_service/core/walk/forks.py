"""The branches of a `parallel`, and the passes of a concurrent `foreach`.

A fork goes through three stages. While it is *open* it starts branches, and counts those that end.
A failure that it cannot tolerate leaves it *settling*: its branches are halted, but for the effects
that they have in flight. Last it is *over*, and the strand that owns it proceeds.

Halted branches stay in the continuation, so if nothing catches the failure, a retry finds them
where they were. They are discarded only when the walk goes on without them.
"""

from collections.abc import Iterator

from engine_service.core.walk.bindings import Bindings
from engine_service.core.walk.continuation import Loop, Loser, Strand
from engine_service.core.walk.strands import Walker
from ripresa.v1.run_pb2 import Failure


class Branch:
    """A strand in the tree of a walk's strands. The root is one too, and has no fork."""

    __slots__ = ("fork", "index", "inner_fork", "is_halted", "loser", "walker")

    def __init__(self, walker: Walker, fork: "Fork | None" = None, index: int = 0) -> None:
        self.walker, self.fork, self.index = walker, fork, index
        # The fork that it has opened, and waits for.
        self.inner_fork: Fork | None = None
        self.is_halted = False
        # For a straggler, which belongs to no fork any more.
        self.loser: Loser | None = None

    def with_descendants(self) -> Iterator["Branch"]:
        yield self
        if self.inner_fork:
            yield from self.inner_fork.descendants()


class Fork:
    def __init__(self, owner: Branch, loop: Loop) -> None:
        self.owner, self.loop = owner, loop
        self._outer_bytes = owner.walker.state_bytes
        # The branches that have neither succeeded nor been tolerated.
        self.live: dict[int, Branch] = {}
        succeeded = loop.results.values() if loop.node.branches else ()
        for index, strand in loop.branches.items():
            if index not in succeeded:
                self._add(index, strand)

    def descendants(self) -> Iterator[Branch]:
        for branch in self.live.values():
            yield from branch.with_descendants()

    @property
    def failure(self) -> Failure | None:
        """Set once it is settling."""
        index = self.loop.deciding_branch
        return None if index is None else self.loop.branches[index].failure

    @property
    def has_succeeded(self) -> bool:
        loop = self.loop
        if loop.node.need:
            return loop.succeeded >= loop.node.need
        return loop.passes == loop.total and not self.live

    @property
    def has_free_place(self) -> bool:
        loop = self.loop
        is_open = loop.deciding_branch is None and not self.owner.is_halted
        return is_open and loop.passes < loop.total and len(self.live) < loop.node.concurrency

    def start(self) -> Branch:
        loop, parent = self.loop, self.owner.walker.strand
        index, loop.passes = loop.passes, loop.passes + 1
        first = loop.node.branches[index : index + 1] or list(loop.node.targets.get("body", ()))
        strand = Strand(first, Bindings(parent.variables), Bindings(parent.outputs))
        loop.branches[index] = strand
        return self._add(index, strand)

    def remove(self, branch: Branch, *, has_succeeded: bool) -> None:
        del self.live[branch.index]
        # What a `parallel`'s branch has written goes to its parent when the fork is over.
        if not (has_succeeded and self.loop.node.branches):
            del self.loop.branches[branch.index]

    def _add(self, index: int, strand: Strand) -> Branch:
        walker = self.owner.walker.walker_for(self.loop, index, strand, self._outer_bytes)
        branch = self.live[index] = Branch(walker, self, index)
        return branch
