"""A continuation as it is stored: the `ripresa.v1.Continuation` message, and its prefixes' rows."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from datetime import UTC
from typing import NamedTuple

import msgspec
from google.protobuf.message import DecodeError

from engine_service.core import needs
from engine_service.core.expressions.scope import NO_INDEX, NO_ITEM, Missing
from engine_service.core.faults import Fault
from engine_service.core.graph import Graph
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.outcomes import Outcome
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from engine_service.core.steps import Passes, read_passes
from engine_service.core.times import ZERO, put_time
from engine_service.core.values import Json, decode, encode
from engine_service.core.walk import undos
from engine_service.core.walk.bindings import Bindings, Lines
from engine_service.core.walk.continuation import (
    Continuation,
    FirstVisit,
    Loop,
    Loser,
    Straggler,
    Strand,
    Undoing,
    Visit,
    Wait,
)
from engine_service.core.walk.prefixes import SMALL_TEXT, Part, Prefix, Prefixes, Text
from ripresa.text import clip
from ripresa.v1 import continuation_pb2 as pb
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Failure

# The lowest that suffices is written, so that older engines can go on with most runs in a deploy.
FORMATS = (1, 2, 3)
# The keys under which an object usually has a few words for itself.
_NAMING_KEYS = ("name", "title", "id")


class Snapshot(NamedTuple):
    continuation: bytes
    # These two are changes since the last snapshot, so each must be committed with this or a later.
    new_parts: Sequence[Part] = ()
    dropped_prefixes: Collection[int] = ()


def snapshot(state: Continuation) -> Snapshot:
    data = _Writer(state, splits=True).write().SerializeToString(deterministic=True)
    return Snapshot(data, *state.prefixes.take_changes()) if state.prefixes else Snapshot(data)


def as_message(state: Continuation) -> pb.Continuation:
    """With every text whole."""
    return _Writer(state, splits=False).write()


def dump(state: Continuation) -> bytes:
    return as_message(state).SerializeToString(deterministic=True)


class OnAnotherVersion(Exception):
    def __init__(self, version: int) -> None:
        self.version = version


def load(data: bytes, graph: Graph, parts: Sequence[Part] = (), version: int = 0) -> Continuation:
    """Given the graph's `version`, raises `OnAnotherVersion` if the run has been moved from it."""
    message = parse(data)
    if version and message.moved.version not in (0, version):
        raise OnAnotherVersion(message.moved.version)
    prefixes = Prefixes(message.prefixes, parts) if message.prefixes else None
    reader = _Reader(graph, prefixes)
    try:
        return Continuation(
            reader.strand(message, None, ()),
            message.visits,
            message.slept.ToTimedelta() if message.HasField("slept") else ZERO,
            message.trace_parent,
            message.trace_state,
            prefixes,
            message.undos_kept,
            reader.undoing(message.undoing) if message.HasField("undoing") else None,
            copy(message.moved) if message.HasField("moved") else None,
        )
    except (KeyError, IndexError, ValueError, msgspec.DecodeError):
        raise _unreadable("it does not fit the run's graph") from None


def parse(data: bytes) -> pb.Continuation:
    try:
        message = pb.Continuation.FromString(data)
    except DecodeError:
        raise _unreadable("its bytes are damaged") from None
    if message.format not in FORMATS:
        raise _unreadable(
            f"it has format {message.format}, and this engine reads up to {FORMATS[-1]}"
        )
    return message


def parse_whole(data: bytes, parts: Sequence[Part]) -> pb.Continuation:
    """For an operator: whole texts and no undos. It needs no graph, which may be damaged."""
    message, prefixes = parse(data), Prefixes(0, parts)
    _hide_undos(message)

    def whole(holder: pb.Binding | pb.OpenLoop, field: str, rest: str) -> str:
        if not (prefix := getattr(holder, field)).number:
            return rest
        text = prefixes.join(prefix.number, prefix.parts, rest.encode()).text
        holder.ClearField(field)  # type: ignore[arg-type]
        return text.decode()

    try:
        for strand in strands_of(message) if message.prefixes else ():
            for each in (*strand.variables, *strand.outputs):
                each.value_json = whole(each, "prefix", each.value_json)
            for loop in strand.loops:
                loop.items_json = whole(loop, "items_prefix", loop.items_json)
                for lines, field in (
                    (loop.results_json, "results_prefix"),
                    (loop.failures_json, "failures_prefix"),
                ):
                    lines[:] = whole(loop, field, _as_text(lines)).split("\n")[:-1]
    except KeyError:
        raise _unreadable("a part of it is missing") from None
    return message


def strands_of(message: pb.Continuation) -> Iterator[pb.Continuation]:
    yield message
    for loop in message.loops:
        for branch in loop.branches:
            yield from strands_of(branch.strand)
    for loser in message.undoing.losers:
        yield from (each.strand for each in loser.stragglers)


