"""The stack machine that walks one strand.

A depth-first walk is most simply a recursive function, but Python's call stack cannot be stored.
So the nodes still to be reached lie on a stack of our own. Leaving a node pushes the targets of
its port in reverse, which gives the same order. So, between calls of `proceed`, the `Strand` is
all there is to know.
"""

from enum import Enum
from typing import assert_never

from msgspec import UNSET

from engine_service.core import instructions, needs
from engine_service.core.expressions.scope import Scope
from engine_service.core.faults import Fault
from engine_service.core.instructions import Leave
from engine_service.core.needs import Answer
from engine_service.core.outcomes import Interrupted, Outcome, Postponed
from engine_service.core.values import encode, write_value
from engine_service.core.walk import attempts
from engine_service.core.walk.bindings import Lines
from engine_service.core.walk.continuation import Loop, Straggler, Strand, Visit, Wait
from engine_service.core.walk.loops import Loops
from engine_service.core.walk.visits import failure_at
from ripresa.v1.continuation_pb2 import (
    WAIT_KIND_COMMAND,
    WAIT_KIND_DELAY,
    WAIT_KIND_EFFECT,
    WAIT_KIND_RETRY,
    WAIT_KIND_START,
)
from ripresa.v1.reason_pb2 import Reason

# The waits that only time ends.
TIMED = (WAIT_KIND_DELAY, WAIT_KIND_RETRY, WAIT_KIND_START)
# The waits for the answer to an attempt at an effect.
ATTEMPTS = (WAIT_KIND_EFFECT, WAIT_KIND_COMMAND)
_NO_PORT = Leave(port="")


class Exit(Enum):
    # The strand has no node left.
    DRAINED = 1
    # It has met a `break`, whose loop belongs to a strand above.
    BREAK = 2


# Why a strand cannot proceed by itself. A `Loop` is one that forks.
Block = Wait | Loop | Exit | needs.Succeeded | needs.Failed


