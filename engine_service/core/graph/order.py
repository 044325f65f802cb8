"""The order in which a graph's nodes can be visited."""

from engine_service.core.graph.wiring import Wiring
from engine_service.core.pacing import pace


class Order:
    """Which nodes can run before which. In doubt it says yes, so it refuses no sound graph.

    A depth-first walk reaches nodes in the dictionary order of their paths from the trigger, a
    path being the numbers of its wires, with a loop's body ahead of its other ports.
    """

    def __init__(self, wiring: Wiring) -> None:
        self._earliest: dict[str, bytes] = {}
        self._latest: dict[str, bytes] = {}
        self._bit = {id: 1 << index for index, id in enumerate(wiring.order)}
        # As bits, the nodes that lie on every path to a node, itself included.
        self._always_passed: dict[str, int] = {}
        for id in wiring.order:
            earliest = latest = b""
            passed = -1 if wiring.incoming[id] else 0
            for wire in wiring.incoming[id]:
                pace()
                hop = bytes([not wiring.opens_body(wire)]) + wire.number.to_bytes(2)
                path = self._earliest[wire.source] + hop
                earliest = min(earliest or path, path)
                latest = max(latest, self._latest[wire.source] + hop)
                passed &= self._always_passed[wire.source]
            self._earliest[id], self._latest[id] = earliest, latest
            self._always_passed[id] = passed | self._bit[id]

    def can_precede(self, first: str, second: str) -> bool:
        only_through_second = self._always_passed[first] & self._bit[second]
        return not only_through_second and self._earliest[first] < self._latest[second]
