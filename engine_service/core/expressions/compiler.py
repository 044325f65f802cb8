"""Turns the text of one expression into a function of a `Scope`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached
from jinja2 import nodes
from msgspec import UNSET

from engine_service.core import limits
from engine_service.core.expressions import calls, constructs, mistakes, parts, syntax
from engine_service.core.expressions.parts import ANY_KIND, Evaluate, Kinds, Part
from engine_service.core.expressions.scope import Frame, Missing, TooMuchWork, invalid
from engine_service.core.faults import Fault, quote
from engine_service.core.pacing import pace
from engine_service.core.times import write_time
from engine_service.core.values import CONTAINERS, Json


class Reference(NamedTuple):
    """A name that an expression reads, with the keys after it as far as they are spelt out."""

    name: str
    key: str | None = None
    field: str | None = None
    # All of them, `key` and `field` included.
    path: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Expression:
    evaluate: Evaluate
    references: frozenset[Reference] = frozenset()
    # What is wrong in it, though it can be evaluated. Each is an error on save.
    mistakes: tuple[str, ...] = ()
    # The types that it can give.
    kinds: Kinds = ANY_KIND
    # Those of its references that it has no answer for if they are missing. In doubt, none.
    unguarded: frozenset[Reference] = frozenset()
    # Those that it expects may be missing: it gives a `default`, or asks `is defined`.
    guarded: frozenset[Reference] = frozenset()


NAMES: dict[str, Evaluate] = {
    **{name: attrgetter(name) for name in ("input", "vars", "steps", "run", "item", "index")},
    "now": lambda scope: write_time(scope.now),
}

# Apart from the others, so that an `each` anywhere may still call its item `event`.
_TRIGGER_NAMES: dict[str, Evaluate] = {"event": attrgetter("event")}

_KINDS_OF_NAMES = {"vars": dict, "steps": dict, "run": dict, "index": int, "now": str}
# The depth that a name such as `input` is read from: outside every `each` and `where`.
_OUTSIDE = -1
_LOOKUPS = (nodes.Name, nodes.Getattr, nodes.Getitem, nodes.Const)
_GUARDS = ("default", "d", "defined", "undefined")
_MOST_FRAMES = 8
# What each item is charged for each node of the expression that it goes through.
_NODE_WORK = 16
_MOST_MISTAKES = 5
_CACHE_BYTES = 4 * limits.MIB
# What a compiled expression holds, with room to spare: closures, and the keys of its paths.
_NODE_BYTES = 1_000
_CHARACTER_BYTES = 40


def compile_expression(source: str) -> Expression:
    if len(source) > limits.EXPRESSION_CHARACTERS:
        raise invalid(f"an expression may have {limits.EXPRESSION_CHARACTERS:,} characters")
    return _compile(source)[0]


@cached(LRUCache(_CACHE_BYTES, getsizeof=lambda compiled: compiled[1]), str, Lock())
def _compile(source: str) -> tuple[Expression, int]:
    """Also gives about how many bytes the expression holds on to."""
    compiler = Compiler(source)
    try:
        part = compiler.compile(syntax.parse(source, NAMES))
    except RecursionError:
        raise invalid(f"{quote(source)} is nested too deep") from None
    except UnicodeEncodeError:
        raise syntax.unreadable(source, "it holds half of a surrogate pair") from None
    found = tuple(dict.fromkeys([*syntax.misreadings(source), *compiler.mistakes]))[:_MOST_MISTAKES]
    if hint := "-" in source and syntax.hyphenated_key(source, compiler.all_names()):
        if not NAMES.keys() >= {each.name for each in compiler.references}:
            raise invalid(hint)
        found = (hint,) if found else ()
    references = frozenset(compiler.references)
    unguarded = references if compiler.is_plain else frozenset()
    guarded = frozenset(filter(compiler.is_guarded, references))
    expression = Expression(part.evaluate, references, found, part.kinds, unguarded, guarded)
    return expression, compiler.bytes_held() + sum(map(len, found))


class Compiler:
    """What is known while one expression is compiled. `constructs` has a rule for each node."""

    def __init__(self, source: str) -> None:
        self.references: set[Reference] = set()
        self.mistakes: list[str] = []
        # Whether it only looks values up, so that it is missing if any of them is.
        self.is_plain = True
        # How many guards are around the node in hand, and the paths that were read inside any.
        self._guards = 0
        self._guarded: set[tuple[str, ...]] = set()
        self._source = source
        self._depth = 0
        self._nodes = 0
        # The names of the item, for each `each` or `where` around the node in hand.
        self._frames: list[list[str]] = []
        self._item_names: set[str] = set()
        # The depths of the frames whose item the node in hand reads.
        self._reads: set[int] = set()
        self._trial = mistakes.trial_scope(4 * limits.KIB + 16 * len(source))
        self._work_before_trials = self._trial.work

    def compile(self, node: nodes.Node) -> Part:
        pace()
        self._depth += 1
        self._nodes += 1
        self.is_plain &= isinstance(node, _LOOKUPS)
        if self._depth > limits.EXPRESSION_DEPTH:
            raise RecursionError
        around, self._reads = self._reads, set()
        found_before = len(self.mistakes)
        is_guard = isinstance(node, nodes.Filter | nodes.Test) and node.name in _GUARDS
        self._guards += is_guard
        if isinstance(node, nodes.Filter):
            part = calls.compile_filter(self, node)
        elif isinstance(node, nodes.Call):
            raise calls.not_callable(node)
        else:
            part = constructs.compile_node(self, node)
        if not self._reads and part.value is UNSET and len(self.mistakes) == found_before:
            part = self._worked_out(part)
        part = self._out_of_loops(part)
        self._reads |= around
        self._guards -= is_guard
        self._depth -= 1
        return part

    def compile_all(self, children: Iterable[nodes.Node]) -> list[Part]:
        return [self.compile(child) for child in children]

    def compile_for_items(self, body: nodes.Node, names: list[str]) -> tuple[Evaluate, int, bool]:
        """Gives the body, its work for each item, and whether it reads the item at all."""
        depth, nodes_before = len(self._frames), self._nodes
        if depth == _MOST_FRAMES:
            raise invalid(f"`each`, `where` and `map` may be nested {_MOST_FRAMES} deep")
        self._frames.append(names)
        evaluate = self.compile(body).evaluate
        self._frames.pop()
        reads_item = depth in self._reads
        self._reads.discard(depth)
        return evaluate, _NODE_WORK * (self._nodes - nodes_before), reads_item

    def name(self, name: str, keys: list[Json]) -> Part:
        """`keys` are those that are spelt out after it."""
        if name == "null":
            return parts.literal(None)
        if (depth := self._frame_of(name)) is not None:
            self._reads.add(depth)
            return Part(lambda scope: scope.frames[depth].item)
        self._reads.add(_OUTSIDE)
        path = tuple(map(str, keys))
        key, field = (*path, None, None)[:2]
        self.references.add(Reference(name, key, field, path))
        if self._guards:
            self._guarded.add((name, *path))
        # An unknown name is the graph's to report, with its other references.
        read = NAMES.get(name) or _TRIGGER_NAMES.get(name, parts.constant(Missing(name)))
        if name in ("vars", "steps") and not keys:
            # These two change as the walk goes on, and a value must not.
            return parts.giving(dict, lambda scope: dict(read(scope)))
        return parts.giving(_KINDS_OF_NAMES[name], read) if name in _KINDS_OF_NAMES else Part(read)

    def is_guarded(self, reference: Reference) -> bool:
        whole = (reference.name, *reference.path)
        return any(whole[:length] in self._guarded for length in range(2, min(len(whole), 8) + 1))

    def new_name(self, node: nodes.Node) -> str:
        name = str(node.value) if isinstance(node, nodes.Const) else ""
        taken = [*NAMES, "it", "outer", "null", "none", "true", "false"]
        if not name.isidentifier() or name.lower() in taken:
            raise invalid("`as` takes a name of your own, in quotes: `as='order'`")
        self._item_names.add(name)
        return name

    def all_names(self) -> set[str]:
        return {*NAMES, "it", "outer", *self._item_names}

    def bytes_held(self) -> int:
        # A value worked out in a trial was charged by its size as JSON.
        values = 16 * (self._trial.work - self._work_before_trials)
        return _NODE_BYTES * (self._nodes + 1) + _CHARACTER_BYTES * len(self._source) + values

    @contextmanager
    def checking(self) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            self.mistakes.append(fault.message)

    def _frame_of(self, name: str) -> int | None:
        wanted = "it" if name == "outer" else name
        depths = [depth for depth, names in enumerate(self._frames) if wanted in names]
        if name == "outer":
            if len(depths) < 2:
                raise invalid("`outer` exists only in an `each` or a `where` inside another")
            return depths[-2]
        if name == "it" and not depths:
            raise invalid("`it` exists only inside `each(…)` and `where(…)`; a loop has `item`")
        return depths[-1] if depths else None

    def _worked_out(self, part: Part) -> Part:
        """What reads no name is evaluated here and now, so that its failure is found on save."""
        self._trial.frames = tuple(Frame() for _ in self._frames)
        try:
            value = part.evaluate(self._trial)
            unrounded = part.unrounded and parts.constant(part.unrounded(self._trial))
        except TooMuchWork:
            self._trial.work = limits.VISIT_WORK
            return part
        except Fault as fault:
            self.mistakes.append(fault.message)
            return part
        if type(value) is Missing:
            return part
        return parts.literal(value)._replace(unrounded=unrounded)

    def _out_of_loops(self, part: Part) -> Part:
        depth = max(self._reads, default=_OUTSIDE) + 1
        is_scalar = part.value is not UNSET and type(part.value) not in CONTAINERS
        if depth == len(self._frames) or is_scalar:
            return part
        return part._replace(
            evaluate=parts.once(part.evaluate, depth),
            unrounded=part.unrounded and parts.once(part.unrounded, depth),
        )