class Walker(Loops):
    """Walks one strand."""

    def proceed(self, answer: Answer | None = None) -> Block | None:
        """Does one thing: ends a wait, ends a pass, or reaches a node."""
        strand = self.strand
        self.scope.now, self.scope.work = self._shared.now, 0
        try:
            if strand.wait:
                self.visit = strand.wait.visit
                return self._end_wait(strand.wait, answer)
            if strand.loops and len(strand.stack) == (loop := strand.loops[-1]).floor:
                self.visit = loop.visit
                if loop.node.forks:
                    return loop
                self._report_unfilled_joins(loop.node.id)
                self._end_pass(loop)
                return None
            return self._reach() if strand.stack else Exit.DRAINED
        except Fault as fault:
            return self.fail(self.visit, fault)

    def skip(self, wait: Wait, output: needs.Reply) -> None:
        """Ends an effect's wait with an operator's output. A fault is theirs, and is raised."""
        self.visit, self.scope.now, self.scope.work = wait.visit, self._shared.now, 0
        self._end_wait(wait, output)

    # Visits

    def _reach(self) -> Block | None:
        strand, shared = self.strand, self._shared
        node = shared.nodes[strand.stack.pop()]
        if node.id in strand.visited:
            return None
        if node.arrivals_needed > 1:
            strand.arrivals[node.id] = strand.arrivals.get(node.id, 0) + 1
            if strand.arrivals[node.id] < node.arrivals_needed:
                return None
        if shared.continuation.visits >= shared.bounds.visits:
            strand.stack.append(node.id)
            return failure_at(node.id, shared.bounds.too_many_visits())
        self.visit = shared.continuation.begin_visit(strand, node, shared.now, self.passes)
        return self._make(self.visit, node.visit(self.scope))

    def _make(self, visit: Visit, instruction: instructions.Instruction) -> Block | None:
        strand, shared = self.strand, self._shared
        match instruction:
            case Leave():
                self._leave(visit, instruction)
            case instructions.Assign():
                self._assign(visit, instruction)
            case instructions.Pause():
                shared.bounds.check_wait(instruction.until - shared.now)
                self._pause(visit, WAIT_KIND_DELAY, instruction.until)
            case instructions.Send():
                key, once = f"{shared.run_id}:{visit.first.position}", instruction.at_most_once
                effect = needs.Effect(
                    instruction.request, instruction.timeout, key, once, visit.reached
                )
                kind = WAIT_KIND_COMMAND if visit.subject_id else WAIT_KIND_EFFECT
                strand.wait = Wait(visit, kind, shared.now, need=effect)
                return strand.wait
            case needs.Question() | needs.Listen() | needs.Call():
                if not visit.durable:  # A cap that is lowered later fails no run that has parked.
                    shared.bounds.check_wait(instruction.until - shared.now)
                strand.wait = Wait(visit, instruction.kind, instruction.until, need=instruction)
                return strand.wait
            case instructions.EnterLoop():
                self._enter_loop(visit, instruction.items)
            case instructions.BreakLoop():
                self._leave(visit, _NO_PORT)
                return self.break_loop()
            case instructions.Finish():
                given = self.scope.vars if instruction.output is UNSET else instruction.output
                output = write_value("the output", given)
                self._leave(visit, _NO_PORT)
                return needs.Succeeded(output)
            case _:
                assert_never(instruction)
        return None

    def break_loop(self) -> Block | None:
        return self.leave_loop() if self.strand.loops else Exit.BREAK

    def leave_loop(self, port: str = "done") -> needs.Failed | None:
        self.scope.work = 0
        try:
            self._leave_loop(port)
        except Fault as fault:
            return self.fail(self.visit, fault)
        return None

    # Waits

    def _end_wait(self, wait: Wait, answer: Answer | None) -> Block | None:
        """Being woken proves nothing: only the time, or an answer, ends a wait."""
        visit, strand = wait.visit, self.strand
        if answer is None and wait.kind in TIMED and self._shared.now < wait.until:
            return wait
        strand.wait = None
        # A command outlasts a crash, so with no answer it is only looked for again.
        if wait.kind == WAIT_KIND_EFFECT or (wait.kind == WAIT_KIND_COMMAND and answer is not None):
            visit.subject_id = ""
            return self._end_attempt(visit, answer)
        if isinstance(answer, Fault):
            if isinstance(answer, needs.ChildFault) and answer.owes_undos:
                visit.outcome = Outcome.UNKNOWN
            if isinstance(answer, needs.ChildFault) and answer.was_stopped:
                return self.stop_at(visit, answer)  # That is no failure for a wire to catch.
            raise answer
        if answer is not None:
            self._conclude(visit, answer)
        elif strand.loops and strand.loops[-1].visit is visit:
            self._begin_pass(strand.loops[-1], may_pause=False)
        elif wait.kind in (WAIT_KIND_DELAY, WAIT_KIND_START):
            self._leave(visit, Leave())
        else:
            instruction = self._instruction_again(visit)
            if isinstance(instruction, needs.Question | needs.Listen):
                instruction.until = (
                    wait.until
                )  # It stays, even if the run is put on another version.
            return self._make(visit, instruction)
        return None

    def _instruction_again(self, visit: Visit) -> instructions.Instruction:
        # No other strand can change what this one reads. So at the visit's own time this is the
        # same instruction, and a repeated effect has the same request.
        self.scope.now = visit.first.start
        return visit.node.visit_again(self.scope)

    def _end_attempt(self, visit: Visit, answer: Answer | None) -> Block | None:
        now = self._shared.now
        if answer is None:
            attempts.note_crash(visit)
            return self._make(visit, self._instruction_again(visit))
        if isinstance(answer, Interrupted):
            attempts.note_crash(visit, answer.message)
        if isinstance(answer, Postponed):
            wait = self._pause(visit, WAIT_KIND_RETRY, now + answer.pause, answer.message)
            self._shared.continuation.park_for(wait)
        elif isinstance(answer, Fault):
            pause = attempts.note_failure(visit, self._instruction_again(visit), answer)
            self._pause(visit, WAIT_KIND_RETRY, now + pause, visit.node.discreet(answer).message)
        else:
            visit.outcome = Outcome.HAPPENED
            self._conclude(visit, answer)
        return None

    def _conclude(self, visit: Visit, answer: needs.Reply | needs.Verdict | needs.Silence) -> None:
        instruction = visit.node.conclude(answer)
        handed_over = answer.undos if isinstance(answer, needs.ChildReply) else b""
        if visit.node.undo or (handed_over and not visit.node.is_undo):
            self._leave_with_undo(visit, instruction, handed_over)
        else:
            self._leave(visit, instruction)

    # Branches

    def walker_for(self, loop: Loop, index: int, branch: Strand, outer_bytes: int) -> "Walker":
        own = self.scope
        item, shown = (loop.items[index], index) if loop.items else (own.item, own.index)
        variables, outputs = branch.variables.values, branch.outputs.values
        scope = Scope(own.input, variables, outputs, own.run, own.now, item, shown)
        passes = (*self.passes, (loop.node.id, index))
        walker = Walker(self._shared, branch, scope, passes, outer_bytes)
        walker.visit = loop.visit
        return walker

    def begin_branch(self, loop: Loop) -> None:
        """Raises `Fault` if the run has no room for its item."""
        self._keep_pass(loop)

    def end_branch(self, loop: Loop, index: int) -> None:
        """For a strand that has drained. Raises `Fault` if its result cannot be collected."""
        self._report_unfilled_joins(loop.node.id)
        if loop.node.branches:
            loop.results.append(b"%d" % index)
        elif loop.node.collect:
            self._collect(loop, [index, loop.node.collect.value(self.scope)])
        loop.succeeded += 1

    def walker_for_straggler(self, straggler: Straggler) -> "Walker":
        own, strand = self.scope, straggler.strand
        variables, outputs = strand.variables.values, strand.outputs.values
        scope = Scope(own.input, variables, outputs, own.run, own.now)
        scope.item, scope.index = straggler.item, straggler.index
        return Walker(self._shared, strand, scope, straggler.passes, 0)

    def cut_down_to_its_wait(self, copied: Strand) -> Straggler:
        """Takes its wait away, with a copy of what that reads: its parents are about to go on."""
        strand, wait = self.strand, self.strand.wait
        assert wait
        node = wait.visit.node
        reads = wait.kind in ATTEMPTS or node.undo  # A child has its input already.
        variables = strand.variables.copy_of(node.reads_vars if reads else (), copied.variables)
        outputs = strand.outputs.copy_of(node.reads_steps if reads else (), copied.outputs)
        self._shared.most_bytes += variables.size + outputs.size
        strand.wait, alone = None, Strand([], variables, outputs, wait=wait)
        return Straggler(alone, self.scope.item, self.scope.index, self.passes)

    def abandon(self, undos: Lines) -> None:
        """Ends every open visit of a strand that the walk goes on without, and takes its undos."""
        strand, now, stopped = self.strand, self._shared.now, Leave("", variant="stopped")
        steps = self._shared.turn.steps
        if (wait := strand.wait) and not (strand.loops and strand.loops[-1].visit is wait.visit):
            visit, reason, instruction = wait.visit, 0, stopped
            if wait.kind in ATTEMPTS:
                visit.outcome = max(visit.outcome, Outcome.UNKNOWN)
            if visit.outcome != Outcome.NOT_HAPPENED:
                message = attempts.for_operator(visit, "it was stopped before it had ended")
                reason = Reason.REASON_EFFECT_OUTCOME_UNKNOWN
                instruction = Leave("", facts={"message": message}, variant="stopped")
            steps.append(visit.step(now, instruction, b"", reason))
        self._keep_undo_in_doubt()
        undos.take_over(strand.undos)
        failure = strand.failure
        instruction = Leave("", facts={"message": failure.message}) if failure else stopped
        for loop in strand.loops:
            undos.take_over(loop.undos)
            if loop.visit is not strand.failed:
                steps.append(
                    loop.visit.step(now, instruction, b"", failure.reason if failure else 0)
                )
                steps[-1].progress = loop.progress
        strand.stack, strand.loops, strand.wait, strand.failed = [], [], None, None

    def end_run(self) -> needs.Succeeded:
        """For the root strand, once it has drained."""
        self._report_unfilled_joins("")
        return needs.Succeeded(encode(self.scope.vars))
