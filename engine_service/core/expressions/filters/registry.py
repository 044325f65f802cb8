"""Makes a filter of a function. Its annotations are its rules, and its docstring is its reference.

- An operand of another type than its annotation is refused: on save, wherever that can be seen.
- `Annotated[T, read]` takes what `read` takes, and hands over what it returns. A literal is also
  read on save, so that a bad one is found there.
- A filter cannot forget to charge. Its value, its text arguments and its result are weighed here.
  `Items` is a list that charges as it is gone through. A result that may be far larger than the
  value is yielded item by item, and is stopped as soon as it is too large.
- A first parameter called `scope` is handed the `Scope`, for work of any other kind.
"""

import inspect
import types
import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, TypeVar

from engine_service.core import limits
from engine_service.core.expressions.mistakes import describe_kinds
from engine_service.core.expressions.numbers import plain
from engine_service.core.expressions.parts import Evaluate, Part
from engine_service.core.expressions.paths import UnreadableBody
from engine_service.core.expressions.patterns import read_pattern
from engine_service.core.expressions.scope import (
    Items,
    Missing,
    Scope,
    TooMuchWork,
    check_room,
    failed,
    size_of,
)
from engine_service.core.faults import Fault, quote
from engine_service.core.values import TYPE_NAMES, Json, as_text, describe, write_value
from ripresa.v1.reason_pb2 import Reason

# What a filter is charged for each byte of its value: if it looks at no more than one item, if it
# hands the whole to native code or goes through `Items`, and if Python goes through its text.
FREE, NATIVE, BY_HAND = 0, 1, 8

# Raises a `Fault` for arguments that cannot go together. It is handed those that are written, by
# name, and one that is not a literal is `msgspec.UNSET`.
Check = Callable[[dict[str, Json]], None]
F = TypeVar("F", bound=Callable[..., Json])

_WITH_A_SIZE = (str, list, dict)
_SHORT_TEXT = 40
_LATER = object()


class Absent(Exception):
    """Carries a `Missing` out of the middle of a filter, to be its result."""


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    default: Json
    accepted: frozenset[type]
    read: Callable[[Json], Json] | None
    is_metered: bool

    def operand(self, part: Part) -> Evaluate:
        return part.exact if Fraction in self.accepted else part.evaluate

    def ready(self, part: Part | None) -> Json:
        """What the function is to be handed, if that can be worked out once for all calls."""
        if part is None:
            return self.default
        is_short = type(part.value) is str and len(part.value) <= _SHORT_TEXT
        # A compiled pattern is too large to keep with every expression that has one.
        if is_short and self.read and self.read is not read_pattern and str in self.accepted:
            with suppress(Fault):
                return self.read(part.value)
        return _LATER


