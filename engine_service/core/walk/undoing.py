"""Runs the undos that are due, and holds back a run's end until nothing is left to do.

    walking ──▶ fails, or is cancelled ──▶ settles ──▶ undoes, newest first ──▶ reads as ended
                                              └──▶ or holds, and can be retried, moved or undone

Losers' undos run in the same way, but beside the walk. An undo that fails for good halts it all.
"""

from engine_service.core import needs
from engine_service.core.expressions.scope import Scope
from engine_service.core.faults import Fault, quote, short_name
from engine_service.core.instructions import Leave
from engine_service.core.needs import Answer
from engine_service.core.walk import undos
from engine_service.core.walk.agenda import Agenda
from engine_service.core.walk.bindings import Lines
from engine_service.core.walk.continuation import Undoing, Visit, Wait
from engine_service.core.walk.forks import Branch
from engine_service.core.walk.stopping import Stopping, gather
from engine_service.core.walk.strands import Block, Exit, Walker
from engine_service.core.walk.visits import Shared, failure_at
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Failure

_PARENT_FAILED = Reason.REASON_PARENT_FAILED


class UndoRunner(Walker):
    """A strand whose nodes are the undos that are due. The limit on visits does not hold for it."""

    def __init__(self, shared: Shared, undoing: Undoing, scope: Scope) -> None:
        super().__init__(shared, undoing.runner, Scope(None, {}, {}, scope.run, scope.now), (), 0)
        self.undoing = undoing

    def proceed(self, answer: Answer | None = None) -> Block | None:
        undoing, strand = self.undoing, self.strand
        if strand.wait:
            if undos.is_left_to_child(strand.wait.visit.node):
                answer = _whether_undone(answer)
            if (block := super().proceed(answer)) is None and strand.wait is None:
                undoing.step_on()
            return block
        if undoing.done == undoing.due.count:
            return Exit.DRAINED
        undo = undos.read_undo(undoing.next_line)
        self.passes, self.scope.work = undo.passes, 0
        self.visit = self._begin_visit(undos.node_of(undo))
        self.visit.subject_id = undo.child_id
        strand.visited.clear()
        try:
            return self._make(self.visit, self.visit.node.visit(self.scope))
        except Fault as fault:
            return self.fail(self.visit, fault)

    def skip(self, wait: Wait, output: needs.Reply) -> None:
        super().skip(wait, output)
        self.undoing.step_on()

    def _conclude(self, visit: Visit, answer: needs.Reply | needs.Verdict | needs.Silence) -> None:
        if not (isinstance(answer, needs.ChildReply) and undos.is_left_to_child(visit.node)):
            return super()._conclude(visit, answer)
        # The child has succeeded, so it hands its undos over. They come before the older ones.
        self._leave_with_undo(visit, Leave("ok", {}, answer.facts), answer.undos)
        handed_over, self.strand.undos = self.strand.undos, Lines()
        lines, after = self.undoing.due.lines(), self.undoing.done + 1
        lines[after:after] = undos.newest_first(handed_over)
        self.undoing.due = Lines(bytearray(b"\n".join([*lines, b""])))
        return None


