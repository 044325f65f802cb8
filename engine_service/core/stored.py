"""A continuation as it is stored: the `ripresa.v1.Continuation` message."""

from collections.abc import Iterable
from datetime import UTC

import msgspec
from google.protobuf.message import DecodeError

from engine_service.core.continuation import Bindings, Continuation, FirstVisit, Loop, Visit, Wait
from engine_service.core.faults import Fault
from engine_service.core.graph import Graph
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.node import LoopNode
from engine_service.core.outcomes import Outcome
from engine_service.core.times import ZERO, put_time
from engine_service.core.values import decode
from ripresa.v1 import continuation_pb2 as pb
from ripresa.v1.reason_pb2 import Reason

# The lowest that suffices is written, so that older engines can go on with most runs in a deploy.
FORMATS = (1, 2)


def dump(state: Continuation) -> bytes:
    return as_message(state).SerializeToString(deterministic=True)


def as_message(state: Continuation) -> pb.Continuation:
    visit = state.wait.visit if state.wait else state.failed
    message = pb.Continuation(
        format=2 if visit and (visit.first_visit or visit.reached) else 1,
        stack=state.stack,
        visited=sorted(state.visited),
        arrivals=state.arrivals or None,
        visits=state.visits,
        trace_parent=state.trace_parent,
        trace_state=state.trace_state,
    )
    for name, text in state.variables.texts.items():
        message.variables.add(name=name, value_json=text.decode())
    for name, text in state.outputs.texts.items():
        message.outputs.add(name=name, value_json=text.decode())
    if state.slept:
        message.slept.FromTimedelta(state.slept)
    for loop in state.loops:
        stored = message.loops.add(
            floor=loop.floor,
            passes=loop.passes,
            items_json=loop.items_json.decode(),
            results_json=[result.decode() for result in loop.results],
        )
        _dump_visit(loop.visit, stored.visit)
    if wait := state.wait:
        into = message.wait
        into.kind, into.parks, into.last_error = wait.kind, wait.parks, wait.last_error
        put_time(into.until_time, wait.until)
        _dump_visit(wait.visit, into.visit)
    if state.failed:
        _dump_visit(state.failed, message.failed)
    return message


def load(data: bytes, graph: Graph) -> Continuation:
    message = parse(data)
    try:
        loops = [_load_loop(loop, graph) for loop in message.loops]
        return Continuation(
            stack=[graph.nodes[id].id for id in message.stack],
            visited=set(message.visited),
            arrivals=dict(message.arrivals) if message.arrivals else {},
            variables=_load_bindings(message.variables),
            outputs=_load_bindings(message.outputs),
            visits=message.visits,
            trace_parent=message.trace_parent,
            trace_state=message.trace_state,
            loops=loops,
            wait=_load_wait(message.wait, graph, loops) if message.HasField("wait") else None,
            slept=message.slept.ToTimedelta() if message.HasField("slept") else ZERO,
            failed=_load_visit(message.failed, graph, loops)
            if message.HasField("failed")
            else None,
        )
    except (KeyError, ValueError, msgspec.DecodeError):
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


def _unreadable(cause: str) -> Fault:
    return Fault(Reason.REASON_CONTINUATION_UNREADABLE, f"cannot read the continuation: {cause}")


def _load_bindings(stored: Iterable[pb.Binding]) -> Bindings:
    bindings = Bindings()
    for each in stored:
        text = each.value_json.encode()
        bindings.put(each.name, decode(text), text)
    return bindings


def _dump_visit(visit: Visit, into: pb.OpenVisit) -> None:
    into.node_id, into.kind, into.position = visit.node.id, visit.node.kind, visit.position
    into.durable, into.failures, into.subject_id = visit.durable, visit.failures, visit.subject_id
    put_time(into.start_time, visit.start)
    if isinstance(visit.node, EffectNode):
        into.outcome = pb.EffectOutcome.ValueType(visit.outcome)
        if visit.reached:
            into.reached.extend(visit.reached)
        if first := visit.first_visit:
            into.first_visit.position = first.position
            put_time(into.first_visit.start_time, first.start)


def _load_visit(stored: pb.OpenVisit, graph: Graph, loops: list[Loop]) -> Visit:
    if loops and loops[-1].visit.position == stored.position:
        return loops[-1].visit  # It is the loop itself that waits, or that failed.
    node, start = graph.nodes[stored.node_id], stored.start_time.ToDatetime(UTC)
    visit = Visit(node, stored.position, start, stored.durable, stored.failures, stored.subject_id)
    if isinstance(node, EffectNode):
        # An engine that records no outcome may have sent the request.
        visit.outcome = Outcome(stored.outcome or Outcome.UNKNOWN)
        visit.reached = tuple(stored.reached)
        if stored.HasField("first_visit"):
            first = stored.first_visit
            visit.first_visit = FirstVisit(first.position, first.start_time.ToDatetime(UTC))
    return visit


def _load_loop(stored: pb.OpenLoop, graph: Graph) -> Loop:
    visit, items_json = _load_visit(stored.visit, graph, []), stored.items_json.encode()
    if not isinstance(visit.node, LoopNode):
        raise ValueError("not a loop")
    results = [result.encode() for result in stored.results_json]
    return Loop(
        visit, visit.node, stored.floor, decode(items_json), items_json, stored.passes, results
    )


def _load_wait(stored: pb.OpenWait, graph: Graph, loops: list[Loop]) -> Wait:
    visit, until = _load_visit(stored.visit, graph, loops), stored.until_time.ToDatetime(UTC)
    if isinstance(visit.node, EffectNode) and visit.node.at_most_once:
        # Whichever engine wrote this, it would not be waiting had an attempt ended in doubt.
        visit.outcome = Outcome.NOT_HAPPENED
    return Wait(visit, stored.kind, until, stored.parks, stored.last_error)
