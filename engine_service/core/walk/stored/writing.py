"""Writes a continuation as its message, in the lowest format that can hold it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from engine_service.core import needs
from engine_service.core.expressions.scope import Missing
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.outcomes import Outcome
from engine_service.core.times import put_time
from engine_service.core.values import Json, encode
from engine_service.core.walk.bindings import Bindings, Lines
from engine_service.core.walk.continuation import (
    Continuation,
    Loop,
    Strand,
    Undoing,
    Visit,
)
from engine_service.core.walk.prefixes import SMALL_TEXT, Part, Prefix, Prefixes, Text
from ripresa.text import clip
from ripresa.v1 import continuation_pb2 as pb
from ripresa.v1.run_pb2 import Failure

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


def with_only_undos(lines: bytes) -> bytes:
    """What a child that has succeeded leaves for its parent."""
    kept = pb.StoredList(items_json=lines.decode().split("\n")[:-1])
    return pb.Continuation(format=3, undos=kept).SerializeToString()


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


def _in_a_few_words(item: Json) -> str:
    if type(item) is dict:
        item = next((item[key] for key in _NAMING_KEYS if key in item), None)
    is_short_number = type(item) is float or (type(item) is int and item.bit_length() < 64)
    return clip(str(item), 60) if type(item) is str or is_short_number else ""