def _hide_undos(message: pb.Continuation) -> None:
    """A request may hold secrets. `Run.undos_left` says how many there are."""
    for strand in strands_of(message):
        for holder in (strand, *strand.loops, *strand.undoing.losers):
            holder.ClearField("undos")
    if message.HasField("undoing"):
        message.undoing.ClearField("due")
    for straggler in (each for loser in message.undoing.losers for each in loser.stragglers):
        # They are only copies, for its request and its undo.
        straggler.strand.ClearField("variables")
        straggler.strand.ClearField("outputs")


def with_only_undos(lines: bytes) -> bytes:
    """What a child that has succeeded leaves for its parent."""
    kept = pb.StoredList(items_json=lines.decode().split("\n")[:-1])
    return pb.Continuation(format=3, undos=kept).SerializeToString()


def handed_over_undos(data: bytes) -> bytes:
    return _as_text(parse(data).undos.items_json).encode()


def _as_text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _unreadable(cause: str) -> Fault:
    return Fault(Reason.REASON_CONTINUATION_UNREADABLE, f"cannot read the continuation: {cause}")


class _Writer:
    def __init__(self, state: Continuation, *, splits: bool) -> None:
        self._state, self._splits, self._format = state, splits, 1

    def write(self) -> pb.Continuation:
        state = self._state
        message = pb.Continuation(
            visits=state.visits, trace_parent=state.trace_parent, trace_state=state.trace_state
        )
        if state.slept:
            message.slept.FromTimedelta(state.slept)
        self._strand(state.root, message)
        if state.undos_kept or state.undoing:
            message.undos_kept, self._format = state.undos_kept, 3
            if state.undoing:
                self._undoing(state.undoing, message.undoing)
        if state.moved:
            message.moved.CopyFrom(state.moved)
            self._format = 3
        if self._splits and state.prefixes:
            message.prefixes = state.prefixes.count
        message.format = self._format
        return message

    def _strand(self, strand: Strand, into: pb.Continuation) -> None:
        if strand.stack:
            into.stack.extend(strand.stack)
        into.visited.extend(sorted(strand.visited))
        if strand.arrivals:
            into.arrivals.update(strand.arrivals)
        for bindings, field in ((strand.variables, "variables"), (strand.outputs, "outputs")):
            for name, text in bindings.texts.items():
                self._binding(bindings, name, text, getattr(into, field).add(name=name))
        for loop in strand.loops:
            self._loop(loop, into.loops.add(floor=loop.floor, passes=loop.passes))
        if wait := strand.wait:
            stored = into.wait
            stored.kind, stored.parks, stored.last_error = wait.kind, wait.parks, wait.last_error
            put_time(stored.until_time, wait.until)
            self._visit(wait.visit, stored.visit)
            if wait.kind in (pb.WAIT_KIND_COMMAND, pb.WAIT_KIND_CONNECTION):
                self._format = max(self._format, 3)
        if strand.failed:
            self._visit(strand.failed, into.failed)
        if strand.undos.count:
            self._list(strand.undos, into.undos)

    def _branch(self, strand: Strand, into: pb.Branch) -> None:
        self._strand(strand, into.strand)
        if strand.failure:
            _put_failure(strand.failure, into)

    def _undoing(self, undoing: Undoing, into: pb.Undoing) -> None:
        into.done, into.is_forced, into.is_final = undoing.done, undoing.is_forced, undoing.is_final
        self._list(undoing.due, into.due)
        self._branch(undoing.runner, into.runner)
        for loser in undoing.losers:
            self._list(loser.undos, (stored := into.losers.add()).undos)
            for each in loser.stragglers:
                shown = [[] if type(x) is Missing else [x] for x in (each.item, each.index)]
                straggler = stored.stragglers.add(pass_json=encode(shown).decode())
                straggler.passes_json = encode(each.passes).decode()
                self._strand(each.strand, straggler.strand)
        match undoing.ending:
            case needs.Succeeded(output):
                into.output_json = output.decode()
            case needs.Failed(failure):
                _put_failure(failure, into.failure)
            case needs.Cancelled():
                into.cancelled = True

    def _list(self, lines: Lines, into: pb.StoredList) -> None:
        into.items_json.extend(self._lines(lines, into.prefix))

    def _binding(self, bindings: Bindings, name: str, text: bytes, into: pb.Binding) -> None:
        before = bindings.prefixes.pop(name, None) if self._splits else None
        prefix, into.value_json = self._split(text, before, into.prefix)
        if prefix:
            bindings.prefixes[name] = prefix

    def _loop(self, loop: Loop, into: pb.OpenLoop) -> None:
        self._visit(loop.visit, into.visit)
        prefix, into.items_json = self._split(loop.items_json, loop.items_prefix, into.items_prefix)
        if self._splits:
            loop.items_prefix = prefix
        if loop.results.count:
            into.results_json.extend(self._lines(loop.results, into.results_prefix))
        if loop.failures.count:
            into.failures_json.extend(self._lines(loop.failures, into.failures_prefix))
        if loop.node.forks or loop.failures.count:
            self._format = 3
        progress = loop.progress
        into.succeeded, into.failed, into.total = loop.succeeded, progress.failed, progress.total
        # In a flow with a sensitive node, a loop shows nothing: its items may have come from there.
        if loop.items and loop.passes and loop.node.shown_bytes:
            into.item = _in_a_few_words(loop.items[loop.passes - 1])
        if loop.deciding_branch is not None:
            into.deciding_branch = loop.deciding_branch
        for index, strand in loop.branches.items():
            self._branch(strand, into.branches.add(index=index))
        if loop.undos.count:
            self._list(loop.undos, into.undos)

    def _lines(self, lines: Lines, into: pb.StoredPrefix) -> list[str]:
        prefix, rest = self._split(lines.text, lines.prefix, into)
        if self._splits:
            lines.prefix = prefix
        return rest.split("\n")[:-1]

    def _split(
        self, text: Text, before: Prefix | None, into: pb.StoredPrefix
    ) -> tuple[Prefix | None, str]:
        """Its prefix, if it has or gets one, and the rest of it."""
        state = self._state
        if self._splits and len(text) > SMALL_TEXT:
            state.prefixes = state.prefixes or Prefixes()
            if prefix := state.prefixes.split(text, before, state.visits):
                into.number, into.parts, self._format = prefix.number, prefix.parts, 3
                return prefix, text[prefix.size :].decode()
        return None, text.decode()

    def _visit(self, visit: Visit, into: pb.OpenVisit) -> None:
        into.node_id, into.kind, into.position = visit.node.id, visit.node.kind, visit.position
        if visit.durable or visit.failures or visit.subject_id:
            into.durable, into.failures = visit.durable, visit.failures
            into.subject_id = visit.subject_id
        put_time(into.start_time, visit.start)
        if visit.node.is_undo:
            into.undo = True
        if isinstance(visit.node, EffectNode) or visit.outcome != Outcome.NOT_HAPPENED:
            into.outcome = pb.EffectOutcome.ValueType(visit.outcome)
            if visit.reached or visit.first_visit:
                self._format = max(self._format, 2)
                into.reached.extend(visit.reached)
            if first := visit.first_visit:
                into.first_visit.position = first.position
                put_time(into.first_visit.start_time, first.start)


