"""Reads a node's fields. A mistake becomes a finding and reading goes on, so all are reported."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from datetime import timedelta
from functools import partial
from typing import NamedTuple, TypeVar

from google.protobuf.struct_pb2 import Struct, Value
from msgspec import UNSET

from engine_service.core import expressions, limits, urls
from engine_service.core.expressions import Expression, Reference, Scope
from engine_service.core.faults import Fault
from engine_service.core.findings import Findings
from engine_service.core.limits import Limits
from engine_service.core.nodes.duration import Duration
from engine_service.core.nodes.field import Field as Field
from engine_service.core.nodes.field import bare_scope as bare_scope
from engine_service.core.nodes.literals import (
    unread_in,
    unread_in_expression,
    unread_in_key,
    unread_in_keys,
)
from engine_service.core.nodes.names import TEXT_KINDS, only_text, read_names
from engine_service.core.paced import paced_sort
from engine_service.core.pacing import pace
from engine_service.core.schemas import Schema, ignored_in, read_schema
from engine_service.core.times import ZERO
from engine_service.core.values import (
    TYPE_NAMES,
    Json,
    as_text,
    from_struct,
    from_value,
    read_name,
)
from ripresa.text import clip, write_duration
from ripresa.v1.reason_pb2 import Reason

T = TypeVar("T")

_EXACT_NUMBER = 'write it as an expression, such as "{{ 9007199254740993 }}"'
_USUAL_DEADLINE = timedelta(days=7)
_LEAST_WORK = 1_000
_MOST_WORK = 128 * limits.KIB
_WORK_FOR_A_BYTE = 16
# Stands in for a field with a finding. A graph that has one never runs.
_UNUSABLE = Expression(lambda _: None, frozenset({Reference("input", None)}))


class Read(NamedTuple):
    field: str
    reference: Reference
    # A loop's field that is read between passes, and so sees the loop and its body.
    in_loop: bool
    # The node fails if what it reads is missing.
    is_unguarded: bool
    # The author has said what is to happen if it is missing.
    is_guarded: bool

    @property
    def in_undo(self) -> bool:
        """An undo is rendered just after its node has succeeded, and so sees that node."""
        return self.field.startswith("undo.")


class Fields:
    def __init__(
        self, node_id: str, kind: str, findings: Findings, size: int, bounds: Limits
    ) -> None:
        self.node_id = node_id
        self.kind = kind
        self.is_undo = False
        # The limits of the flow's runs, as far as the graph alone says.
        self.bounds = bounds
        self.reads: list[Read] = []
        # The members that it names outright, each with its field.
        self.members: dict[str, str] = {}
        self.names_all_members = True
        # For the checks that look beyond this node: the names that are fixed, and its schema.
        self.names: dict[str, str] = {}
        self.schema_read: dict[str, Json] = {}
        self._findings = findings
        # For working out constants. A few bytes can ask for a huge value, so the node gets an
        # allowance of work by its own size, and what does not fit in it is left to the visits.
        self._scope = bare_scope()
        self._scope.work = limits.VISIT_WORK - min(
            _LEAST_WORK + _WORK_FOR_A_BYTE * size, _MOST_WORK
        )

    def of_undo(self, kind: str) -> "Fields":
        """For the node's undo. What that reads and names counts as the node's."""
        fields = copy(self)
        fields.kind, fields.is_undo = kind, True
        return fields

    def error(self, name: str, reason: Reason.ValueType, message: str) -> None:
        self._findings.error(reason, self.node_id, self.path(name), message)

    def error_on_save(self, name: str, reason: Reason.ValueType, message: str) -> None:
        self._findings.error_on_save(reason, self.node_id, self.path(name), message)

    def warning(self, name: str, reason: Reason.ValueType, message: str) -> None:
        self._findings.warning(reason, self.node_id, self.path(name), message)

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

    def count(self, name: str, value: int, most: int, least: int = 1) -> int:
        if not least <= value <= most:
            message = f"{value} is not between {least} and {most:,}"
            self.error(name, Reason.REASON_VALUE_OUT_OF_RANGE, message)
        return value

    def choice(self, name: str, value: int, choices: Sequence[int]) -> None:
        if value not in choices:
            self.error(name, Reason.REASON_FIELD_INVALID, f"{value} is not one of its values")

    def wants(self, field: Field, kinds: Collection[type], what: str) -> None:
        """Reports a field that can give none of these kinds of value."""
        if field.kinds.isdisjoint(kinds) and field.kinds:
            given = " or ".join(sorted({TYPE_NAMES[kind] for kind in field.kinds}))
            message = f"it gives {given}, not {what}"
            self._refuse(field, Fault(Reason.REASON_FIELD_INVALID, message))

    def expression(self, name: str, source: str, *, in_loop: bool = False) -> Field:
        if not self.require(name, source):
            return Field(name, _UNUSABLE)
        self._doubt(name, unread_in_expression(source))
        build = partial(expressions.expression, source)
        return self._field(name, self._compile(name, build, in_loop, is_bare=True))

    def condition(self, name: str, source: str, *, in_loop: bool = False) -> Field:
        field = self.expression(name, source, in_loop=in_loop)
        self.wants(field, [bool], "true or false; compare it with something")
        if type(field.constant) is bool and source.strip(" {}").lower() not in ("true", "false"):
            message = f"it is always {as_text(field.constant)}; text in quotes is not a name"
            self.warning(name, Reason.REASON_NEVER_APPLIES, message)
        return field

    def text(
        self, name: str, source: str, *, in_loop: bool = False, is_data: bool = False
    ) -> Field:
        return self._template(name, lambda: source, in_loop, is_data=is_data)

    def url(self, name: str, source: str) -> Field:
        if not self.require(name, source):
            return Field(name, _UNUSABLE)
        self._doubt(name, unread_in(source))
        return self._field(name, self._compile(name, partial(urls.url_template, source)))

    def value(self, name: str, value: Value) -> Field:
        return self._template(name, lambda: from_value(value, "value", _EXACT_NUMBER), is_data=True)

    def object(self, name: str, struct: Struct) -> Field:
        return self._template(
            name, lambda: from_struct(struct, "value", _EXACT_NUMBER), is_data=True
        )

    def values(self, name: str, struct: Struct) -> dict[str, Field]:
        fields = {}
        for key in paced_sort(struct.fields):
            self._doubt(f"{name}.{key}", unread_in_key(key, can_be_computed=False))
            fields[key] = self.value(f"{name}.{key}", struct.fields[key])
        return fields

    def schema(self, name: str, struct: Struct) -> Schema | None:
        if struct.fields:
            with self.checking(name):
                schema = Schema(given := read_schema(struct))
                if not self._findings.is_stored:
                    schema.verify()
                    for message in ignored_in(given, self._findings):
                        self.warning(name, Reason.REASON_NEVER_APPLIES, message)
                self.schema_read = given
                return schema
        return None

    def duration(
        self,
        name: str,
        source: str,
        *,
        least: timedelta = ZERO,
        most: timedelta | None = None,
        in_loop: bool = False,
    ) -> Duration:
        """Without `most`, it may be as long as the flow's `limits.wait`."""
        field = self.text(name, source, in_loop=in_loop)
        duration = Duration(field, least, most or self.bounds)
        if field.constant is UNSET:
            self.wants(field, (str, int, float), "a duration")
            return duration
        try:
            duration.fixed = duration.read(field.constant, is_stored=self._findings.is_stored)
        except Fault as fault:
            self._refuse(field, fault)
        return duration

    def deadline(self, source: str, *, least: timedelta = ZERO) -> Duration:
        usual = write_duration(min(_USUAL_DEADLINE, self.bounds.wait))
        return self.duration("deadline", source or usual, least=least)

    def name(
        self, name: str, source: str, read: Callable[[Json], str] = read_name
    ) -> Callable[[Scope], str]:
        return self.as_name(self.required_text(name, source), read)

    def required_text(self, name: str, source: str) -> Field:
        return self.text(name, source) if self.require(name, source) else Field(name, _UNUSABLE)

    def as_name(
        self, field: Field, read: Callable[[Json], str] = read_name
    ) -> Callable[[Scope], str]:
        if field.constant is UNSET:
            self.wants(field, TEXT_KINDS, "text")
        elif type(field.constant) is str:
            self.names[field.name] = field.constant
        return self.parsed(field, lambda value: read(only_text(value)))

    def member_names(
        self, name: str, sources: Sequence[str]
    ) -> Callable[[Scope], list[str] | None]:
        """Gives `None` if the list is left out, which means everyone. An empty one means nobody."""
        parts = []
        for index, source in enumerate(sources):
            field = self.text(f"{name}[{index}]", source, is_data=True)
            if field.constant is UNSET:
                self.wants(field, (*TEXT_KINDS, list), "a name or a list of names")
            parts.append(self.parsed(field, read_names))
            if type(fixed := field.fixed()) is str and fixed:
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
                self._refuse(field, fault)

        def read(scope: Scope) -> T:
            value = field.value(scope)
            try:
                return parse(value)
            except Fault as fault:
                raise fault.within(field.name) from None

        return read

    def _template(
        self, name: str, read: Callable[[], Json], in_loop: bool = False, *, is_data: bool
    ) -> Field:
        def compile_text(place: str, source: str) -> Expression:
            build = partial(expressions.text_template, source)
            if (compiled := self._compile(name + place, build, in_loop)) is not _UNUSABLE:
                self._doubt(name + place, unread_in(source, is_data=is_data))
            return compiled

        expression = _UNUSABLE
        with self.checking(name):
            self._doubt(name, unread_in_keys(value := read()))
            expression = expressions.template(value, compile_text)
        return self._field(name, expression)

    def _doubt(self, name: str, unread: Iterable[str]) -> None:
        for message in () if self._findings.is_stored else unread:
            self.warning(name, Reason.REASON_TEXT_NOT_COMPUTED, message)

    def _refuse(self, field: Field, fault: Fault) -> None:
        self._findings.error_on_save(fault.reason, self.node_id, field.name, fault.message)

    def _compile(
        self,
        name: str,
        build: Callable[[], Expression],
        in_loop: bool = False,
        *,
        is_bare: bool = False,
    ) -> Expression:
        """A bare expression may be a condition, in which a missing value is just false."""
        pace()
        expression = _UNUSABLE
        with self.checking(name):
            expression = build()
        for mistake in expression.mistakes:
            self.error_on_save(name, Reason.REASON_EXPRESSION_INVALID, mistake)
        for reference in paced_sort(expression.references, key=str):
            pace()
            is_unguarded = not is_bare and reference in expression.unguarded
            is_guarded = reference in expression.guarded
            self.reads.append(Read(self.path(name), reference, in_loop, is_unguarded, is_guarded))
        return expression

    def _field(self, name: str, expression: Expression) -> Field:
        """With its value, if that is the same at every visit."""
        field = Field(path := self.path(name), expression)
        if expression.references or expression.mistakes or self._scope.work > limits.VISIT_WORK:
            return field
        try:
            return Field(path, expression, field.value(self._scope))
        except Fault as fault:
            if self._scope.work <= limits.VISIT_WORK:
                self.error_on_save(name, fault.reason, fault.message.removeprefix(f"{path}: "))
            return field

    def path(self, name: str) -> str:
        within = f"undo.{self.kind}" if self.is_undo else self.kind
        return f"{within}.{clip(name, 200)}" if name else within
