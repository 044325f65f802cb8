"""The ports that a run must have taken to reach each node, and those that it cannot have taken.

Sets of ports are held as the bits of an integer, so each wire costs a few operations.
"""

from engine_service.core.graph.wiring import Wiring
from engine_service.core.nodes.join import Join
from engine_service.core.nodes.node import LoopNode
from engine_service.core.pacing import pace


class Ports:
    """A visit takes one port, and so rules out the node's others. A loop's body is no choice."""

    def __init__(self, wiring: Wiring) -> None:
        self._choices = [
            (id, port)
            for id, node in wiring.nodes.items()
            for port in node.targets
            if not isinstance(node, LoopNode) or port != node.body_port
        ]
        self.bit = {choice: 1 << index for index, choice in enumerate(self._choices)}
        self.of_node: dict[str, int] = {}
        for (id, _), each in self.bit.items():
            pace()
            self.of_node[id] = self.of_node.get(id, 0) | each
        self.needed: dict[str, int] = {}
        self.excluded: dict[str, int] = {}
        # For each `join`: the ports that one wire needs and another excludes, and those that
        # only some of its wires need.
        self.clashing: dict[str, int] = {}
        self.needed_by_some: dict[str, int] = {}
        for id in wiring.order:
            self._add(id, wiring)

    def owner(self, ports: int) -> str:
        """The node that has one of these ports."""
        return self._choices[ports.bit_length() - 1][0]

    def _add(self, id: str, wiring: Wiring) -> None:
        # What at least one of its wires needs or excludes, and what all of them do.
        some_need = some_exclude = 0
        all_need = all_exclude = -1 if wiring.incoming[id] else 0
        for wire in wiring.incoming[id]:
            pace()
            taken = self.bit.get((wire.source, wire.port), 0)
            others = self.of_node[wire.source] & ~taken if taken else 0
            needed, excluded = self.needed[wire.source] | taken, self.excluded[wire.source] | others
            some_need, some_exclude = some_need | needed, some_exclude | excluded
            all_need, all_exclude = all_need & needed, all_exclude & excluded
        if isinstance(wiring.nodes[id], Join):
            self.clashing[id] = some_need & some_exclude
            self.needed_by_some[id] = some_need & ~all_need
            self.needed[id], self.excluded[id] = some_need & ~some_exclude, some_exclude
        else:
            self.needed[id], self.excluded[id] = all_need, all_exclude
