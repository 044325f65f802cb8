"""Which nodes' variables and steps can be seen from where, once strands run side by side.

A branch sees nothing of the other branches of its `parallel`. What a concurrent pass writes is
seen only in that pass. A set of nodes is held as the bits of an integer, so that a question costs
a few operations however many nodes it is about.
"""

from collections import defaultdict
from collections.abc import Iterator

from engine_service.core.graph.wiring import Body, Place, Wiring
from engine_service.core.nodes.fields import Read
from engine_service.core.nodes.node import LoopNode
from engine_service.core.paced import paced

Nodes = int


class Sight:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self.bit = {id: 1 << index for index, id in enumerate(wiring.order)}
        # The nodes in each body, and in all the bodies of each loop or `parallel`.
        self.in_body: dict[Body, Nodes] = defaultdict(int)
        self.under: dict[str, Nodes] = defaultdict(int)
        # For each node in a concurrent pass, the innermost such loop around it.
        self.keeper: dict[str, str] = {}
        self._kept_by: dict[str, Nodes] = defaultdict(int)
        self._kept: Nodes = 0
        for id, place in paced(wiring.places.items()):
            for body in place:
                self.in_body[body] |= self.bit[id]
                self.under[body.owner] |= self.bit[id]
                if self.is_concurrent(body):
                    self.keeper[id] = body.owner
            if id in self.keeper:
                self._kept_by[self.keeper[id]] |= self.bit[id]
                self._kept |= self.bit[id]

    def is_concurrent(self, body: Body) -> bool:
        """Whether it is the body of a loop whose passes go on side by side."""
        owner = self._wiring.nodes[body.owner]
        return isinstance(owner, LoopNode) and owner.forks and not body.first

    def place_of(self, id: str, read: Read) -> Place:
        """A loop's `collect`, say, is read as if it stood at the end of the loop's body."""
        place = self._wiring.places[id]
        return (*place, Body(id)) if read.in_loop else place

    def visible(self, place: Place) -> Nodes:
        return ~(self.siblings(place) | self.sealed(place))

    def ids(self, nodes: Nodes) -> Iterator[str]:
        """Each after all that lead to it."""
        while nodes:
            lowest = nodes & -nodes
            yield self._wiring.order[lowest.bit_length() - 1]
            nodes ^= lowest

    def siblings(self, place: Place) -> Nodes:
        """The nodes in the other branches of the `parallel`s around a place."""
        nodes = 0
        for body in place:
            nodes |= self.under[body.owner] & ~self.in_body[body]
        return nodes

    def sealed(self, place: Place) -> Nodes:
        """The nodes in the passes of concurrent loops that are not around a place."""
        nodes = self._kept
        for body in place:
            nodes &= ~self._kept_by[body.owner]
        return nodes
