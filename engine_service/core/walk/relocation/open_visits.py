"""What may change in a node that a run is in the middle of."""

from msgspec.structs import replace

from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.limits import Limits
from engine_service.core.moves import Move, Send
from engine_service.core.needs import HttpRequest
from engine_service.core.nodes.foreach import Foreach
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.nodes.repeat import Repeat
from engine_service.core.walk.continuation import Loop, Visit


def change_in_loop(loop: Loop, new: LoopNode, bounds: Limits) -> tuple[str, str] | None:
    """A field that the passes so far depend on, and how it differs. Others may be changed."""
    old = loop.node
    if len(old.branches) != len(new.branches):
        return "", f"it has {len(new.branches)} branches, and the run has {len(old.branches)}"
    if old.forks != new.forks:
        return "concurrency", "passes cannot change between taking turns and going side by side"
    if old.need != new.need:
        return "need", "it is not what the run's branches were started under"
    if bool(old.tolerate) != bool(new.tolerate) or new.tolerate < min(
        old.tolerate, loop.failures.count
    ):
        return "tolerate", "it is not what the run's passes were started under"
    if isinstance(old, Foreach) and isinstance(new, Foreach):
        if old.items_text != new.items_text:
            return "items", "the run is going through the items that the old expression gave"
        if old.collect_text != new.collect_text and (
            loop.results.count if old.collect else loop.succeeded
        ):
            return "collect", "the passes that are over did not collect this"
    if isinstance(new, Repeat) and new.times is not None and new.times < loop.passes:
        return "times", f"the run has made {loop.passes:,} passes already"
    if len(loop.items) > bounds.passes:
        return "", f"it has {len(loop.items):,} items, and the limit is {bounds.passes:,} passes"
    return None


def move_of(node: Node, visit: Visit, scope: Scope) -> Move | Fault:
    """What the node would ask for if the run were resumed in this visit."""
    scope.now, scope.work = visit.first.start, 0
    try:
        return node.visit_again(scope)
    except Fault as fault:
        return node.discreet(fault)


def is_same_request(old: Move | Fault, new: Move | Fault) -> bool:
    if not (isinstance(old, Send) and isinstance(new, Send)):
        return isinstance(old, Fault) and isinstance(new, Fault)
    request = old.request
    if isinstance(request, HttpRequest) and isinstance(new.request, HttpRequest):
        request = replace(request, wants_bytes=new.request.wants_bytes)  # That is not sent.
    return (request, old.at_most_once) == (new.request, new.at_most_once)


def asks_otherwise(old: Move | Fault, new: Move) -> bool:
    """For an approval that has been asked, or a child that has been started."""
    return not isinstance(old, Fault) and old != new
