"""Moves every strand that can move, and decides what becomes of a strand that cannot."""

from typing import assert_never

from msgspec import Struct

from engine_service.core import limits, needs
from engine_service.core.faults import Fault
from engine_service.core.steps import Step
from engine_service.core.walk.agenda import Agenda, Entry
from engine_service.core.walk.continuation import Loop, Wait
from engine_service.core.walk.forks import Branch, Fork
from engine_service.core.walk.loops import UNCATCHABLE, has_tolerance, note_failed_pass
from engine_service.core.walk.strands import TIMED, Block, Exit
from engine_service.core.walk.visits import Shared, failure_at
from ripresa.v1.continuation_pb2 import WAIT_KIND_EFFECT, WAIT_KIND_RETRY
from ripresa.v1.reason_pb2 import Reason


class Turn(Struct):
    """All that one `advance` has done, and what it leaves for the driver to do."""

    # For the next commit: the visits that have ended, and the signals that they took.
    steps: list[Step]
    signals: list[int] = []
    # The waits that no longer matter: cancel their work, withdraw their approvals and children.
    stop: list[Wait] = []
    # The waits whose `need` is to be met, or looked into again, by position.
    attend: dict[int, Wait] = {}
    # `None` if nothing can happen until an answer or `Walk.wake_time` comes.
    next: needs.Ending | needs.Checkpoint | needs.GoOn | None = None
    # The engine's own mistake, if one has failed the run. It is for the driver to log.
    bug: Exception | None = None


