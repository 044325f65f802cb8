"""Compiles filters: those in `FILTERS`, and those that take an expression rather than a value."""

from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING

from jinja2 import nodes
from jinja2.filters import FILTERS as JINJA_FILTERS
from msgspec import UNSET

from engine_service.core.expressions import parts
from engine_service.core.expressions.filters import FILTERS
from engine_service.core.expressions.filters.registry import Filter, collect, failure_in
from engine_service.core.expressions.mistakes import describe_kinds
from engine_service.core.expressions.numbers import NUMBER_TYPES
from engine_service.core.expressions.parts import Evaluate, Part
from engine_service.core.expressions.paths import follow
from engine_service.core.expressions.scope import (
    LEFT_OUT,
    Frame,
    Items,
    Missing,
    Scope,
    failed,
    invalid,
)
from engine_service.core.faults import Fault, quote
from engine_service.core.times import AmbiguousDuration, read_span
from engine_service.core.values import Json, describe
from ripresa.text import clip, did_you_mean

if TYPE_CHECKING:
    from engine_service.core.expressions.compiler import Compiler

# With their lines of the reference page.
SPECIAL_FILTERS = {
    "default": (
        'default_value="", boolean=false',
        "`default_value` if the value is missing. `null` is not missing. With `boolean`, also if "
        "it is `null`, `false`, zero or empty. Also called `d`.",
    ),
    "each": ("expression, as=null", "A list of what the expression gives for each item, `it`."),
    "where": ("expression, as=null", "The items, each as `it`, for which the expression is true."),
}
_NAMES = sorted([*FILTERS, *SPECIAL_FILTERS])
_INSTEAD = {
    name: instead
    for names, instead in {
        "format": "`x | fixed(2)` for a number, and `~` to join text",
        "dictsort": "`items | sort(attribute=0)`",
        "attr": "`x[name]`",
        "slice": "`batch(n)`, or `x[1:3]`",
        "safe": "nothing: no text is escaped unless you ask",
        "filter": "`where(it.n > 1)`",
        "strftime": "`date('%Y-%m-%d')`",
        "strptime to_datetime": "`parse_time('%d/%m/%Y')`",
        "combine update": "`merge(other)`",
        "len size": "`length`",
        "strip": "`trim`",
        "get": "`x.key | default(other)`",
        "sha256 sha512 sha1 md5": "`hash('sha256')`",
        "contains includes": "`part in whole`",
        "append push": "`list + [item]`",
    }.items()
    for name in names.split()
}
# The name of the item that `map('lower')` is at. No expression can spell it.
_MAPPED = "the item"


def compile_filter(compiler: "Compiler", node: nodes.Filter) -> Part:
    if node.node is None or node.dyn_args or node.dyn_kwargs:
        raise invalid(f"{quote(node.name)} takes its arguments one by one, with no `*`")
    operand = compiler.compile(node.node)
    match node:
        case nodes.Filter(name="default" | "d"):
            return _default(compiler, node, operand)
        case nodes.Filter(name="each" | "where"):
            return _each_or_where(compiler, node, operand)
        case nodes.Filter(name="map", args=[nodes.Const(value=str(name)), *rest]):
            if rest or name in _NAMES or any(each.key != "default" for each in node.kwargs):
                return _map_a_filter(compiler, node, operand, name)
            if name in JINJA_FILTERS:
                compiler.mistakes.append(
                    f"{_no_such_filter(name)}. For a key, write `map(attribute='{name}')`"
                )
    if node.name not in FILTERS:
        raise invalid(_no_such_filter(node.name))
    return _call(compiler, FILTERS[node.name], node, operand)


def not_callable(node: nodes.Call) -> Fault:
    name = str(getattr(node.node, "attr", None) or getattr(node.node, "name", ""))
    if name in _NAMES:
        instead = f"`x | {name}{'(…)' * (len(node.args) > isinstance(node.node, nodes.Name))}`"
    else:
        instead = "`now`" if name == "now" else _INSTEAD.get(name, "a filter, as in `x | upper`")
    return invalid(f"an expression cannot call anything; write {instead}")


def _no_such_filter(name: str) -> str:
    first, dot, rest = name.partition(".")
    if dot and first in _NAMES:
        hint = f"; write `(x | {first}).{clip(rest)}`"
    elif dot:
        hint = "; write `or` between two values"
    elif name in _INSTEAD:
        hint = f"; write {_INSTEAD[name]}"
    else:
        hint = did_you_mean(name, _NAMES) or f"; there are: {', '.join(_NAMES)}"
    return f"no filter {quote(name)}{hint}"


def _call(compiler: "Compiler", function: Filter, node: nodes.Filter, operand: Part) -> Part:
    arguments = compiler.compile_all(node.args)
    named = {str(each.key): compiler.compile(each.value) for each in node.kwargs}
    try:
        given: dict[str, Part] = function.signature.bind(operand, *arguments, **named).arguments
    except TypeError as error:
        takes = ", ".join(each.name for each in function.parameters[1:]) or "no arguments"
        raise invalid(f"`{node.name}`: {clip(str(error))}; it takes {takes}") from None
    with compiler.checking():
        _check_arguments(function, given)
    if node.name == "shift":
        given["by"] = _with_m_as_minutes(given["by"])
    evaluate, kinds = function.bind(given), function.gives - {Fraction}
    if "default" in given and list not in kinds:
        kinds |= given["default"].kinds
    if Fraction in function.gives:
        return parts.calculating(evaluate, kinds)
    return Part(evaluate, kinds)