def _put_failure(failure: Failure, into: pb.Branch) -> None:
    into.failure_reason, into.failure_node_id = failure.reason, failure.node_id
    into.failure_message = failure.message


def _failure(stored: pb.Branch) -> Failure | None:
    reason, message, node_id = stored.failure_reason, stored.failure_message, stored.failure_node_id
    return Failure(reason=reason, message=message, node_id=node_id) if reason else None


def _in_a_few_words(item: Json) -> str:
    if type(item) is dict:
        item = next((item[key] for key in _NAMING_KEYS if key in item), None)
    is_short_number = type(item) is float or (type(item) is int and item.bit_length() < 64)
    return clip(str(item), 60) if type(item) is str or is_short_number else ""


class _Reader:
    def __init__(self, graph: Graph, prefixes: Prefixes | None) -> None:
        self._nodes, self._prefixes = graph.nodes, prefixes
        # Stands for the undo that is next to run.
        self._undo_node: Node | None = None
        # By the number of their prefix, as stragglers share them.
        self._large_values: dict[int, Json] = {}

    def strand(self, stored: pb.Continuation, parent: Strand | None, passes: Passes) -> Strand:
        strand = Strand(
            [self._nodes[id].id for id in stored.stack],
            self._bindings(stored.variables, parent.variables if parent else None),
            self._bindings(stored.outputs, parent.outputs if parent else None),
            set(stored.visited),
            dict(stored.arrivals) if stored.arrivals else {},
        )
        for each in stored.loops:
            strand.loops.append(loop := self._loop(each, strand, passes))
            passes = (*passes, (loop.node.id, loop.passes - 1))
        if stored.HasField("wait"):
            strand.wait = self._wait(stored.wait, strand, passes)
        if stored.HasField("failed"):
            strand.failed = self._visit(stored.failed, strand, passes)
        if stored.HasField("undos"):
            strand.undos = self._list(stored.undos)
        return strand

    def undoing(self, stored: pb.Undoing) -> Undoing:
        undoing = Undoing(due=self._list(stored.due), is_forced=stored.is_forced)
        undoing.is_final = stored.is_final
        for _ in paced(range(stored.done)):
            undoing.step_on()
        passes: Passes = ()
        if undoing.done < undoing.due.count:
            undo = undos.read_undo(undoing.next_line)
            self._undo_node, passes = undos.node_of(undo), undo.passes
        undoing.runner = self.strand(stored.runner.strand, None, passes)
        undoing.runner.failure = _failure(stored.runner)
        for each in stored.losers:
            stragglers = [self._straggler(straggler) for straggler in each.stragglers]
            undoing.losers.append(Loser(self._list(each.undos), stragglers))
        if failure := _failure(stored.failure):
            undoing.ending = needs.Failed(failure)
        elif stored.HasField("output_json"):
            undoing.ending = needs.Succeeded(stored.output_json.encode())
        elif stored.cancelled:
            undoing.ending = needs.Cancelled()
        return undoing

    def _straggler(self, stored: pb.Straggler) -> Straggler:
        (item, index), passes = decode(stored.pass_json), read_passes(stored.passes_json)
        strand = self.strand(stored.strand, None, passes)
        return Straggler(strand, (*item, NO_ITEM)[0], (*index, NO_INDEX)[0], passes)

    def _list(self, stored: pb.StoredList) -> Lines:
        return self._lines(stored.items_json, stored.prefix)

    def _bindings(self, stored: Iterable[pb.Binding], parent: Bindings | None) -> Bindings:
        bindings = Bindings(parent)
        for each in stored:
            text = each.value_json.encode()
            if prefix := self._join(each.prefix, text):
                text, bindings.prefixes[each.name] = bytes(prefix.text), prefix
                if prefix.number not in self._large_values:
                    self._large_values[prefix.number] = decode(text)
            value = self._large_values[prefix.number] if prefix else decode(text)
            bindings.put(each.name, value, text)
            pace()
        return bindings

    def _loop(self, stored: pb.OpenLoop, strand: Strand, passes: Passes) -> Loop:
        visit, items = self._visit(stored.visit, strand, passes), stored.items_json.encode()
        if not isinstance(visit.node, LoopNode):
            raise ValueError("not a loop")
        if prefix := self._join(stored.items_prefix, items):
            items = bytes(prefix.text)
        loop = Loop(visit, visit.node, stored.floor, decode(items), items, prefix, stored.passes)
        loop.succeeded = stored.succeeded
        loop.results = self._lines(stored.results_json, stored.results_prefix)
        loop.failures = self._lines(stored.failures_json, stored.failures_prefix)
        loop.undos = self._list(stored.undos)
        if stored.HasField("deciding_branch"):
            loop.deciding_branch = stored.deciding_branch
        for each in stored.branches:
            inner = (*passes, (visit.node.id, each.index))
            branch = loop.branches[each.index] = self.strand(each.strand, strand, inner)
            branch.failure = _failure(each)
            pace()
        return loop

    def _lines(self, rest: Iterable[str], stored: pb.StoredPrefix) -> Lines:
        text = bytearray(_as_text(rest).encode())
        if prefix := self._join(stored, text):
            assert isinstance(prefix.text, bytearray)
            return Lines(prefix.text, prefix)
        return Lines(text)

    def _join(self, stored: pb.StoredPrefix, rest: Text) -> Prefix | None:
        if not self._prefixes or not stored.number:
            return None
        return self._prefixes.join(stored.number, stored.parts, rest)

    def _wait(self, stored: pb.OpenWait, strand: Strand, passes: Passes) -> Wait:
        visit, until = self._visit(stored.visit, strand, passes), stored.until_time.ToDatetime(UTC)
        if isinstance(visit.node, EffectNode) and visit.node.at_most_once:
            # Whichever engine wrote this, it would not be waiting had an attempt ended in doubt.
            visit.outcome = Outcome.NOT_HAPPENED
        return Wait(visit, stored.kind, until, stored.parks, stored.last_error)

    def _visit(self, stored: pb.OpenVisit, strand: Strand, passes: Passes) -> Visit:
        if strand.loops and strand.loops[-1].visit.position == stored.position:
            return strand.loops[-1].visit  # It is the loop itself that waits, or that failed.
        node = (stored.undo and self._undo_node) or self._nodes[stored.node_id]
        start = stored.start_time.ToDatetime(UTC)
        visit = Visit(
            node, stored.position, start, passes, stored.durable, stored.failures, stored.subject_id
        )
        if isinstance(node, EffectNode) or stored.outcome:
            # An engine that records no outcome may have sent the request.
            visit.outcome = Outcome(stored.outcome or Outcome.UNKNOWN)
            visit.reached = tuple(stored.reached)
            if stored.HasField("first_visit"):
                first = stored.first_visit
                visit.first_visit = FirstVisit(first.position, first.start_time.ToDatetime(UTC))
        return visit
