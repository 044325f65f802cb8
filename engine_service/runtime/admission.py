"""Bounds what an engine takes on, so that overload gets a quick refusal rather than a queue."""

from collections import Counter

from engine_service.core.faults import Fault
from engine_service.core.limits import KIB
from ripresa.v1.reason_pb2 import Reason

_BYTES_IN_A_PLACE = 64 * KIB


class Overloaded(Fault):
    def __init__(self, what: str) -> None:
        super().__init__(Reason.REASON_OVERLOADED, f"the engine has too many {what}; try again")


class Room:
    """So many places, of which an organisation may take as many as it leaves free.

    One alone stops at half. A second then gets half of the rest, so a newcomer always finds some.
    """

    def __init__(self, what: str, places: int) -> None:
        self._what = what
        self._free = places
        self._taken = Counter[int]()

    @property
    def taken(self) -> int:
        return self._taken.total()

    def crowding(self) -> list[int]:
        """The organisations that may take no more."""
        return [each for each, taken in self._taken.items() if taken >= self._free]

    def enter(self, organisation_id: int, size: int = 0) -> "Place":
        if self._taken[organisation_id] >= self._free:
            raise Overloaded(self._what)
        return self.seat(organisation_id, size)

    def seat(self, organisation_id: int, size: int = 0) -> "Place":
        """For one who has been let in already. A large payload takes several places."""
        return Place(self, organisation_id, 1 + size // _BYTES_IN_A_PLACE)

    def _change(self, organisation_id: int, places: int) -> None:
        self._free -= places
        self._taken[organisation_id] += places
        if not self._taken[organisation_id]:
            del self._taken[organisation_id]


class Place:
    """Taken when it is made, and given up at the end of its `with`."""

    def __init__(self, room: Room, organisation_id: int, places: int) -> None:
        self._room, self._organisation_id, self._places = room, organisation_id, places
        room._change(organisation_id, places)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._room._change(self._organisation_id, -self._places)


class Admission:
    def __init__(self, runs: int) -> None:
        self.runs = Room("runs in progress", runs)
        self.waiting = Room("callers waiting", 5 * runs)
        self.checks = Room("graphs to check", 64)
