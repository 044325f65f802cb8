"""Refuses a graph that hands a value from one strand to another, where it would never arrive.

The walk keeps strands apart whatever a graph says. So without these checks such a graph would run,
and read a value that is missing or out of date.
"""

from collections import defaultdict
from itertools import islice

from engine_service.core.faults import Fault, quote
from engine_service.core.findings import Findings
from engine_service.core.graph.order import Order
from engine_service.core.graph.sight import Nodes, Sight
from engine_service.core.graph.wiring import Body, Place, Wiring
from engine_service.core.nodes.fields import Read
from engine_service.core.nodes.node import LoopNode
from engine_service.core.nodes.parallel import Parallel
from engine_service.core.nodes.set import Set
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason

# With more nodes than this that set one variable, the flow gets the benefit of the doubt.
_SETTERS_COMPARED = 20


def check_step_in_sight(step: str, place: Place, wiring: Wiring, sight: Sight) -> None:
    if sight.bit[step] & sight.siblings(place):
        raise _reads_sibling(f"{quote(step)} is", place, wiring.places[step], "move that node")
    if sight.bit[step] & sight.sealed(place):
        loop = sight.keeper[step]
        raise _leaves_pass(f"{quote(step)} is", loop, f"steps.{clip(step)}")


class Variables:
    """Who sets each variable, and whether those who read it can see that."""

    def __init__(self, wiring: Wiring, order: Order, sight: Sight) -> None:
        self._wiring, self._order, self._sight = wiring, order, sight
        self.setters: dict[str, Nodes] = defaultdict(int)
        self._writes: list[tuple[str, str]] = []
        for id in paced(wiring.order):
            node = wiring.nodes.get(id)
            for name in paced(node.values) if isinstance(node, Set) else ():
                self.setters[name] |= sight.bit[id]
                self._writes.append((id, name))
        # For each concurrent loop, the variables that its passes read. `None` stands for all.
        self._read_in: dict[str, set[str | None]] = defaultdict(set)
        # The loops and variables that have been reported, so that one mistake is told once.
        self._reported: set[tuple[str, str]] = set()

    def check(self, reads: dict[str, list[Read]], findings: Findings) -> None:
        if not any(
            isinstance(node, LoopNode) and node.forks for node in self._wiring.nodes.values()
        ):
            return
        self._check_rivals(findings)
        for id in self._wiring.order:
            for read in paced(reads.get(id, ())):
                if read.reference.name == "vars":
                    try:
                        self._check_read(id, read)
                    except Fault as fault:
                        findings.error(fault.reason, id, read.field, fault.message)
        self._check_unread(findings)

    def _check_rivals(self, findings: Findings) -> None:
        """Two branches may set one variable only if no more than one of them can count."""
        first_seen: dict[tuple[str, str], tuple[Body, str]] = {}
        for id, name in self._writes:
            pace()
            for body in reversed(self._wiring.places[id]):
                owner = self._wiring.nodes[body.owner]
                if self._sight.is_concurrent(body):
                    break
                if not isinstance(owner, Parallel) or owner.need == 1:
                    continue
                rival, setter = first_seen.setdefault((owner.id, name), (body, id))
                if rival != body:
                    message = (
                        f"two branches of {quote(owner.id)} set {quote(name)}: this node does in "
                        f"the branch {quote(body.first)}, and {quote(setter)} in the branch "
                        f"{quote(rival.first)}. Give each a variable of its own, or write "
                        "`need: 1` if only the first to finish is to count"
                    )
                    field = f"set.values.{clip(name, 200)}"
                    findings.error(Reason.REASON_VARIABLE_CONFLICT, id, field, message)
                    break

    def _check_read(self, id: str, read: Read) -> None:
        sight, name = self._sight, read.reference.key
        place = sight.place_of(id, read)
        passes = [body.owner for body in place if sight.is_concurrent(body)]
        for loop in passes:
            self._read_in[loop].add(name)
        if name is None or not (setters := self.setters.get(name, 0)):
            return
        visible = setters & sight.visible(place)
        # The setters whose value it may see: they come first, or their loop goes round again.
        earlier = self._before(visible, id, read)
        for loop in passes:
            self._check_carried(name, loop, place, visible, earlier)
        sources = earlier | (visible & self._repeated_with(place))
        if not sources:
            self._check_siblings(name, place, visible)
        for setter in islice(sight.ids(setters & sight.sealed(place)), _SETTERS_COMPARED):
            loop = sight.keeper[setter]
            # A pass that sets the variable itself does not mean that of another loop.
            is_own = passes and visible & sight.under[passes[-1]]
            if not is_own and (not sources or self._seems_to_come_from(loop, id, read, earlier)):
                self._reported.add((loop, name))
                subject = f"{quote(name)} is set by {quote(setter)},"
                raise _leaves_pass(subject, loop, f"vars.{clip(name)}")

    def _check_siblings(self, name: str, place: Place, visible: Nodes) -> None:
        sight = self._sight
        for body in place:
            # If its own branch sets the variable too, that is the one it means.
            rivals = self.setters[name] & sight.siblings((body,)) & ~sight.sealed(place)
            if rivals and not visible & sight.in_body[body]:
                setter = next(sight.ids(rivals))
                subject = f"{quote(name)} is set by {quote(setter)},"
                raise _reads_sibling(subject, place, self._wiring.places[setter], "set it")

    def _check_carried(
        self, name: str, loop: str, place: Place, visible: Nodes, earlier: Nodes
    ) -> None:
        """A pass that reads a variable before it sets it expects the value of the pass before."""
        inside = self._sight.under[loop]
        set_here = self.setters[name] & inside & ~self._sight.sealed(place)
        if not set_here or earlier & inside:
            return
        # An inner loop may count up from nothing. From a value set outside, it would lose count.
        inner = place[place.index(Body(loop)) + 1 :]
        if visible & self._repeated_with(inner) and not earlier:
            return
        if not set_here & visible and not earlier:
            return  # Only a sibling sets it, which is a mistake of its own.
        self._reported.add((loop, name))
        message = (
            f"{quote(name)} cannot be carried from pass to pass of {quote(loop)}, as its passes "
            f"go on side by side. Have each pass give its part with `collect`, and work out the "
            f"whole from `steps.{clip(loop)}.results`; or remove `concurrency`"
        )
        raise Fault(Reason.REASON_VALUE_LEAVES_PASS, message)

    def _seems_to_come_from(self, loop: str, id: str, read: Read, earlier: Nodes) -> bool:
        """Whether, with its passes in turn, the loop would be the last to have set the variable."""
        sight, place = self._sight, self._sight.place_of(id, read)
        if sight.bit[loop] & sight.siblings(place):
            return False
        if self._before(sight.bit[loop], id, read):
            later = (self._order.can_precede(loop, each) for each in sight.ids(earlier))
            return earlier.bit_count() <= _SETTERS_COMPARED and not any(later)
        # The loop comes after the read, but a loop around both may lead back to it.
        around = [body for body in place if sight.bit[loop] & self._repeated_with((body,))]
        return bool(around) and not earlier & sight.in_body[around[-1]]

    def _check_unread(self, findings: Findings) -> None:
        """What a concurrent pass sets and never reads can only have been meant to leave it."""
        sight = self._sight
        for id, name in paced(self._writes):
            loop = sight.keeper.get(id, "")
            if not loop or {name, None} & self._read_in[loop] or (loop, name) in self._reported:
                continue
            self._reported.add((loop, name))
            fault = _leaves_pass(f"{quote(name)} is set", loop, f"vars.{clip(name)}")
            # If it is set outside too, the run would go on with that value as if nothing happened.
            is_stale = self.setters[name] & sight.visible(self._wiring.places[loop])
            report = findings.error if is_stale else findings.warning
            report(fault.reason, id, f"set.values.{clip(name, 200)}", fault.message)

    def _before(self, nodes: Nodes, id: str, read: Read) -> Nodes:
        """Those of the nodes that can run before a read, with no loop going round in between."""
        if nodes.bit_count() > _SETTERS_COMPARED:
            return nodes
        found = nodes & self._sight.under[id] if read.in_loop else 0
        for each in self._sight.ids(nodes):
            if self._order.can_precede(each, id):
                found |= self._sight.bit[each]
        return found

    def _repeated_with(self, place: Place) -> Nodes:
        """The nodes of the loops around a place whose passes take turns, and share variables."""
        nodes = 0
        for body in place:
            if not body.first and not self._sight.is_concurrent(body):
                nodes |= self._sight.in_body[body]
        return nodes


def _reads_sibling(subject: str, place: Place, other: Place, remedy: str) -> Fault:
    mine, theirs = next(pair for pair in zip(place, other, strict=False) if pair[0] != pair[1])
    message = (
        f"{subject} in {theirs}, which the branch {quote(mine.first)} cannot see. Read it after "
        f"the `done` port, or {remedy} before {quote(mine.owner)}"
    )
    return Fault(Reason.REASON_READS_OTHER_BRANCH, message)


def _leaves_pass(subject: str, loop: str, value: str) -> Fault:
    message = (
        f"{subject} in a pass of {quote(loop)}, and with `concurrency` only what is collected "
        f"leaves a pass. Write `collect: {value}`, and read `steps.{clip(loop)}.results`"
    )
    return Fault(Reason.REASON_VALUE_LEAVES_PASS, message)