def _check_arguments(function: Filter, given: dict[str, Part]) -> None:
    written = [(each, given[each.name]) for each in function.parameters if each.name in given]
    for parameter, part in written:
        if part.kinds.isdisjoint(parameter.accepted):
            raise failed(function.refusal(parameter, describe_kinds(part.kinds)))
    try:
        for parameter, part in written:
            if parameter.read and part.value is not UNSET and part.value is not None:
                parameter.read(part.value)
        if function.check:
            function.check({name: part.value for name, part in given.items()})
    except Fault as fault:
        raise failure_in(f"`{function.name}`", fault) from None


def _with_m_as_minutes(duration: Part) -> Part:
    """A literal `1M` is refused on save. In a flow that is already stored, it is a minute."""
    try:
        if type(duration.value) is str:
            read_span(duration.value)
    except AmbiguousDuration:
        return parts.literal(duration.value.lower())
    except Fault:
        pass
    return duration


def _default(compiler: "Compiler", node: nodes.Filter, operand: Part) -> Part:
    given = dict(zip(("default_value", "boolean"), node.args, strict=False))
    given |= {str(each.key): each.value for each in node.kwargs}
    is_repeated = len(given) < len(node.args) + len(node.kwargs)
    if is_repeated or not given.keys() <= {"default_value", "boolean"}:
        raise invalid("`default` takes a value, and then `true` to replace an empty one too")
    other = compiler.compile(given.get("default_value", nodes.Const("")))
    if_empty = compiler.compile(given.get("boolean", nodes.Const(False))).evaluate

    def build(first: Evaluate, second: Evaluate) -> Evaluate:
        def evaluate(scope: Scope) -> Json:
            value = first(scope)
            if type(value) is Missing or (not value and if_empty(scope)):
                return second(scope)
            return value

        return evaluate

    return parts.either(build, operand, other)


def _each_or_where(compiler: "Compiler", node: nodes.Filter, operand: Part) -> Part:
    if len(node.args) != 1 or [each.key for each in node.kwargs] not in ([], ["as"]):
        raise invalid(f"`{node.name}` takes one expression, as in `{node.name}(it.size > 1)`")
    (body,) = node.args
    names = ["it", *(compiler.new_name(each.value) for each in node.kwargs)]
    evaluate, work, reads_item = compiler.compile_for_items(body, names)
    is_text = isinstance(body, nodes.Const) and type(body.value) is str
    if not reads_item and (node.name == "where" or is_text):
        compiler.mistakes.append(
            f"`{node.name}` does not look at the item; write it like `{node.name}(it.name)`"
        )
    return _for_each_item(compiler, node.name, operand, evaluate, work)


def _map_a_filter(compiler: "Compiler", node: nodes.Filter, operand: Part, name: str) -> Part:
    """Jinja's `map('lower')`. With nothing after the name, an object gives its key of that name."""
    rest, item = node.args[1:], nodes.Name(_MAPPED, "load")
    may_be_key = not rest and not node.kwargs
    function = FILTERS.get(name)
    if may_be_key and not (function and _needs_no_arguments(function)):
        return _call(compiler, FILTERS["map"], node, operand)
    if [each.key for each in node.kwargs] == ["default"] and not rest:
        raise invalid(f"write `map(attribute='{name}', default=…)`, or `each(it | {name}(…))`")
    body = nodes.Filter(item, name, rest, node.kwargs, None, None)
    apply_filter, work, _ = compiler.compile_for_items(body, [_MAPPED])
    if not may_be_key or function is None:
        return _for_each_item(compiler, "map", operand, apply_filter, work)
    accepted = function.parameters[0].accepted
    if dict in accepted and (name == "tojson" or accepted.isdisjoint(NUMBER_TYPES)):
        compiler.mistakes.append(
            f"`map('{name}')` can be read in two ways; write `each(it | {name})` for the filter, "
            f"or `map(attribute='{name}')` for the key"
        )
    absent = Missing(f"an item's {name}")

    def evaluate(scope: Scope) -> Json:
        item = scope.frames[-1].item
        is_key = type(item) is dict or (item is None and type(None) not in accepted)
        return follow(item, [name], absent) if is_key else apply_filter(scope)

    return _for_each_item(compiler, "map", operand, evaluate, work)


def _needs_no_arguments(function: Filter) -> bool:
    return all(each.default is not function.signature.empty for each in function.parameters[1:])


def _for_each_item(
    compiler: "Compiler", name: str, operand: Part, body: Evaluate, work: int
) -> Part:
    def refusal(given: str) -> Fault:
        return failed(f"`{name}` cannot take {given}, only a list; `items` makes one of an object")

    def results(scope: Scope, items: list[Json]) -> Iterator[Json]:
        frame = scope.frames[-1]
        for index, frame.item in enumerate(Items(scope, items)):
            scope.charge(work)
            try:
                result = body(scope)
            except Fault as fault:
                raise failure_in(f"`{name}`, at index {index}", fault) from None
            if name == "where":
                result = frame.item if result else LEFT_OUT
            if result is not LEFT_OUT:
                yield result

    def evaluate(scope: Scope, values: list[Json]) -> Json:
        if type(values[0]) is not list:
            raise refusal(describe(values[0]))
        outer = scope.frames
        scope.frames = (*outer, Frame())
        try:
            return collect(scope, results(scope, values[0]))
        finally:
            scope.frames = outer

    if list not in operand.kinds:
        compiler.mistakes.append(refusal(describe_kinds(operand.kinds)).message)
    return parts.giving(list, parts.apply(evaluate, [operand.evaluate]))
