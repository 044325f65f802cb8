"""Turns the text of one expression into a function of a `Scope`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

import jinja2
from jinja2 import nodes
from jinja2.parser import Parser

from engine_service.core import limits
from engine_service.core.expressions import operators
from engine_service.core.expressions.filters import FILTERS
from engine_service.core.expressions.paths import follow
from engine_service.core.expressions.scope import Missing, Scope, check_room, failed, invalid
from engine_service.core.faults import Fault, quote
from engine_service.core.times import write_time
from engine_service.core.values import NUMBERS, Json, as_text, describe, encode
from ripresa.text import clip

Evaluate = Callable[[Scope], Json]


class Reference(NamedTuple):
    """A name that an expression reads, with the key after it if that is spelt out."""

    name: str
    key: str | None


@dataclass(frozen=True, slots=True)
class Expression:
    evaluate: Evaluate
    references: frozenset[Reference] = frozenset()
    # What is wrong in it, though it can be evaluated. Each is an error on save.
    mistakes: tuple[str, ...] = ()


NAMES: dict[str, Evaluate] = {
    **{name: attrgetter(name) for name in ("input", "vars", "steps", "run", "item", "index")},
    "now": lambda scope: write_time(scope.now),
}

_JINJA = jinja2.Environment()
_NO_ELSE = Missing("the `else` of an `if`")


@lru_cache(maxsize=1024)
def compile_expression(source: str) -> Expression:
    if len(source) > limits.EXPRESSION_CHARACTERS:
        raise invalid(f"an expression may have {limits.EXPRESSION_CHARACTERS:,} characters")
    compiler = _Compiler()
    try:
        parser = Parser(_JINJA, source, state="variable")
        tree = parser.parse_expression()
        if not parser.stream.eos:
            parser.fail(f"unexpected {parser.stream.current.value!r}")
        return Expression(compiler.compile(tree), frozenset(compiler.references))
    except RecursionError:
        raise invalid(f"{quote(source)} is nested too deep") from None
    except (jinja2.TemplateSyntaxError, SyntaxError, ValueError) as error:
        raise invalid(f"cannot read {quote(source)}: {clip(str(error), 200)}") from None


def constant(value: Json) -> Evaluate:
    return lambda _: value


def gather(parts: Sequence[Evaluate], build: Callable[[list[Json]], Json]) -> Evaluate:
    """A value built from others. It is missing if one of them is, and stops once too large."""

    def evaluate(scope: Scope) -> Json:
        values, size = [], 0
        for part in parts:
            value = part(scope)
            if type(value) is Missing:
                return value
            size += scope.weigh(value)
            if size > limits.STATE_BYTES:
                check_room(size)
            values.append(value)
        return build(values)

    return evaluate


def join_text(values: Iterable[Json]) -> str:
    return "".join(map(as_text, values))


def _apply(function: Callable[..., Json], operands: Sequence[Evaluate], cost: int = 1) -> Evaluate:
    """An operator or a filter. Its result is missing if an operand is."""

    def evaluate(scope: Scope) -> Json:
        values = []
        for operand in operands:
            value = operand(scope)
            if type(value) is Missing:
                return value
            if cost and type(value) not in NUMBERS:
                scope.weigh(value, cost)
            values.append(value)
        result = function(*values)
        if cost and type(result) in (str, list):
            check_room(scope.weigh(result))
        return result

    return evaluate


class _Compiler:
    """One branch for each kind of node that is allowed. Anything else is refused."""

    def __init__(self) -> None:
        self.references: set[Reference] = set()
        self._depth = 0

    def compile(self, node: nodes.Node) -> Evaluate:
        self._depth += 1
        if self._depth > limits.EXPRESSION_DEPTH:
            raise RecursionError
        evaluate = self._dispatch(node)
        self._depth -= 1
        return evaluate

    def _all(self, children: Iterable[nodes.Node]) -> list[Evaluate]:
        return [self.compile(child) for child in children]

    def _dispatch(self, node: nodes.Node) -> Evaluate:
        match node:
            case nodes.Const(value=value):
                return constant(_literal(value))
            case nodes.Name(name="null"):
                return constant(None)
            case nodes.Getitem(arg=nodes.Slice() as cut):
                ends = (end or nodes.Const(None) for end in (cut.start, cut.stop, cut.step))
                return _apply(_slice, self._all([node.node, *ends]))
            case nodes.Getitem(arg=key) if not isinstance(key, nodes.Const):
                return _apply(_look_up_computed, self._all([node.node, key]), cost=0)
            case nodes.Name() | nodes.Getattr() | nodes.Getitem():
                return self._path(node)
            case nodes.List(items=items) | nodes.Tuple(items=items):
                return gather(self._all(items), list)
            case nodes.Dict(items=pairs):
                halves = (half for pair in pairs for half in (pair.key, pair.value))
                return gather(self._all(halves), _object)
            case nodes.Concat():
                return gather(self._all(node.nodes), join_text)
            case nodes.And():
                left, right = self._all([node.left, node.right])
                return lambda scope: left(scope) and right(scope)
            case nodes.Or():
                left, right = self._all([node.left, node.right])
                return lambda scope: left(scope) or right(scope)
            case nodes.Not():
                operand = self.compile(node.node)
                return lambda scope: not operand(scope)
            case nodes.BinExpr():
                operands = self._all([node.left, node.right])
                return _apply(operators.ARITHMETIC[node.operator], operands)
            case nodes.UnaryExpr():
                operands = [constant(0), self.compile(node.node)]
                return _apply(operators.ARITHMETIC[node.operator], operands)
            case nodes.CondExpr():
                test, then = self._all([node.test, node.expr1])
                otherwise = self.compile(node.expr2) if node.expr2 else constant(_NO_ELSE)
                return lambda scope: then(scope) if test(scope) else otherwise(scope)
            case nodes.Compare():
                return self._comparison(node)
            case nodes.Test():
                return self._test(node)
            case nodes.Filter(node=nodes.Expr() as operand_node, dyn_args=None, dyn_kwargs=None):
                return self._filter(node, operand_node)
            case _:
                raise invalid("an expression cannot call anything; use a filter, as in `x | upper`")

    def _path(self, node: nodes.Node) -> Evaluate:
        """`a.b[0].c`: the commonest expression, so all its keys are read in one loop."""
        keys: list[Json] = []
        while True:
            match node:
                case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=key)):
                    keys.insert(0, _literal(key))
                    node = node.node
                case _:
                    break
        if isinstance(node, nodes.Name):
            name, start = node.name, self._name(node.name, keys)
        else:
            name, start = "(…)", self.compile(node)
        absent = Missing(".".join(map(str, [name, *keys])))

        def evaluate(scope: Scope) -> Json:
            return follow(start(scope), keys, absent)

        return evaluate if keys else start

    def _name(self, name: str, keys: list[Json]) -> Evaluate:
        self.references.add(Reference(name, str(keys[0]) if keys else None))
        # An unknown name is the graph's to report, with its other references.
        read = NAMES.get(name, constant(Missing(name)))
        if name in ("vars", "steps") and not keys:
            # These two change as the walk goes on, and a value must not.
            return lambda scope: dict(read(scope))
        return read

    def _comparison(self, node: nodes.Compare) -> Evaluate:
        first = self.compile(node.expr)
        rest = [(operators.COMPARISONS[each.op], self.compile(each.expr)) for each in node.ops]

        def evaluate(scope: Scope) -> bool:
            left = first(scope)
            for compare, operand in rest:
                if type(left) is Missing or type(right := operand(scope)) is Missing:
                    return False
                if type(right) not in NUMBERS:
                    scope.weigh(right)
                if not compare(left, right):
                    return False
                left = right
            return True

        return evaluate

    def _test(self, node: nodes.Test) -> Evaluate:
        test = operators.TESTS.get(node.name)
        if test is None or node.args or node.kwargs or node.dyn_args or node.dyn_kwargs:
            known = ", ".join(operators.TESTS)
            raise invalid(f"no test {quote(node.name)}; `is` takes one word of: {known}")
        operand = self.compile(node.node)
        if_missing = node.name == "undefined"
        return lambda scope: if_missing if type(value := operand(scope)) is Missing else test(value)

    def _filter(self, node: nodes.Filter, operand_node: nodes.Expr) -> Evaluate:
        operand, *arguments = self._all([operand_node, *node.args])
        if node.name == "default":
            if len(arguments) != 1 or node.kwargs:
                raise invalid("`default` takes one value; `x or y` also replaces an empty one")
            (other,) = arguments
            return lambda scope: other(scope) if type(value := operand(scope)) is Missing else value
        function = FILTERS.get(node.name)
        if function is None:
            known = ", ".join(sorted([*FILTERS, "default"]))
            raise invalid(f"no filter {quote(node.name)}; there are: {known}")
        named = {str(each.key): self.compile(each.value) for each in node.kwargs}
        try:
            given = function.signature.bind(operand, *arguments, **named).arguments
        except TypeError as error:
            raise invalid(f"`{node.name}`: {clip(str(error))}") from None
        parameters = function.signature.parameters.values()
        operands = [given.get(each.name) or constant(each.default) for each in parameters]
        return _apply(function, operands, function.cost)


def _literal(value: Json) -> Json:
    if type(value) in NUMBERS:
        try:
            operators.number(value)
        except Fault:
            raise invalid("a number in the expression is too large") from None
    encode(value)  # A lone surrogate, as in '\ud800', raises a ValueError.
    return value


def _look_up_computed(container: Json, key: Json) -> Json:
    shown = describe(key) if type(key) not in (str, int) else quote(str(key))
    return operators.look_up(container, key, Missing(f"the entry at {shown}"))


def _slice(value: Json, *ends: Json) -> Json:
    whole = all(end is None or type(end) is int for end in ends)
    if type(value) not in (list, str) or not whole or ends[2] == 0:
        raise failed("a slice takes a list or text, and whole numbers")
    return value[slice(*ends)]


def _object(halves: list[Json]) -> dict[str, Json]:
    return dict(zip(map(as_text, halves[::2]), halves[1::2], strict=True))