class Undoer:
    def __init__(self, shared: Shared, agenda: Agenda, stopping: Stopping, root: Branch) -> None:
        self._shared, self._agenda, self._stopping, self._root = shared, agenda, stopping, root
        self._state = shared.continuation
        self._runner: Branch | None = None

    def runner(self, undoing: Undoing) -> Branch:
        if self._runner is None or self._runner.walker.strand is not undoing.runner:
            self._runner = Branch(UndoRunner(self._shared, undoing, self._root.walker.scope))
        return self._runner

    def end(self, ending: needs.Succeeded | needs.Failed) -> None:
        """For the root strand's end. The run ends with it, unless there are undos to think of."""
        if self._state.undoing or (isinstance(ending, needs.Failed) and self._owes_any()):
            self._state.begin_undoing().ending = ending
            self._stopping.halt(self._root)
        else:
            self._finish(ending)

    def cancel(self) -> None:
        """A run that has failed already goes on undoing, and stays failed."""
        undoing = self._state.begin_undoing()
        if undoing.is_forced:
            return
        undoing.is_forced, ending = True, undoing.ending
        if not isinstance(ending, needs.Failed) or ending.failure.reason == _PARENT_FAILED:
            undoing.ending = needs.Cancelled()
        self._stopping.halt(self._root)

    def stop_with_parent(self) -> None:
        """Fails the run where it stands, and holds. One that is ending already is left to that."""
        undoing = self._state.begin_undoing()
        if undoing.ending or undoing.runner.failure:
            return
        waits = (each.wait for each in self._state.root.with_branches())
        node_id = next((wait.visit.node.id for wait in waits if wait), "")
        message = "it was stopped, as a run above it has failed and holds; retry or undo that one"
        undoing.ending = failure_at(node_id, Fault(_PARENT_FAILED, message))
        self._stopping.halt(self._root, keeps_undos=True)

    def fail(self, failed: needs.Failed) -> None:
        """For an undo that has failed for good."""
        self._state.begin_undoing().runner.failure = failed.failure
        self._stopping.halt(self._root, keeps_undos=True)

    def will_hold(self, reason: int, branch: Branch) -> bool:
        """Whether the run holds, should this branch's failure be the run's."""
        return self._always_holds(reason) or bool(_obstacle_in(branch))

    def note_late_failure(self, failed: needs.Failed) -> None:
        """For the root strand, when it fails as it settles. An earlier ending stands."""
        undoing = self._state.begin_undoing()
        undoing.ending = undoing.ending or failed

    def review(self, undoing: Undoing) -> Branch | None:
        """When no strand can proceed. Gives the runner if it has an undo to begin."""
        runner = undoing.runner
        if not (undoing.has_next or self._agenda.entries):
            self._after_settling(undoing)
        if undoing.has_next:
            return self.runner(undoing)
        if not (undoing.ending or runner.failure or runner.wait or undoing.losers):
            self._state.undoing = None  # The losers have undone their work, and the walk goes on.
        return None

    def _after_settling(self, undoing: Undoing) -> None:
        """With nothing in flight and no undo to begin: ends the run, or makes all its undos due."""
        ending, failure = undoing.ending, undoing.runner.failure
        if failure:
            return self._finish(_undo_failed(failure, undoing))
        if ending is None:
            return None
        if not (isinstance(ending, needs.Succeeded) or undoing.is_final):
            if isinstance(ending, needs.Failed) and (held := self._held(ending, undoing)):
                self._state.undoing = None
                return self._finish(held)
            self._root.walker.strand.failure = getattr(ending, "failure", None)
            self._shared.make_due(gather(self._root, self._stopping))
            undoing.is_final = True
        return None if undoing.has_next else self._finish(ending)

    def _owes_any(self) -> bool:
        return undos.count_left(self._state, self._agenda.entries) > 0

    def _held(self, failed: needs.Failed, undoing: Undoing) -> needs.Failed | None:
        """How the run ends if it is to stay as it is, so that it can still go forwards."""
        if not self._owes_any():
            return failed
        if undoing.is_forced:
            return None
        failure = failed.failure
        if self._always_holds(failure.reason):
            return failed
        if obstacle := _obstacle_in(self._root):
            message = f"{failure.message}. Nothing is undone yet: {obstacle}"
            return failure_at(failure.node_id, Fault(failure.reason, message))
        return None

    def _always_holds(self, reason: int) -> bool:
        return self._shared.holds_on_failure or reason in (Reason.REASON_INTERNAL, _PARENT_FAILED)

    def _finish(self, ending: needs.Ending) -> None:
        if isinstance(ending, needs.Succeeded):
            ending.undos = bytes(self._root.walker.strand.undos.text)
        self._shared.turn.next = ending


def _obstacle_in(top: Branch) -> str:
    """Why some undo in it cannot be run, if that is so."""
    in_doubt = (branch.walker.undo_in_doubt() for branch in top.with_descendants())
    return next((undo.obstacle for undo in in_doubt if undo and undo.obstacle), "")


def _whether_undone(answer: Answer | None) -> Answer | None:
    """A child that has run all its undos reads as failed or cancelled, which here is a success."""
    if isinstance(answer, needs.ChildFault) and not answer.owes_undos:
        return needs.Reply({}, variant="end")
    return answer


def _undo_failed(failure: Failure, undoing: Undoing) -> needs.Failed:
    cause = failure.message
    if failure.reason != Reason.REASON_UNDO_FAILED:
        cause += f" [{short_name(failure.reason)}]"
    message = f"the undo of {quote(failure.node_id)} failed: {cause}"
    match undoing.ending:
        case needs.Failed(first):
            message += (
                f". The run had failed at {quote(first.node_id)} [{short_name(first.reason)}]"
            )
        case needs.Cancelled():
            message += ". The run had been cancelled"
    return failure_at(failure.node_id, Fault(Reason.REASON_UNDO_FAILED, message))
