"""One rule for each kind of node in Jinja's tree, but for filters. Anything else is refused."""

from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING

from jinja2 import nodes
from msgspec import UNSET

from engine_service.core.expressions import mistakes, numbers, operators, parts
from engine_service.core.expressions.filters.patterns import check_pattern
from engine_service.core.expressions.parts import Evaluate, Part
from engine_service.core.expressions.paths import BODY_KEYS, UnreadableBody, follow, header_name
from engine_service.core.expressions.scope import LEFT_OUT, Missing, Scope, failed, invalid
from engine_service.core.faults import Fault
from engine_service.core.paced import paced
from engine_service.core.values import CONTAINERS, NUMBERS, Json, as_key, describe, encode
from ripresa.text import clip

if TYPE_CHECKING:
    from engine_service.core.expressions.compiler import Compiler

_BAD_SLICE = "a slice takes a list or text, and whole numbers"


def compile_node(compiler: "Compiler", node: nodes.Node) -> Part:
    match node:
        case nodes.Const(value=value):
            return parts.literal(_checked(value))
        case nodes.Getitem(arg=nodes.Slice() as cut):
            ends = (end or nodes.Const(None) for end in (cut.start, cut.stop, cut.step))
            return _slice(compiler, compiler.compile_all([node.node, *ends]))
        case nodes.Name() | nodes.Getattr() | nodes.Getitem():
            return _path(compiler, node)
        case nodes.List(items=items) | nodes.Tuple(items=items):
            return parts.giving(list, parts.gather(_all(compiler, items), parts.build_list))
        case nodes.Dict(items=pairs):
            halves = [half for pair in pairs for half in (pair.key, pair.value)]
            return parts.giving(dict, parts.gather(_all(compiler, halves), _object))
        case nodes.Concat():
            return parts.giving(str, parts.gather(_all(compiler, node.nodes), parts.build_text, ""))
        case nodes.And():
            return parts.either(_and, *compiler.compile_all([node.left, node.right]))
        case nodes.Or():
            _check_alternatives(compiler, node)
            return parts.either(_or, *compiler.compile_all([node.left, node.right]))
        case nodes.Not():
            operand = compiler.compile(node.node).evaluate
            return parts.giving(bool, lambda scope: not operand(scope))
        case nodes.BinExpr():
            _check_last_operand(compiler, node)
            operands = compiler.compile_all([node.left, node.right])
            return _arithmetic(compiler, node.operator, *operands)
        case nodes.UnaryExpr():
            zero = parts.literal(0)
            return _arithmetic(compiler, node.operator, zero, compiler.compile(node.node))
        case nodes.CondExpr():
            return _conditional(compiler, node)
        case nodes.Compare():
            relations = [operators.COMPARISONS[each.op] for each in node.ops]
            return _comparison(compiler, relations, [node.expr, *(each.expr for each in node.ops)])
        case nodes.Test():
            return _test(compiler, node)
        case _:
            raise invalid("a look-up takes one key, one index or one slice")


def _all(compiler: "Compiler", children: Sequence[nodes.Node]) -> list[Evaluate]:
    return [part.evaluate for part in compiler.compile_all(children)]


def _checked(value: Json) -> Json:
    if type(value) in NUMBERS:
        try:
            numbers.checked(value)
        except Fault:
            raise invalid("a number in the expression is too large") from None
    encode(value)  # A lone surrogate, as in '\ud800', raises a UnicodeEncodeError.
    return value


def _object(halves: list[Json]) -> dict[str, Json]:
    return parts.build_object(zip(halves[::2], halves[1::2], strict=True))


def _and(left: Evaluate, right: Evaluate) -> Evaluate:
    return lambda scope: left(scope) and right(scope)


def _or(left: Evaluate, right: Evaluate) -> Evaluate:
    return lambda scope: left(scope) or right(scope)


def _check_alternatives(compiler: "Compiler", node: nodes.Or) -> None:
    match node.left, node.right:
        case nodes.Compare(ops=[nodes.Operand(op="eq", expr=nodes.Const())]), nodes.Const() as last:
            if last.value and last.value is not True:
                compiler.mistakes.append("`x == a or b` is never false; write `x in [a, b]`")


