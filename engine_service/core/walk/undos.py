"""An undo as a run keeps it: rendered when its node succeeds, and from then on self-contained.

It needs neither the graph nor the variables, so it outlasts a loop's pass, a move to another
version, and being handed from a child to its parent.
"""

from collections.abc import Container
from typing import Any

import msgspec
from yarl import URL

from engine_service.core.expressions.scope import Scope
from engine_service.core.faults import Fault, quote
from engine_service.core.instructions import Send
from engine_service.core.needs import Call, Request
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.node import Node
from engine_service.core.outcomes import Outcome
from engine_service.core.paced import paced, paced_sort
from engine_service.core.steps import Passes
from engine_service.core.walk.bindings import Lines
from engine_service.core.walk.continuation import Continuation, Loser, Strand, Visit
from ripresa.v1.continuation_pb2 import WAIT_KIND_COMMAND, WAIT_KIND_EFFECT, WAIT_KIND_SUBFLOW
from ripresa.v1.reason_pb2 import Reason


class Undo(msgspec.Struct, omit_defaults=True):
    """Stored as JSON, like the structs in it: fields keep their names; new ones need defaults."""

    node_id: str
    kind: str
    passes: Passes = ()
    # Higher is newer.
    order: int = 0
    # Exactly one of these three. The last says why it could not be rendered.
    send: Send | None = None
    call: Call | None = None
    obstacle: str = ""
    # If the obstacle is a child whose own undos have not run: that run.
    child_id: str = ""
    sensitive: bool = False
    # If a child has handed it over: that flow and its node, as a flow test names them.
    handed_over_by: str = ""


def _read_url(_: type, text: Any) -> URL:
    return URL(text, encoded=True)


write_undo = msgspec.json.Encoder(enc_hook=str).encode
read_undo = msgspec.json.Decoder(Undo, dec_hook=_read_url).decode


def render(visit: Visit, scope: Scope) -> Undo:
    """Raises `Fault` if an expression fails."""
    node = visit.node.undo
    assert node
    try:
        instruction = node.visit(scope)
    except Fault as fault:
        raise node.discreet(fault).within("its undo") from None
    undo = Undo(node.id, node.kind, visit.passes, sensitive=node.sensitive)
    if isinstance(instruction, Send):
        undo.send = instruction
    else:
        assert isinstance(instruction, Call)
        undo.call = msgspec.structs.replace(instruction, input=None)  # Its JSON will do.
    return undo


def is_in_doubt(visit: Visit) -> bool:
    """For a visit that has not succeeded: whether it may still have left something to undo."""
    node = visit.node
    has_undo = bool(node.undo) or node.kind == "subflow"
    return has_undo and visit.outcome != Outcome.NOT_HAPPENED and not node.is_undo


def render_in_doubt(visit: Visit, scope: Scope) -> Undo:
    node, name = visit.node, quote(visit.node.id)
    if node.kind == "subflow" and not (node.undo and visit.outcome == Outcome.HAPPENED):
        obstacle = f"the child run {visit.subject_id} of {name} has undos that have not run"
        return Undo(node.id, node.kind, visit.passes, obstacle=obstacle, child_id=visit.subject_id)
    if node.undo_reads_output and node.id not in scope.steps:
        obstacle = f"{name} may have happened, but its undo reads an answer that never came"
    else:
        try:
            return render(visit, scope)
        except Fault as fault:
            obstacle = f"{name} may have happened, but {fault.message}"
    return Undo(node.id, (node.undo or node).kind, visit.passes, obstacle=obstacle)


def newest_first(undos: Lines) -> list[bytes]:
    ordered = [(read_undo(line).order, line) for line in paced(undos.lines())]
    return [line for _, line in paced_sort(ordered, reverse=True)]


def put_off(state: Continuation, loser: Loser, passes: Passes) -> bool:
    """For a branch or pass that is lost. True if its undos must wait for stragglers.

    Earlier losers inside it become part of it: what they have in flight may build on its work.
    """
    if (undoing := state.undoing) and (loser.undos.count or loser.stragglers):
        others = []
        for each in undoing.losers:
            if each.stragglers[0].passes[: len(passes)] == passes:
                loser.undos.take_over(each.undos)
                loser.stragglers += each.stragglers
            else:
                others.append(each)
        undoing.losers = others
    if loser.stragglers:
        state.begin_undoing().losers.append(loser)
    return bool(loser.stragglers)


def count_left(state: Continuation, awaited: Container[int]) -> int:
    """The undos that would run if the run were cancelled now, but for its children's.

    `awaited` has the positions of the visits whose answers the walk is still to hear.
    """
    count = 0
    for strand in state.root.with_branches():
        count += _count_in(strand, awaited)
    if undoing := state.undoing:
        count += undoing.due.count - undoing.done
        for loser in undoing.losers:
            count += loser.undos.count + sum(
                _count_in(each.strand, awaited) for each in loser.stragglers
            )
    return count


def _count_in(strand: Strand, awaited: Container[int]) -> int:
    count, wait = strand.undos.count, strand.wait
    for loop in strand.loops:
        count += loop.undos.count
    if wait and wait.kind in (WAIT_KIND_EFFECT, WAIT_KIND_COMMAND):
        return count + bool(wait.visit.node.undo)
    if wait and wait.kind == WAIT_KIND_SUBFLOW and wait.visit.position in awaited:
        # Its child may succeed at any moment.
        count += bool(wait.visit.subject_id and wait.visit.node.undo)
    visit = wait.visit if wait else strand.failed
    return count + bool(visit and is_in_doubt(visit))


class _UndoNode(Node):
    """Stands for a kept undo, so that it is sent, retried and recorded as any node is."""

    is_undo = True

    def __init__(self, undo: Undo) -> None:
        self.id, self.kind, self.kept = undo.node_id, undo.kind, undo
        self.targets, self.is_read = {}, False
        if undo.sensitive:
            self.sensitive, self.shown_bytes = True, 0

    def visit(self, scope: Scope) -> Send | Call:
        if call := self.kept.call:
            return msgspec.structs.replace(call, input=msgspec.json.decode(call.input_json))
        if self.kept.send is None:
            raise Fault(Reason.REASON_UNDO_FAILED, self.kept.obstacle)
        return self.kept.send

    def visit_again(self, scope: Scope) -> Send | Call:
        if self.kept.child_id:
            # A retry has put that child back to its undos. So this starts nothing, and only waits.
            return Call("", 0, None, b"", scope.now)
        return self.visit(scope)


class _UndoEffect(_UndoNode, EffectNode):  # type: ignore[misc]
    def request(self, scope: Scope) -> Request:
        assert self.kept.send
        return self.kept.send.request


def node_of(undo: Undo) -> Node:
    if undo.send is None:
        return _UndoNode(undo)
    node = _UndoEffect(undo)
    node.at_most_once = undo.send.at_most_once
    return node


def is_left_to_child(node: Node) -> bool:
    """Whether this undo is done once a child has run its own."""
    return isinstance(node, _UndoNode) and bool(node.kept.child_id)


def name_of(node: Node) -> str:
    """Of an undo, as a flow test names it, if that is not by its node."""
    return node.kept.handed_over_by if isinstance(node, _UndoNode) else ""
