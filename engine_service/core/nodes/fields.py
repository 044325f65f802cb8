"""Reads a node's fields. A mistake becomes a finding and reading goes on, so all are reported."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeVar

from google.protobuf.struct_pb2 import Struct, Value
from msgspec import UNSET

from engine_service.core import expressions, limits, urls
from engine_service.core.expressions import Expression, Missing, Reference, Scope
from engine_service.core.faults import Fault, quote
from engine_service.core.findings import Findings
from engine_service.core.pacing import pace
from engine_service.core.schemas import Schema, read_schema
from engine_service.core.sorting import paced_sorted
from engine_service.core.times import ZERO, check_duration, read_duration
from engine_service.core.values import Json, as_text, describe, from_struct, from_value, read_name
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason

T = TypeVar("T")

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_EXACT_NUMBER = 'write it as an expression, such as "{{ 9007199254740993 }}"'
_LEAST_WORK = 1_000
_WORK_FOR_A_BYTE = 16
# Stands in for a field with a finding. A graph that has one never runs.
_UNUSABLE = Expression(lambda _: None, frozenset({Reference("input", None)}))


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
        return self._present(self._evaluate(scope))

    def optional(self, scope: Scope) -> Json:
        """Like `value`, but gives the `Missing` of an `if` with no `else` rather than failing."""
        value = self._evaluate(scope)
        return value if value is getattr(expressions, "LEFT_OUT", UNSET) else self._present(value)

    def text(self, scope: Scope) -> str:
        return "" if type(value := self.optional(scope)) is Missing else as_text(value)

    def holds(self, scope: Scope) -> bool:
        value = self._evaluate(scope)
        if type(value) is not bool and type(value) is not Missing:
            message = f"it gave {describe(value)}, not true or false"
            raise self.fault(Reason.REASON_EXPRESSION_FAILED, message)
        return value is True

    def fixed(self) -> Json:
        """Its value if that is the same at every visit, or else `None`."""
        return None if self.constant is UNSET else self.constant

    def fault(self, reason: Reason.ValueType, message: str) -> Fault:
        return Fault(reason, f"{self.name}: {message}")

    def _present(self, value: Json) -> Json:
        if type(value) is Missing:
            raise self.fault(Reason.REASON_VALUE_MISSING, f"{clip(value.path, 200)} is missing")
        return value

    def _evaluate(self, scope: Scope) -> Json:
        try:
            return self.expression.evaluate(scope)
        except Fault as fault:
            raise fault.within(self.name) from None


class Read(NamedTuple):
    field: str
    reference: Reference
    # A loop's field that is read between passes, and so sees the loop and its body.
    in_loop: bool


class Fields:
    def __init__(self, node_id: str, kind: str, findings: Findings, size: int) -> None:
        self.node_id = node_id
        self.kind = kind
        self.reads: list[Read] = []
        # The members that it names outright, each with its field.
        self.members: dict[str, str] = {}
        self.names_all_members = True
        self._findings = findings
        # For working out constants. A few bytes can ask for a huge value, so the node gets an
        # allowance of work by its own size, and what does not fit in it is left to the visits.
        self._scope = bare_scope()
        self._scope.work = limits.VISIT_WORK - _LEAST_WORK - _WORK_FOR_A_BYTE * size

    def error(self, name: str, reason: Reason.ValueType, message: str) -> None:
        self._findings.error(reason, self.node_id, self._path(name), message)

    def error_on_save(self, name: str, reason: Reason.ValueType, message: str) -> None:
        self._findings.error_on_save(reason, self.node_id, self._path(name), message)

    def warning(self, name: str, reason: Reason.ValueType, message: str) -> None:
        self._findings.warning(reason, self.node_id, self._path(name), message)

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            self.error(name, fault.reason, fault.message)

    def require(self, name: str, value: str) -> bool:
        if not value.strip():
            self.error(name, Reason.REASON_FIELD_MISSING, f"`{name}` is required")
        return bool(value.strip())

    def count(self, name: str, value: int, most: int) -> int:
        if not 1 <= value <= most:
            message = f"{value} is not between 1 and {most:,}"
            self.error(name, Reason.REASON_VALUE_OUT_OF_RANGE, message)
        return value

    def choice(self, name: str, value: int, choices: Sequence[int]) -> None:
        if value not in choices:
            self.error(name, Reason.REASON_FIELD_INVALID, f"{value} is not one of its values")

    def expression(self, name: str, source: str, *, in_loop: bool = False) -> Field:
        if not self.require(name, source):
            return Field(name, _UNUSABLE)
        return self._compile(name, lambda: expressions.expression(source), in_loop)

    def text(self, name: str, source: str, *, in_loop: bool = False) -> Field:
        return self._compile(name, lambda: expressions.template(source), in_loop)

    def url(self, name: str, source: str) -> Field:
        if not self.require(name, source):
            return Field(name, _UNUSABLE)
        return self._compile(name, lambda: urls.url_template(source))

    def value(self, name: str, value: Value) -> Field:
        return self._compile(
            name, lambda: expressions.template(from_value(value, "value", _EXACT_NUMBER))
        )

    def object(self, name: str, struct: Struct) -> Field:
        return self._compile(
            name, lambda: expressions.template(from_struct(struct, "value", _EXACT_NUMBER))
        )

    def values(self, name: str, struct: Struct) -> dict[str, Field]:
        given = struct.fields
        return {key: self.value(f"{name}.{key}", given[key]) for key in paced_sorted(given)}

    def schema(self, name: str, struct: Struct) -> Schema | None:
        if struct.fields:
            with self.checking(name):
                schema = Schema(read_schema(struct))
                if not self._findings.is_stored:
                    schema.verify()
                return schema
        return None

    def duration(
        self,
        name: str,
        source: str,
        *,
        least: timedelta = ZERO,
        most: timedelta = limits.WAIT,
        in_loop: bool = False,
    ) -> Callable[[Scope], timedelta]:
        field = self.text(name, source, in_loop=in_loop)
        return self.parsed(field, lambda value: check_duration(read_duration(value), least, most))

    def name(
        self, name: str, source: str, read: Callable[[Json], str] = read_name
    ) -> Callable[[Scope], str]:
        field = self.text(name, source) if self.require(name, source) else Field(name, _UNUSABLE)
        return self.parsed(field, read)

    def member_names(
        self, name: str, sources: Sequence[str]
    ) -> Callable[[Scope], list[str] | None]:
        """Gives `None` if the list is left out, which means everyone. An empty one means nobody."""
        parts = []
        for index, source in enumerate(sources):
            field = self.text(f"{name}[{index}]", source)
            parts.append(self.parsed(field, _read_names))
            if type(fixed := field.fixed()) is str:
                self.members.setdefault(fixed, field.name)
            else:
                self.names_all_members = False
        if not parts:
            return lambda _: None
        return lambda scope: list(dict.fromkeys(each for part in parts for each in part(scope)))

    def parsed(self, field: Field, parse: Callable[[Json], T]) -> Callable[[Scope], T]:
        """Parses what a field gives: now if that is fixed, or else at every visit."""
        if field.constant is not UNSET:
            try:
                fixed = parse(field.constant)
                return lambda _: fixed
            except Fault as fault:
                self._findings.error_on_save(fault.reason, self.node_id, field.name, fault.message)

        def read(scope: Scope) -> T:
            value = field.value(scope)
            try:
                return parse(value)
            except Fault as fault:
                raise fault.within(field.name) from None

        return read

    def _compile(self, name: str, build: Callable[[], Expression], in_loop: bool = False) -> Field:
        pace()
        path, expression = self._path(name), _UNUSABLE
        with self.checking(name):
            expression = build()
        for mistake in expression.mistakes:
            self.error_on_save(name, Reason.REASON_EXPRESSION_INVALID, mistake)
        for reference in paced_sorted(expression.references, key=str):
            pace()
            self.reads.append(Read(path, reference, in_loop))
        field = Field(path, expression)
        if expression.references or expression.mistakes or self._scope.work > limits.VISIT_WORK:
            return field
        try:
            return Field(path, expression, field.value(self._scope))
        except Fault as fault:
            if self._scope.work <= limits.VISIT_WORK:
                self.error_on_save(name, fault.reason, fault.message.removeprefix(f"{path}: "))
            return field

    def _path(self, name: str) -> str:
        return f"{self.kind}.{clip(name, 200)}" if name else self.kind


def _read_names(value: Json) -> list[str]:
    return [read_name(each) for each in (value if type(value) is list else [value])]


def check_identifier(text: str) -> None:
    if not _IDENTIFIER.fullmatch(text):
        raise Fault(
            Reason.REASON_FIELD_INVALID if text else Reason.REASON_FIELD_MISSING,
            f"{quote(text)} is not a name: use up to 64 letters, digits and `_`, "
            "not starting with a digit",
        )
