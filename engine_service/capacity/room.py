"""The rule by which organisations share anything that an engine has only so much of."""

from engine_service.core.faults import Fault
from ripresa.v1.reason_pb2 import Reason


class Overloaded(Fault):
    def __init__(self, what: str) -> None:
        super().__init__(Reason.REASON_OVERLOADED, f"the engine has too many {what}; try again")


class Room:
    """So many units, of which an organisation may take as many as it leaves free.

    One alone stops at half. A second then gets half of the rest, so a newcomer always finds some.
    """

    def __init__(self, what: str, units: int, least: int = 0) -> None:
        """`least` is for each organisation even when others have gone over their shares."""
        self.what, self._least = what, least
        self.free = units
        self.taken: dict[int, int] = {}

    def is_full(self, organisation_id: int, without: int = 0) -> bool:
        taken = self.taken.get(organisation_id, 0) - without
        return taken >= self.free + without and taken >= self._least

    def is_far_over(self, organisation_id: int, without: int = 0) -> bool:
        taken = self.taken.get(organisation_id, 0) - without
        return taken >= 2 * max(self.free + without, self._least)

    def full_organisations(self) -> list[int]:
        return [each for each in self.taken if self.is_full(each)]

    def enter(self, organisation_id: int) -> "Place":
        if self.is_full(organisation_id):
            raise Overloaded(self.what)
        return Place(self, organisation_id)

    def change(self, organisation_id: int, units: int) -> None:
        self.free -= units
        if taken := self.taken.pop(organisation_id, 0) + units:
            self.taken[organisation_id] = taken


class Place:
    """One unit. It is taken when it is made, and given up at the end of its `with`."""

    def __init__(self, room: Room, organisation_id: int) -> None:
        self._room, self._organisation_id = room, organisation_id
        room.change(organisation_id, 1)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._room.change(self._organisation_id, -1)