def _check_last_operand(compiler: "Compiler", node: nodes.BinExpr) -> None:
    """`net * 1.22 | round(2)` rounds only the 1.22, which nobody would write out to that end."""
    last = node.right
    while isinstance(last, nodes.Filter) and isinstance(last.node, nodes.Filter):
        last = last.node
    match last:
        case nodes.Filter(
            name="round" | "int" | "abs", node=nodes.Const(value=int() | float() as n)
        ):
            compiler.mistakes.append(
                f"`{last.name}` takes only the `{clip(str(n))}` before it; put the whole in "
                f"brackets, as in `(a {node.operator} b) | {last.name}`"
            )


def _conditional(compiler: "Compiler", node: nodes.CondExpr) -> Part:
    test = compiler.compile(node.test).evaluate

    def build(then: Evaluate, otherwise: Evaluate) -> Evaluate:
        return lambda scope: then(scope) if test(scope) else otherwise(scope)

    then = compiler.compile(node.expr1)
    left_out = Part(parts.constant(LEFT_OUT), then.kinds)
    return parts.either(build, then, compiler.compile(node.expr2) if node.expr2 else left_out)


def _arithmetic(compiler: "Compiler", symbol: str, left: Part, right: Part) -> Part:
    operator = operators.ARITHMETIC[symbol]
    with compiler.checking():
        mistakes.check_operator(operator, left, right)
    may_join = symbol == "+" and list in left.kinds and list in right.kinds
    kinds = frozenset({*NUMBERS, list} if may_join else NUMBERS)
    if type(right.value) is int and not right.unrounded:
        return parts.calculating(
            parts.apply_to_literal(operator, left.exact, right.value, UNSET), kinds
        )
    return parts.calculating(parts.apply_binary(operator, left.exact, right.exact), kinds)


def _comparison(
    compiler: "Compiler", relations: list[operators.Binary], children: list[nodes.Expr]
) -> Part:
    operands = compiler.compile_all(children)
    for relation, pair in zip(relations, pairwise(operands), strict=True):
        with compiler.checking():
            mistakes.check_operator(relation, *pair)
    first, *rest = (each.evaluate for each in operands)
    if step := _step_of_headers(children[-1]):
        among_headers = _among_headers(relations[-1], compiler.compile(step).evaluate)
        relations = [*relations[:-1], among_headers]
    if len(rest) == 1 and type(literal := operands[1].value) in (int, str):
        return parts.giving(bool, parts.apply_to_literal(relations[0], first, literal, False))
    return parts.giving(bool, parts.compare(first, list(zip(relations, rest, strict=True))))


def _step_of_headers(node: nodes.Node) -> nodes.Expr | None:
    """The `get` of `steps.get.headers`."""
    match _split_path(node):
        case nodes.Name(name="steps"), [step, nodes.Const(value="headers")]:
            return step
    return None


def _among_headers(relation: operators.Binary, step: Evaluate) -> operators.Binary:
    """For `'Link' in steps.get.headers`. Any other step's `headers` are ordinary data."""

    def apply(scope: Scope, name: Json, headers: Json) -> Json:
        reply = follow(scope.steps, [step(scope)], None)
        return relation(scope, header_name(reply, name), headers)

    return apply


def _test(compiler: "Compiler", node: nodes.Test) -> Part:
    name = node.name
    if name not in operators.TESTS and name not in operators.RELATIONS:
        raise invalid(operators.no_such_test(name))
    takes = int(name in operators.RELATIONS)
    if len(node.args) != takes or node.kwargs or node.dyn_args or node.dyn_kwargs:
        raise invalid(f"the test `{name}` takes {'one value' if takes else 'nothing'} after it")
    if takes:
        if name == "matching" and isinstance(pattern := node.args[0], nodes.Const):
            with compiler.checking():
                check_pattern({"pattern": pattern.value})
        return _comparison(compiler, [operators.RELATIONS[name]], [node.node, *node.args])
    part = compiler.compile(node.node)
    if name in ("none", "null") and type(None) not in part.kinds:
        compiler.mistakes.append(
            f"{mistakes.describe_kinds(part.kinds)} is never null; "
            "write `is defined` to ask whether it is missing"
        )
    test, operand, if_missing = operators.TESTS[name], part.evaluate, name == "undefined"
    asks_for_body = name in ("defined", "undefined") and _ends_at_a_body(node.node)

    def evaluate(scope: Scope) -> bool:
        try:
            value = operand(scope)
        except UnreadableBody:
            if asks_for_body:
                return if_missing
            raise
        return if_missing if type(value) is Missing else test(value)

    return parts.giving(bool, evaluate)


