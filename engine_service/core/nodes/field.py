"""One compiled field of a node."""

from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import UNSET

from engine_service.core.expressions import LEFT_OUT, Expression, Missing, Scope
from engine_service.core.faults import Fault
from engine_service.core.values import Json, as_text, describe
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason


def bare_scope(input: Json = None) -> Scope:
    """For what is read outside any run."""
    return Scope(input, {}, {}, {}, datetime.min.replace(tzinfo=UTC))


@dataclass(frozen=True, slots=True)
class Field:
    """A compiled field. Its faults name it."""

    name: str
    expression: Expression
    # Its value, where that is the same at every visit and was cheap to work out.
    constant: Json = UNSET

    def value(self, scope: Scope) -> Json:
        if (value := self.optional(scope)) is LEFT_OUT:
            raise self._missing(value)
        return value

    def optional(self, scope: Scope) -> Json:
        """Like `value`, but gives the `Missing` of an `if` with no `else` rather than failing."""
        value = self._evaluate(scope)
        if type(value) is Missing and value is not LEFT_OUT:
            raise self._missing(value)
        return value

    def text(self, scope: Scope) -> str:
        return "" if type(value := self.optional(scope)) is Missing else as_text(value)

    def holds(self, scope: Scope) -> bool:
        value = self._evaluate(scope)
        if type(value) is not bool and type(value) is not Missing:
            message = f"it gave {describe(value)}, not true or false"
            raise self.fault(Reason.REASON_EXPRESSION_FAILED, message)
        return value is True

    @property
    def kinds(self) -> frozenset[type]:
        return self.expression.kinds if self.constant is UNSET else frozenset([type(self.constant)])

    def fixed(self) -> Json:
        """Its value if that is the same at every visit, or else `None`."""
        return None if self.constant is UNSET else self.constant

    def fault(self, reason: Reason.ValueType, message: str) -> Fault:
        return Fault(reason, f"{self.name}: {message}")

    def _evaluate(self, scope: Scope) -> Json:
        try:
            return self.expression.evaluate(scope)
        except Fault as fault:
            raise fault.within(self.name) from None

    def _missing(self, value: Missing) -> Fault:
        return self.fault(Reason.REASON_VALUE_MISSING, f"{clip(value.path, 200)} is missing")
