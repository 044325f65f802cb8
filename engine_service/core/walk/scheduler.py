"""Walks every strand that can proceed, and decides what becomes of a strand that cannot."""

from functools import cached_property
from typing import assert_never

from engine_service.core import limits, needs
from engine_service.core.faults import Fault
from engine_service.core.walk.agenda import Agenda, Entry
from engine_service.core.walk.continuation import Loop, Wait
from engine_service.core.walk.forks import Branch, Fork
from engine_service.core.walk.loops import UNCATCHABLE, has_tolerance, note_failed_pass
from engine_service.core.walk.stopping import Stopping, is_cancelled_child, is_in_flight
from engine_service.core.walk.strands import Block, Exit, Walker
from engine_service.core.walk.undoing import Undoer
from engine_service.core.walk.visits import Shared, failure_at
from ripresa.v1.continuation_pb2 import WAIT_KIND_CONNECTION, WAIT_KIND_EFFECT, WAIT_KIND_SUBFLOW
from ripresa.v1.reason_pb2 import Reason

_MOVES_AT_A_TIME = 16


class Scheduler:
    def __init__(self, shared: Shared, root: Branch) -> None:
        self.root, self.agenda, self._shared = root, Agenda(shared.now), shared
        # A stack, so that branches are walked depth first and in the order of their wires.
        self.ready: list[Branch] = []
        # The branch that moved last.
        self.current = root
        # Whether this turn hands out a wait whose answer may be there already.
        self.has_unlooked_wait = False
        # The forks that may have passes to start, oldest first.
        self._hungry: dict[Fork, None] = {}
        self._restored_forks: list[Fork] = []
        undoing = shared.continuation.undoing
        self._restore(root, is_halted=bool(undoing and (undoing.ending or undoing.runner.failure)))
        if undoing:
            for loser in undoing.losers:
                for each in loser.stragglers:
                    self._restore(
                        self._stopping.branch_of(each, loser, root.walker), is_halted=True
                    )
            if undoing.runner.wait:
                self._restore(self.undoer.runner(undoing), is_halted=False)

    # Most runs never stop a branch or undo anything.

    @cached_property
    def _stopping(self) -> Stopping:
        return Stopping(self._shared, self.agenda)

    @cached_property
    def undoer(self) -> Undoer:
        return Undoer(self._shared, self.agenda, self._stopping, self.root)

    def _restore(self, branch: Branch, *, is_halted: bool) -> None:
        strand, branch.is_halted = branch.walker.strand, is_halted
        if strand.loops and strand.loops[-1].node.forks:
            fork = branch.inner_fork = Fork(branch, strand.loops[-1])
            self._shared.branches += len(fork.live)
            for each in reversed(fork.live.values()):
                self._restore(each, is_halted=is_halted or bool(fork.failure))
            self._restored_forks.append(fork)
        elif strand.wait and (
            strand.wait.kind == WAIT_KIND_EFFECT or (branch.loser and not is_in_flight(strand.wait))
        ):
            # Whoever sent it is gone. Unless it is answered first, it ends as a crash does.
            self.agenda.end_at(self.agenda.add(branch, strand.wait), self._shared.now)
        elif strand.wait and (is_in_flight(strand.wait) or not is_halted):
            self.agenda.add(branch, strand.wait)
        elif not is_halted:
            self.ready.append(branch)

    def pick_up(self) -> None:
        """In the first turn: makes again what is not stored, which is each wait's need."""
        for _, entry in sorted(self.agenda.entries.items()):  # The oldest wait gets a signal first.
            if entry.wait.kind == WAIT_KIND_SUBFLOW and entry.wait.visit.subject_id:
                # Its child has the input already.
                self._shared.turn.attend[entry.wait.visit.position] = entry.wait
                self.has_unlooked_wait = True
            elif entry.awaits_fact and self.agenda.remove(entry.wait):
                if isinstance(block := entry.branch.walker.proceed(), Wait):
                    block.last_error = entry.wait.last_error
                    if entry.wait.kind == WAIT_KIND_CONNECTION:
                        block.kind = WAIT_KIND_CONNECTION
                self._handle(entry.branch, block)
        for fork in self._restored_forks:
            if fork.owner.inner_fork is fork and not self._shared.turn.next:
                self._review(fork)
        self._restored_forks = []

    # The three things that can happen next, in the order in which `Walk.advance` tries them

    def proceed(self, most_work: int) -> int:
        """Walks the next strand a little way, and returns how much work that was."""
        branch = self.current = self.ready[-1]
        if branch.is_halted:
            self.ready.pop()
            return 0
        walker, scope, work = branch.walker, branch.walker.scope, 0
        for _ in range(_MOVES_AT_A_TIME):
            if (block := walker.proceed()) is not None:
                self.ready.pop()
                self._handle(branch, block)
                return work + scope.work
            if (work := work + scope.work) > most_work:
                break
        return work

    def end_wait(self, entry: Entry) -> int:
        branch = self.current = entry.branch
        self.agenda.remove(entry.wait)
        if isinstance(entry.answer, needs.Signalled):
            self._shared.turn.signals.append(entry.answer.id)
        if branch.is_halted:
            self._settle(branch, entry.answer)
        else:
            self._handle(branch, branch.walker.proceed(entry.answer))
        return branch.walker.scope.work

    def start_strand(self) -> bool:
        """Starts a pass or an undo. False if there is none to start, or no place for it."""
        while self._hungry and self._shared.branches < limits.STRANDS:
            if (fork := next(iter(self._hungry))).has_free_place:
                self._start(fork)
                return True
            del self._hungry[fork]
        undoing = self._shared.continuation.undoing
        if runner := undoing and self.undoer.review(undoing):
            self.ready.append(runner)
        return bool(runner)

    # A strand that cannot proceed

    def _handle(self, branch: Branch, block: Block | None) -> None:
        match block:
            case None:
                self.ready.append(branch)
            case Wait():
                self._add_wait(branch, block)
            case Exit.DRAINED:
                self._finish(branch)
            case Loop():
                branch.inner_fork = Fork(branch, block)
                self._review(branch.inner_fork)
            case Exit.BREAK:
                self._break_out(branch)
            case needs.Succeeded():
                self._end_run(branch, block)
            case needs.Failed():
                self.fail(branch, block)
            case _:
                assert_never(block)

    def _add_wait(self, branch: Branch, wait: Wait) -> None:
        self.agenda.add(branch, wait)
        if wait.need:
            self._shared.turn.attend[wait.visit.position] = wait
            branch.walker.scope.work += needs.size_of(
                wait.need
            )  # So a turn hands out only so much.
            if wait.visit.subject_id or isinstance(wait.need, needs.Listen):
                self.has_unlooked_wait = True

    def _finish(self, branch: Branch) -> None:
        if (fork := branch.fork) is None:
            if branch is self.root:
                self._end_run(branch, branch.walker.end_run())
            return
        try:
            branch.walker.end_branch(fork.loop, branch.index)
        except Fault as fault:
            self.fail(branch, failure_at(fork.loop.node.id, fault), is_the_loops=True)
            return
        self._remove(branch, fork)
        if not branch.is_halted:
            self._review(fork)

    def _remove(self, branch: Branch, fork: Fork) -> None:
        """For a branch that has succeeded."""
        fork.owner.walker.inherit(branch.walker.strand.undos)
        fork.remove(branch, has_succeeded=True)
        self._shared.branches -= 1

    def _end_run(self, branch: Branch, ending: needs.Succeeded) -> None:
        """An `end` in a branch wins every fork above it."""
        while fork := branch.fork:
            self._discard(branch, heir=fork.owner.walker)
            self._close(fork)
            branch = fork.owner
        if branch.walker.strand.loops:
            self._stopping.discard(branch, heir=branch.walker)
        state = self._shared.continuation
        if state.undos_kept or state.undoing:
            self.undoer.end(ending)
        else:
            self._shared.turn.next = ending

    def _break_out(self, branch: Branch) -> None:
        """Leaves the innermost loop, and every `parallel` on the way to it."""
        fork = branch.fork
        assert fork
        owner = fork.owner.walker
        if is_parallel := bool(fork.loop.node.branches):
            branch.walker.end_branch(fork.loop, branch.index)
            self._remove(branch, fork)
        else:
            self._discard(branch, heir=owner)
        self._close(fork)
        if not is_parallel:
            self._handle(fork.owner, owner.leave_loop())
        elif (block := owner.leave_loop(port="")) or self._shared.turn.steps[-1].reason:
            self._handle(fork.owner, block)  # Its branches' writes did not fit.
        else:
            self._handle(fork.owner, owner.break_loop())

    def fail(self, branch: Branch, failed: needs.Failed, *, is_the_loops: bool = False) -> None:
        """A failure of the loop's own, such as in `collect`, is no pass's, and is not tolerated."""
        if (fork := branch.fork) is None:
            if branch is not self.root and not branch.is_halted:
                self.undoer.fail(failed)
            elif not branch.is_halted:
                self.undoer.end(failed)
            return
        failure = branch.walker.strand.failure = failed.failure
        if branch.is_halted:
            return
        if has_tolerance(fork.loop) and not (is_the_loops or failure.reason in UNCATCHABLE):
            note_failed_pass(fork.loop, branch.index, failure.reason, failure.message)
            self._discard(branch)
        else:
            fork.loop.deciding_branch = branch.index
            reason = failure.reason
            holds = _fails_the_run(fork, reason) and self.undoer.will_hold(reason, branch)
            for each in fork.live.values():
                self._stopping.halt(each, keeps_undos=holds)
        self._review(fork)

    # Forks

    def _review(self, fork: Fork) -> None:
        """Takes a fork as far as it can go, after anything has changed in it."""
        if fork.owner.is_halted:
            return
        if failure := fork.failure:
            if not any(map(self._stopping.is_settling, fork.descendants())):
                self._fail_owner(fork, needs.Failed(failure))
        elif fork.has_succeeded:
            self._close(fork)
            self._handle(fork.owner, fork.owner.walker.leave_loop())
        elif not fork.loop.node.branches:
            # Every loop always has one pass, or nested ones could wait for each other's places.
            if not fork.live:
                self._start(fork)
            self._hungry[fork] = None
        elif not fork.loop.passes:
            self._start_branches(fork)

    def _start(self, fork: Fork) -> None:
        self.ready.append(branch := fork.start())
        self._shared.branches += 1
        try:
            branch.walker.begin_branch(fork.loop)
        except Fault as fault:
            self.fail(branch, failure_at(fork.loop.node.id, fault), is_the_loops=True)

    def _start_branches(self, fork: Fork) -> None:
        if self._shared.branches + fork.loop.total > limits.MOST_STRANDS:
            most = f"a run may have {limits.MOST_STRANDS:,} branches and passes under way"
            fault = Fault(Reason.REASON_ITERATION_LIMIT, f"{most}. Lower a `concurrency` above it")
            self._close(fork)
            self._handle(fork.owner, fork.owner.walker.fail(fork.loop.visit, fault))
            return
        self.ready += reversed([fork.start() for _ in fork.loop.node.branches])
        self._shared.branches += fork.loop.total

    def _settle(self, branch: Branch, answer: needs.Answer | None) -> None:
        """A halted branch hears how its effect or child has ended. It reaches no further node."""
        block = None if is_cancelled_child(answer) else branch.walker.proceed(answer)
        strand = branch.walker.strand
        if isinstance(block, Wait):  # After a crash, sending it again is the way to find out.
            self._add_wait(branch, block)
        elif branch.loser:
            self._stopping.let_go(branch, branch.loser)
        elif isinstance(block, needs.Failed):
            strand.failure = block.failure
            if branch is self.root:
                self.undoer.note_late_failure(block)
        elif branch.fork and branch.fork.has_succeeded:
            pass  # It is too late for its race. After a retry it is discarded, as a loser.
        elif branch.fork and not (strand.stack or strand.loops or strand.wait):
            self._finish(branch)
        while branch.fork and branch.fork.owner.is_halted:
            branch = branch.fork.owner
        if branch.fork:
            self._review(branch.fork)

    def _fail_owner(self, fork: Fork, failed: needs.Failed) -> None:
        owner, loop, failure = fork.owner, fork.loop, failed.failure
        if not owner.walker.catches(loop.visit, failure.reason):
            self.fail(owner, failed)
            return
        for index, strand in loop.branches.items():
            if strand.failure:
                note_failed_pass(loop, index, strand.failure.reason, strand.failure.message)
        self._close(fork, heir=owner.walker)  # A failure that a wire catches undoes nothing.
        self._handle(owner, owner.walker.fail(loop.visit, Fault(failure.reason, failure.message)))

    def _discard(self, branch: Branch, heir: Walker | None = None) -> None:
        self._shared.branches -= sum(1 for _ in branch.with_descendants())
        self._stopping.discard(branch, heir)

    def _close(self, fork: Fork, heir: Walker | None = None) -> None:
        for branch in list(fork.live.values()):
            self._discard(branch, heir)
        fork.owner.inner_fork = None
        self._hungry.pop(fork, None)


def _fails_the_run(fork: Fork, reason: int) -> bool:
    """Whether, as things stand, nothing above would catch or tolerate this fork's failure."""
    if fork.owner.walker.catches(fork.loop.visit, reason):
        return False
    if (outer := fork.owner.fork) is None:
        return True
    is_tolerated = has_tolerance(outer.loop) and reason not in UNCATCHABLE
    return not is_tolerated and _fails_the_run(outer, reason)