def _ends_at_a_body(node: nodes.Node) -> bool:
    """Asking whether a reply has a body does not read it. Asking about a part of the body does."""
    start, keys = _split_path(node)
    is_body = [getattr(key, "value", None) in BODY_KEYS for key in keys]
    return isinstance(start, nodes.Name) and is_body[-1:] == [True] and sum(is_body) == 1


def _split_path(node: nodes.Node) -> tuple[nodes.Node, list[nodes.Expr]]:
    """What a path starts from, and its keys."""
    written: list[nodes.Expr] = []
    while isinstance(node, nodes.Getattr | nodes.Getitem):
        key = nodes.Const(node.attr) if isinstance(node, nodes.Getattr) else node.arg
        if isinstance(key, nodes.Slice):
            break
        written.append(key)
        node = node.node
    return node, written[::-1]


def _path(compiler: "Compiler", node: nodes.Node) -> Part:
    """`a.b[0][c]`: the commonest expression, so all its keys are read in one loop."""
    node, written = _split_path(node)
    keys = [
        parts.literal(_checked(key.value))
        if isinstance(key, nodes.Const)
        else compiler.compile(key)
        for key in paced(written)
    ]
    known = [key.value for key in keys]
    if isinstance(node, nodes.Name):
        spelt_out = len(list(takewhile(lambda key: isinstance(key, nodes.Const), written)))
        name, start = node.name, compiler.name(node.name, known[:spelt_out])
    else:
        name, start = "(…)", compiler.compile(node)
    if not keys:
        return start
    with compiler.checking():
        mistakes.check_path(start, keys)
    read = start.evaluate
    if UNSET in known:
        return Part(_computed_path(name, read, [key.evaluate for key in keys]))
    absent = _absent(name, known)

    def evaluate(scope: Scope) -> Json:
        value = start_value = read(scope)
        # Most paths lead through objects that have the key. Any other is left to `follow`.
        for key in known:
            if type(value) is not dict or key not in value:
                return follow(start_value, known, absent)
            value = value[key]
        return value

    is_plain = all(type(key) is str for key in known)
    return Part(evaluate if is_plain else lambda scope: follow(read(scope), known, absent))


def _computed_path(name: str, read: Evaluate, keys: list[Evaluate]) -> Evaluate:
    """A key is worked out only once there is something to look it up in."""

    def evaluate(scope: Scope) -> Json:
        if type(start := read(scope)) is Missing:
            return start
        taken: list[Json] = []

        def work_out(key: Evaluate) -> Json:
            taken.append(value := key(scope))
            if type(value) is not Missing:
                scope.weigh(value)
            return value

        if (found := follow(start, map(work_out, keys), UNSET)) is not UNSET:
            return found
        return taken[-1] if type(taken[-1]) is Missing else _absent(name, taken)

    return evaluate


def _absent(name: str, keys: list[Json]) -> Missing:
    shown = (f"({describe(key)})" if type(key) in CONTAINERS else clip(as_key(key)) for key in keys)
    return Missing(".".join([name, *shown]))


def _slice(compiler: "Compiler", operands: list[Part]) -> Part:
    whole, *ends = operands
    are_whole = all(not end.kinds.isdisjoint({int, type(None)}) for end in ends)
    if whole.kinds.isdisjoint({list, str}) or not are_whole or ends[2].value == 0:
        compiler.mistakes.append(_BAD_SLICE)
    evaluate = parts.apply(_cut, [each.evaluate for each in operands])
    return Part(evaluate, whole.kinds & {list, str} or parts.ANY_KIND)


def _cut(scope: Scope, operands: list[Json]) -> Json:
    value, *ends = operands
    are_whole = all(end is None or type(end) is int for end in ends)
    if type(value) not in (list, str) or not are_whole or ends[2] == 0:
        raise failed(_BAD_SLICE)
    scope.weigh(piece := value[slice(*ends)])
    return piece
