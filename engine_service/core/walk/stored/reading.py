"""Reads a stored continuation, for a walk to go on from."""

from collections.abc import Iterable, Sequence
from copy import copy

import msgspec
from google.protobuf.message import DecodeError

from engine_service.core import needs
from engine_service.core.expressions.scope import NO_INDEX, NO_ITEM
from engine_service.core.faults import Fault
from engine_service.core.graph import Graph
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.outcomes import Outcome
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from engine_service.core.steps import Passes, read_passes
from engine_service.core.times import ZERO, get_time
from engine_service.core.values import Json, decode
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
from engine_service.core.walk.prefixes import Part, Prefix, Prefixes, Text
from ripresa.v1 import continuation_pb2 as pb
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Failure

# The lowest that suffices is written, so that older engines can go on with most runs in a deploy.
# Format 4 is taken: see `envelope`.
FORMATS = (1, 2, 3)


class Unreadable(Fault):
    """Never a node's failure: the run stays as it is, for an engine that can read it."""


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
    except (KeyError, IndexError, ValueError, OverflowError, msgspec.DecodeError):
        raise unreadable("it does not fit the run's graph") from None


def parse_any(data: bytes) -> pb.Continuation:
    try:
        return pb.Continuation.FromString(data)
    except DecodeError:
        raise unreadable("its bytes are damaged") from None


def parse(data: bytes) -> pb.Continuation:
    message = parse_any(data)
    if message.format not in FORMATS:
        raise unreadable(
            f"it has format {message.format}, and this engine reads up to {FORMATS[-1]}"
        )
    return message


def handed_over_undos(data: bytes) -> bytes:
    return as_text(parse(data).undos.items_json).encode()


def as_text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def unreadable(cause: str) -> Unreadable:
    message = f"cannot read the continuation: {cause}"
    return Unreadable(Reason.REASON_CONTINUATION_UNREADABLE, message)


def _failure(stored: pb.Branch) -> Failure | None:
    reason, message, node_id = stored.failure_reason, stored.failure_message, stored.failure_node_id
    return Failure(reason=reason, message=message, node_id=node_id) if reason else None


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
        text = bytearray(as_text(rest).encode())
        if prefix := self._join(stored, text):
            assert isinstance(prefix.text, bytearray)
            return Lines(prefix.text, prefix)
        return Lines(text)

    def _join(self, stored: pb.StoredPrefix, rest: Text) -> Prefix | None:
        if not self._prefixes or not stored.number:
            return None
        return self._prefixes.join(stored.number, stored.parts, rest)

    def _wait(self, stored: pb.OpenWait, strand: Strand, passes: Passes) -> Wait:
        visit, until = self._visit(stored.visit, strand, passes), get_time(stored.until_time)
        if isinstance(visit.node, EffectNode) and visit.node.at_most_once:
            # Whichever engine wrote this, it would not be waiting had an attempt ended in doubt.
            visit.outcome = Outcome.NOT_HAPPENED
        return Wait(visit, stored.kind, until, stored.parks, stored.last_error)

    def _visit(self, stored: pb.OpenVisit, strand: Strand, passes: Passes) -> Visit:
        if strand.loops and strand.loops[-1].visit.position == stored.position:
            return strand.loops[-1].visit  # It is the loop itself that waits, or that failed.
        node = (stored.undo and self._undo_node) or self._nodes[stored.node_id]
        start = get_time(stored.start_time)
        visit = Visit(
            node, stored.position, start, passes, stored.durable, stored.failures, stored.subject_id
        )
        if isinstance(node, EffectNode) or stored.outcome:
            # An engine that records no outcome may have sent the request.
            visit.outcome = Outcome(stored.outcome or Outcome.UNKNOWN)
            visit.reached = tuple(stored.reached)
            if stored.HasField("first_visit"):
                first = stored.first_visit
                visit.first_visit = FirstVisit(first.position, get_time(first.start_time))
        return visit
