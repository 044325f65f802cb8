"""Stops branches: for a winner, a `break`, a failure or a cancel.

A *halted* branch reaches no further node, but stays in the continuation. What it has in flight, an
effect, an agent's command or a child run, *settles*: the walk still waits to hear how that ended.

A *discarded* branch is gone. If it is a *loser*, it undoes its own work while the walk goes on.
Its effect in flight is then waited for only if that could add an undo.
"""

from engine_service.core import needs
from engine_service.core.steps import Passes
from engine_service.core.walk.agenda import Agenda, Entry
from engine_service.core.walk.bindings import Bindings, Lines
from engine_service.core.walk.continuation import Loser, Straggler, Strand, Wait
from engine_service.core.walk.forks import Branch
from engine_service.core.walk.strands import ATTEMPTS, TIMED, Walker
from engine_service.core.walk.undos import is_in_doubt, put_off
from engine_service.core.walk.visits import Shared
from ripresa.v1.continuation_pb2 import WAIT_KIND_EFFECT, WAIT_KIND_RETRY, WAIT_KIND_SUBFLOW


def is_in_flight(wait: Wait) -> bool:
    """Whether it is at work outside the run, and so has to settle if its branch is halted."""
    if wait.kind == WAIT_KIND_RETRY:
        # With no error it has only been put off, and is still to find out what a crash has left.
        return not wait.last_error and is_in_doubt(wait.visit)
    return wait.kind in ATTEMPTS or bool(wait.kind == WAIT_KIND_SUBFLOW and wait.visit.subject_id)


class Stopping:
    def __init__(self, shared: Shared, agenda: Agenda) -> None:
        self._shared, self._agenda = shared, agenda
        # Holds the values that stragglers have last been given copies of.
        self._copied = Strand([], Bindings(), Bindings())

    def halt(self, top: Branch, *, keeps_undos: bool = False) -> None:
        """Its children undo themselves, unless `keeps_undos` says that the run is to hold."""
        for branch in top.with_descendants():
            self._halt(branch, keeps_undos=keeps_undos)

    def is_settling(self, branch: Branch) -> bool:
        wait = branch.walker.strand.wait
        return bool(wait and self._agenda.find(wait))

    def discard(self, top: Branch, heir: Walker | None = None) -> None:
        """An `heir` takes over the undos of branches that have settled and are no losers."""
        loser = Loser()
        for branch in list(top.with_descendants()):
            entry = self._halt(branch)
            if entry and (entry.wait.visit.node.undo or entry.wait.kind != WAIT_KIND_EFFECT):
                straggler = branch.walker.cut_down_to_its_wait(self._copied)
                loser.stragglers.append(straggler)
                entry.branch = self.branch_of(straggler, loser, branch.walker)
            elif entry:
                self._stop_waiting(entry)
            branch.walker.abandon(loser.undos)
        passes: Passes = ()
        if fork := top.fork:
            fork.remove(top, has_succeeded=False)
            passes = (*fork.loop.visit.passes, (fork.loop.node.id, top.index))
        if heir:
            heir.inherit(loser.undos)
        elif not put_off(self._shared.continuation, loser, passes):
            self._shared.make_due(loser.undos)

    def branch_of(self, straggler: Straggler, loser: Loser, relative: Walker) -> Branch:
        branch = Branch(relative.walker_for_straggler(straggler))
        branch.is_halted, branch.loser = True, loser
        return branch

    def let_go(self, branch: Branch, loser: Loser) -> None:
        """For a straggler that has settled. With the last of them, the loser's undos fall due."""
        strand, undoing = branch.walker.strand, self._shared.continuation.begin_undoing()
        if loser not in undoing.losers:  # It has become part of a loser around it.
            loser = next(
                it for it in undoing.losers if any(each.strand is strand for each in it.stragglers)
            )
        branch.walker.abandon(loser.undos)
        loser.stragglers = [each for each in loser.stragglers if each.strand is not strand]
        if not loser.stragglers:
            undoing.losers.remove(loser)
            self._shared.make_due(loser.undos)

    def _halt(self, branch: Branch, *, keeps_undos: bool = False) -> Entry | None:
        """Gives the entry of what it has in flight."""
        was_halted, branch.is_halted, turn = branch.is_halted, True, self._shared.turn
        if not (wait := branch.walker.strand.wait) or not (entry := self._agenda.find(wait)):
            return None
        # The driver has not heard of an attempt from this turn, so it need never be sent. But if
        # an earlier one may have arrived, as before a crash, its undo has to know what came of it.
        is_new = wait.kind == WAIT_KIND_EFFECT and wait.visit.position in turn.attend
        if is_new and not is_in_doubt(wait.visit):
            wait.kind = WAIT_KIND_RETRY
        if not is_in_flight(wait):
            self._stop_waiting(entry)
            return None
        # An earlier halt may have told a child to keep its undos.
        tells_again = wait.kind == WAIT_KIND_SUBFLOW and not keeps_undos
        if wait.visit.subject_id and (tells_again or not was_halted):
            wait.keeps_undos = keeps_undos
            turn.stop.append(wait)  # A child or a command is cancelled, and ends in its own time.
        return entry

    def _stop_waiting(self, entry: Entry) -> None:
        wait, turn = entry.wait, self._shared.turn
        self._agenda.remove(wait)
        turn.attend.pop(wait.visit.position, None)
        if isinstance(entry.answer, needs.Signalled):  # Another branch may be waiting for it.
            self._agenda.look_again_for_all(self._shared.now)
        is_answered = entry.answer and (entry.ends_at or wait.until) <= self._shared.now
        if wait.kind == WAIT_KIND_EFFECT and is_answered:
            entry.branch.walker.proceed(entry.answer)  # What is known is not to be called unknown.
        elif wait.kind not in TIMED:
            turn.stop.append(wait)


def is_cancelled_child(answer: needs.Answer | None) -> bool:
    """In a halted branch that is no failure of the node, but what the halt has asked for."""
    return isinstance(answer, needs.ChildFault) and answer.was_cancelled


def gather(root: Branch, stopping: Stopping) -> Lines:
    """Discards all of a walk that has settled, and gives its undos."""
    stopping.discard(root, heir=root.walker)
    root.inner_fork, strand = None, root.walker.strand
    undos, strand.undos = strand.undos, Lines()
    return undos
