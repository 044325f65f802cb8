"""A walk's open waits, and the order in which they end.

After an outage many waits may be over at once: a delay has run out, and a signal came before that.
A race must go as it would have gone without the outage. So waits end in the order of their times,
and then by wire, and no timer fires until all that may have come before it has been looked for.
"""

import heapq
import itertools
from datetime import datetime

from msgspec import Struct

from engine_service.core.needs import Answer
from engine_service.core.steps import Passes
from engine_service.core.walk.continuation import Wait
from engine_service.core.walk.forks import Branch
from engine_service.core.walk.strands import TIMED
from ripresa.v1.continuation_pb2 import WAIT_KIND_EFFECT


class Entry(Struct, eq=False):
    branch: Branch
    wait: Wait
    # When it ends, once that is known: a timer's time, or when its answer came.
    ends_at: datetime | None = None
    answer: Answer | None = None
    # For an approval, a signal or a child that is not there yet: when to look again at the latest.
    look_at: datetime | None = None

    @property
    def awaits_fact(self) -> bool:
        """Whether it is ended by something that has to be looked for in the database."""
        return self.ends_at is None and self.wait.kind != WAIT_KIND_EFFECT


class Agenda:
    def __init__(self, now: datetime) -> None:
        # By the position of the visit that waits.
        self.entries: dict[int, Entry] = {}
        # Those of them that have been told an answer.
        self.answered: dict[int, Entry] = {}
        self._looked_at = now
        self._next_look: datetime | None = None
        # A heap. An item whose wait has been removed, or given another time, is passed over.
        self._ends: list[tuple[datetime, Passes, int, Entry]] = []
        self._count = itertools.count()

    def add(self, branch: Branch, wait: Wait) -> Entry:
        entry = self.entries[wait.visit.position] = Entry(branch, wait)
        if wait.kind in TIMED:
            self.end_at(entry, wait.until)
        return entry

    def find(self, wait: Wait) -> Entry | None:
        return self.entries.get(wait.visit.position)

    def remove(self, wait: Wait) -> Entry | None:
        self.answered.pop(wait.visit.position, None)
        return self.entries.pop(wait.visit.position, None)

    def end_at(self, entry: Entry, time: datetime, answer: Answer | None = None) -> None:
        entry.ends_at, entry.answer = time, answer
        if answer is not None:
            self.answered[entry.wait.visit.position] = entry
        heapq.heappush(self._ends, (time, entry.wait.visit.passes, next(self._count), entry))

    def look_again_at(self, entry: Entry, time: datetime) -> None:
        entry.look_at, self._next_look = time, min(time, self._next_look or time)

    def look_again_for_all(self, now: datetime) -> None:
        """It holds until `to_look_for` is next asked, which may be some turns away."""
        self._next_look = now

    def first_due(self, now: datetime) -> Entry | None:
        """The wait that is to end next, if its time has come."""
        while self._ends and self._ends[0][0] <= now:
            time, _, _, entry = self._ends[0]
            if self.find(entry.wait) is entry and entry.ends_at == time:
                return entry
            heapq.heappop(self._ends)
        return None

    def to_look_for(self, first: Entry | None, now: datetime) -> list[Wait]:
        """Every wait for a fact, if one may have come or a timer is about to fire. Else none."""
        is_timer_due = first and first.answer is None and self._looked_at < (first.ends_at or now)
        if not (is_timer_due or (self._next_look and self._next_look <= now)):
            return []
        self._looked_at, self._next_look = now, None
        return [entry.wait for entry in self.entries.values() if entry.awaits_fact]

    @property
    def wake_time(self) -> datetime | None:
        times = (entry.ends_at or entry.look_at for entry in self.entries.values())
        return min(filter(None, times), default=None)