class Scheduler:
    # The current turn.
    turn: Turn

    def __init__(self, shared: Shared, root: Branch) -> None:
        self.root, self.agenda, self._shared = root, Agenda(shared.now), shared
        # A stack, so that branches are walked depth first and in the order of their wires.
        self.ready: list[Branch] = []
        # The branch that moved last.
        self.current = root
        # Whether this turn hands out a wait whose answer may be there already.
        self.has_unlooked_wait = False
        self._branches = 0
        # The forks that may have passes to start, oldest first.
        self._hungry: dict[Fork, None] = {}
        self._restored_forks: list[Fork] = []
        self._restore(root, is_halted=False)

    def _restore(self, branch: Branch, *, is_halted: bool) -> None:
        strand, branch.is_halted = branch.walker.strand, is_halted
        if strand.loops and strand.loops[-1].node.forks:
            fork = branch.inner_fork = Fork(branch, strand.loops[-1])
            self._branches += len(fork.live)
            for each in reversed(fork.live.values()):
                self._restore(each, is_halted=is_halted or bool(fork.failure))
            self._restored_forks.append(fork)
        elif strand.wait and strand.wait.kind == WAIT_KIND_EFFECT:
            # Whoever sent it is gone. Unless it is answered first, it ends as a crash does.
            self.agenda.end_at(self.agenda.add(branch, strand.wait), self._shared.now)
        elif not is_halted and strand.wait:
            self.agenda.add(branch, strand.wait)
        elif not is_halted:
            self.ready.append(branch)

    def pick_up(self) -> None:
        """In the first turn: makes again what is not stored, which is each wait's need."""
        for entry in list(self.agenda.entries.values()):
            if entry.awaits_fact and self.agenda.remove(entry.wait):
                if isinstance(block := entry.branch.walker.move(), Wait):
                    block.last_error = entry.wait.last_error
                self._handle(entry.branch, block)
        for fork in self._restored_forks:
            if fork.owner.inner_fork is fork and not self.turn.next:
                self._review(fork)
        self._restored_forks = []

    # The three things that can happen next, in the order in which `Walk.advance` tries them

    def move(self) -> int:
        """Returns how much work that was."""
        branch = self.current = self.ready[-1]
        if branch.is_halted:
            self.ready.pop()
        elif (block := branch.walker.move()) is not None:
            self.ready.pop()
            self._handle(branch, block)
        return branch.walker.scope.work

    def end_wait(self, entry: Entry) -> int:
        branch = self.current = entry.branch
        self.agenda.remove(entry.wait)
        if isinstance(entry.answer, needs.Signalled):
            self.turn.signals.append(entry.answer.id)
        block = branch.walker.move(entry.answer)
        if branch.is_halted:
            self._settle(branch, block)
        else:
            self._handle(branch, block)
        return branch.walker.scope.work

    def start_pass(self) -> bool:
        while self._hungry and self._branches < limits.STRANDS:
            if (fork := next(iter(self._hungry))).has_free_place:
                self._start(fork)
                return True
            del self._hungry[fork]
        return False

    # A strand that cannot move on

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
                if self.root.inner_fork:
                    self._discard(self.root)
                self.turn.next = block
            case needs.Failed():
                self.fail(branch, block)
            case _:
                assert_never(block)

    def _add_wait(self, branch: Branch, wait: Wait) -> None:
        self.agenda.add(branch, wait)
        if wait.need:
            self.turn.attend[wait.visit.position] = wait
            branch.walker.scope.work += needs.size_of(
                wait.need
            )  # So a turn hands out only so much.
            if wait.visit.subject_id or isinstance(wait.need, needs.Listen):
                self.has_unlooked_wait = True

    def _finish(self, branch: Branch) -> None:
        if (fork := branch.fork) is None:
            self.turn.next = branch.walker.end_run()
            return
        try:
            branch.walker.end_branch(fork.loop, branch.index)
        except Fault as fault:
            self.fail(branch, failure_at(fork.loop.node.id, fault), is_the_loops=True)
            return
        fork.remove(branch, has_succeeded=True)
        self._branches -= 1
        if not branch.is_halted:
            self._review(fork)

    def _break_out(self, branch: Branch) -> None:
        """Leaves the innermost loop, and every `parallel` on the way to it."""
        fork = branch.fork
        assert fork
        owner = fork.owner.walker
        if is_parallel := bool(fork.loop.node.branches):
            branch.walker.end_branch(fork.loop, branch.index)
            fork.remove(branch, has_succeeded=True)
            self._branches -= 1
        self._close(fork)
        if not is_parallel:
            self._handle(fork.owner, owner.leave_loop())
        elif (block := owner.leave_loop(port="")) or self._shared.steps[-1].reason:
            self._handle(fork.owner, block)  # Its branches' writes did not fit.
        else:
            self._handle(fork.owner, owner.break_loop())

    def fail(self, branch: Branch, failed: needs.Failed, *, is_the_loops: bool = False) -> None:
        """A failure of the loop's own, such as in `collect`, is no pass's, and is not tolerated."""
        if (fork := branch.fork) is None:
            self.turn.next = failed
            return
        failure = branch.walker.strand.failure = failed.failure
        if branch.is_halted:
            return
        if has_tolerance(fork.loop) and not (is_the_loops or failure.reason in UNCATCHABLE):
            note_failed_pass(fork.loop, branch.index, failure.reason, failure.message)
            self._discard(branch)
        else:
            fork.loop.deciding_branch = branch.index
            for each in fork.descendants():
                self._halt(each, let_effect_settle=True)
        self._review(fork)

    # Forks

    def _review(self, fork: Fork) -> None:
        """Takes a fork as far as it can go, after anything has changed in it."""
        if fork.owner.is_halted:
            return
        if failure := fork.failure:
            if not any(map(_has_effect_in_flight, fork.descendants())):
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
        self._branches += 1
        try:
            branch.walker.begin_branch(fork.loop)
        except Fault as fault:
            self.fail(branch, failure_at(fork.loop.node.id, fault), is_the_loops=True)

    def _start_branches(self, fork: Fork) -> None:
        if self._branches + fork.loop.total > limits.MOST_STRANDS:
            most = f"a run may have {limits.MOST_STRANDS:,} branches and passes under way"
            fault = Fault(Reason.REASON_ITERATION_LIMIT, f"{most}. Lower a `concurrency` above it")
            self._close(fork)
            self._handle(fork.owner, fork.owner.walker.fail(fork.loop.visit, fault))
            return
        self.ready += reversed([fork.start() for _ in fork.loop.node.branches])
        self._branches += fork.loop.total

    def _settle(self, branch: Branch, block: Block | None) -> None:
        """A halted branch has taken its effect's answer. It reaches no further node."""
        strand = branch.walker.strand
        if block is not None:  # The effect has failed, or is to be sent again after a crash.
            self._handle(branch, block)
        elif not (strand.stack or strand.loops or strand.wait):
            self._finish(branch)
        while branch.fork and branch.fork.owner.is_halted:
            branch = branch.fork.owner
        assert branch.fork
        self._review(branch.fork)

    def _fail_owner(self, fork: Fork, failed: needs.Failed) -> None:
        owner, loop, failure = fork.owner, fork.loop, failed.failure
        if not owner.walker.catches(loop.visit, failure.reason):
            self.fail(owner, failed)
            return
        for index, strand in loop.branches.items():
            if strand.failure:
                note_failed_pass(loop, index, strand.failure.reason, strand.failure.message)
        self._close(fork)
        self._handle(owner, owner.walker.fail(loop.visit, Fault(failure.reason, failure.message)))

    def _close(self, fork: Fork) -> None:
        for branch in list(fork.live.values()):
            self._discard(branch)
        fork.owner.inner_fork = None
        self._hungry.pop(fork, None)

    # Stopping branches

    def _halt(self, branch: Branch, *, let_effect_settle: bool) -> None:
        branch.is_halted = True
        if not (wait := branch.walker.strand.wait) or not (entry := self.agenda.find(wait)):
            return
        is_effect = wait.kind == WAIT_KIND_EFFECT
        if self.turn.attend.pop(wait.visit.position, None) and is_effect:
            wait.kind = WAIT_KIND_RETRY  # The driver has not heard of it, so it was never sent.
        elif is_effect and let_effect_settle:
            return
        self.agenda.remove(wait)
        if is_effect and entry.answer and (entry.ends_at or wait.until) <= self._shared.now:
            branch.walker.move(entry.answer)  # What is known of it is not to be called unknown.
        elif wait.kind not in TIMED:
            self.turn.stop.append(wait)

    def _discard(self, branch: Branch) -> None:
        for each in list(branch.with_descendants()):
            self._halt(each, let_effect_settle=False)
            each.walker.abandon()
            self._branches -= 1
        if branch.fork:
            branch.fork.remove(branch, has_succeeded=False)


def _has_effect_in_flight(branch: Branch) -> bool:
    wait = branch.walker.strand.wait
    return wait is not None and wait.kind == WAIT_KIND_EFFECT