class Filter:
    def __init__(
        self,
        name: str,
        function: Callable[..., Json],
        cost: int,
        fee: int,
        check: Check | None,
        gives: type | None,
    ) -> None:
        signature = inspect.signature(function)
        visible = [each for each in signature.parameters.values() if each.name != "scope"]
        self.name: str = name
        self.function = function
        self.check = check
        self.signature = signature.replace(parameters=visible)
        self.parameters = [_parameter(each) for each in visible]
        self.gives = _types(gives or signature.return_annotation)
        self._takes_scope = "scope" in signature.parameters
        self._cost = cost
        self._fee = fee

    def bind(self, given: dict[str, Part]) -> Evaluate:
        """A call with these operands, by parameter. Its result is missing if one of them is."""
        function, cost, takes_scope = self.function, self._cost, self._takes_scope
        ready = [each.ready(given.get(each.name)) for each in self.parameters]
        pending = [(at, each) for at, each in enumerate(self.parameters) if ready[at] is _LATER]
        operands = [(at, each.operand(given[each.name])) for at, each in pending]

        def evaluate(scope: Scope) -> Json:
            arguments = ready.copy()
            for at, operand in operands:
                arguments[at] = operand(scope)
                if type(arguments[at]) is Missing:
                    return arguments[at]
            value, work = arguments[0], self._fee
            for at, parameter in pending:
                if (kind := type(arguments[at])) not in parameter.accepted:
                    raise failed(self.refusal(parameter, describe(plain(arguments[at]))))
                if at and kind is str:
                    work += len(arguments[at])
            if cost:
                scope.charge(work + cost * size_of(value))
            try:
                for at, parameter in pending:
                    if parameter.is_metered:
                        arguments[at] = Items(scope, arguments[at])
                    elif parameter.read and arguments[at] is not None:
                        arguments[at] = parameter.read(arguments[at])
                result = function(scope, *arguments) if takes_scope else function(*arguments)
                if type(result) is types.GeneratorType:
                    return collect(scope, result)
            except Absent as absent:
                return absent.args[0]
            except Fault as fault:
                raise failure_in(f"`{self.name}`", fault) from None
            except (ValueError, ArithmeticError):
                raise failed(f"`{self.name}` cannot take {quote(as_text(plain(value)))}") from None
            if cost and type(result) in _WITH_A_SIZE:
                check_room(scope.weigh(result))
            return result

        return evaluate

    def refusal(self, parameter: Parameter, given: str) -> str:
        place = "" if parameter is self.parameters[0] else f" as its `{parameter.name}`"
        wanted = describe_kinds(parameter.accepted - {type(None)})
        if parameter.accepted & {int, float} == {int}:
            wanted = wanted.replace("a number", "a whole number")
        return f"`{self.name}` cannot take {given}{place}, only {wanted}"


def collect(scope: Scope, values: Iterable[Json]) -> Json:
    """A list that is missing if one of its items is, and that stops once it is too large."""
    collected, size = [], 0
    for value in values:
        if type(value) is Missing:
            return value
        weight = scope.weigh(value)
        check_room(size := size + weight + 1)
        if weight > 2 * limits.STATE_DEPTH and type(value) is not str:
            # A chain of `each` could nest a value deeper than Python can follow.
            write_value("a computed value", value)
        collected.append(value)
    return collected


def failure_in(place: str, fault: Fault) -> Fault:
    """A limit or a reply's body is the same trouble wherever it is met. All else gets a place."""
    is_too_large = fault.reason == Reason.REASON_PAYLOAD_TOO_LARGE
    if is_too_large or isinstance(fault, TooMuchWork | UnreadableBody):
        return fault
    return failed(f"{place}: {fault.message}")


def one_of(choices: dict[str, Json]) -> Callable[[str], Json]:
    """Reads a word, for `Annotated`."""

    def read(word: str) -> Json:
        if word not in choices:
            raise failed(f"{quote(word)} is not one of {', '.join(choices)}")
        return choices[word]

    return read


def _parameter(declared: inspect.Parameter) -> Parameter:
    annotation, read = declared.annotation, None
    if typing.get_origin(annotation) is Annotated:
        read = annotation.__metadata__[0]
        annotation = next(iter(inspect.signature(read).parameters.values())).annotation
    accepted = _types(annotation) | ({type(None)} if declared.default is None else set())
    return Parameter(declared.name, declared.default, accepted, read, annotation is Items)


def _types(annotation: Json) -> frozenset[type]:
    if annotation is Json:
        return frozenset(TYPE_NAMES)
    union = isinstance(annotation, types.UnionType)
    choices = typing.get_args(annotation) if union else [annotation]
    kinds = {typing.get_origin(choice) or choice for choice in choices} - {Missing}
    if Fraction in kinds:
        kinds.add(float)
    return frozenset(list if kind in (Items, Iterator) else kind for kind in kinds)


FILTERS: dict[str, Filter] = {}


def register(
    *names: str,
    cost: int = NATIVE,
    fee: int = 0,
    check: Check | None = None,
    gives: type | None = None,
) -> Callable[[F], F]:
    """`fee` is charged for each call, where that takes long even on a small value.

    `gives` is the type of the result, where that is not the function's `default` argument.
    """

    def add(function: F) -> F:
        FILTERS.update({name: Filter(name, function, cost, fee, check, gives) for name in names})
        return function

    return add
