"""A field that gives a length of time."""

from dataclasses import dataclass
from datetime import timedelta

from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.limits import Limits
from engine_service.core.nodes.field import Field
from engine_service.core.times import check_duration, read_duration
from engine_service.core.values import Json


@dataclass(slots=True)
class Duration:
    field: Field
    least: timedelta
    # A fixed bound, or the limits whose `wait` is the bound.
    most: timedelta | Limits
    # Its length, where that is the same at every visit.
    fixed: timedelta | None = None

    def __call__(self, scope: Scope, *, is_stored: bool = False) -> timedelta:
        if self.fixed is not None:
            return self.fixed
        value = self.field.value(scope)
        try:
            return self.read(value, is_stored=is_stored)
        except Fault as fault:
            raise fault.within(self.field.name) from None

    def read(self, value: Json, *, is_stored: bool) -> timedelta:
        """In a stored graph, or a wait that has begun, `1M` was accepted as one minute."""
        length = read_duration(value, m_is_minutes=is_stored)
        if isinstance(self.most, Limits):
            return check_duration(self.most.check_wait(length), self.least, self.most.wait)
        return check_duration(length, self.least, self.most)
