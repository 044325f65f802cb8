"""Makes a failed run's continuation ready to be walked again."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from engine_service.core.faults import Fault, quote
from engine_service.core.instructions import Leave
from engine_service.core.needs import Cancelled, Failed
from engine_service.core.nodes.approval import Approval
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.node import LoopNode
from engine_service.core.outcomes import Outcome
from engine_service.core.paced import paced
from engine_service.core.steps import Step
from engine_service.core.walk.continuation import Continuation, FirstVisit, Strand, Visit, Wait
from engine_service.core.walk.undos import read_undo
from ripresa.v1.continuation_pb2 import WAIT_KIND_EFFECT, WAIT_KIND_RETRY, WAIT_KIND_SUBFLOW
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Failure


@dataclass
class Retry:
    """The failed steps stay, and each retry is a new visit."""

    state: Continuation
    # Why the run failed.
    reason: int
    now: datetime
    # The approvals and children that are still to be followed: not withdrawn, cancelled or deleted.
    standing: Container[str] = ()
    # The operator's choices, which hold only for the visit that failed the run. With `skip`, its
    # strand is left waiting for the effect's answer. Without `fresh_key`, an effect that may have
    # happened keeps its key and its request.
    skip: bool = False
    fresh_key: bool = False
    # The steps that this adds.
    steps: list[Step] = field(default_factory=list)

    def reopen(self) -> None:
        """Raises `Fault` if it is refused."""
        culprit, undoing = strand_at_fault(self.state), self.state.undoing
        if undoing:
            self._reopen_tree(undoing.runner, culprit)
            undoing.runner.stack.clear()  # It takes its next undo from the list instead.
        if not (undoing and undoing.ending):
            self._reopen_tree(self.state.root, culprit)

    def _reopen_tree(self, strand: Strand, culprit: Strand) -> None:
        """Another branch that cannot simply go on is left to fail the run again, by its name."""
        if strand is culprit:
            self._reopen(strand, self.reason, skip=self.skip, fresh_key=self.fresh_key)
        else:
            try:
                reason = strand.failure.reason if strand.failure else 0
                self._reopen(strand, reason, skip=False, fresh_key=False)
            except Fault:
                return
        strand.failed = strand.failure = None
        for loop in strand.loops:
            loop.deciding_branch = None
            for index, branch in loop.branches.items():
                self._reopen_tree(branch, culprit)
                if branch.failure and loop.deciding_branch is None:
                    loop.deciding_branch, strand.failure = index, branch.failure

    def _reopen(self, strand: Strand, reason: int, *, skip: bool, fresh_key: bool) -> None:
        visit = stopped_at(strand)
        if skip and not (visit and (isinstance(visit.node, EffectNode) or visit.node.is_undo)):
            raise refused("only an `http`, `action` or `notify` node can be skipped")
        is_effect = bool(visit and isinstance(visit.node, EffectNode))
        if strand.wait:
            self._go_on_waiting(strand, strand.wait, reason, skip=skip, fresh_key=fresh_key)
        elif visit is None:
            return
        elif isinstance(visit.node, Approval) and visit.subject_id:
            raise refused("a settled approval is never reopened; start a new run to ask again")
        elif skip:
            strand.wait = Wait(self._visit_again(strand, visit), WAIT_KIND_EFFECT, self.now)
        elif is_effect and visit.outcome != Outcome.NOT_HAPPENED and not fresh_key:
            strand.wait = Wait(self._under_the_same_key(strand, visit), WAIT_KIND_RETRY, self.now)
        elif visit.subject_id and visit.subject_id in self.standing:
            strand.wait = Wait(self._visit_again(strand, visit), WAIT_KIND_SUBFLOW, self.now)
            strand.wait.visit.subject_id = visit.subject_id
        elif not strand.loops or strand.loops[-1].visit is not visit:
            # A loop that is closed, and has made passes, failed only to keep its results.
            node = visit.node
            if isinstance(node, LoopNode) and node.body & strand.visited and not fresh_key:
                raise refused(
                    f"{quote(node.id)} has made all its passes, and starting it over would "
                    "repeat any effects under new keys. Ask for a fresh key to do so"
                )
            strand.push_again(visit)
        elif strand.loops[-1].passes and reason != Reason.REASON_REPEAT_EXHAUSTED:
            # The loop goes on where it was, since starting over would repeat its effects.
            strand.loops[-1].visit = self._visit_again(strand, visit)
        else:
            strand.close_loop()
            strand.push_again(visit)

    def _go_on_waiting(
        self, strand: Strand, wait: Wait, reason: int, *, skip: bool, fresh_key: bool
    ) -> None:
        """Nothing has failed in this strand: the run was abandoned, or another branch failed it."""
        visit = wait.visit
        if skip:
            wait.kind = WAIT_KIND_EFFECT
        is_made_anew = fresh_key and isinstance(visit.node, EffectNode)
        if is_made_anew or (_has_subject(visit) and visit.subject_id not in self.standing):
            strand.wait = None
            strand.push_again(visit)
            facts, variant = {"message": "it was given up"}, "" if reason else "stopped"
            self.steps.append(
                visit.step(self.now, Leave("", facts=facts, variant=variant), b"", reason)
            )

    def _visit_again(self, strand: Strand, failed: Visit) -> Visit:
        return self.state.begin_visit(strand, failed.node, self.now, failed.passes)

    def _under_the_same_key(self, strand: Strand, failed: Visit) -> Visit:
        if isinstance(failed.node, EffectNode) and failed.node.at_most_once:
            has = "has" if failed.outcome == Outcome.HAPPENED else "may have"
            raise refused(
                f"{quote(failed.node.id)} is `at_most_once`, and {has} happened. Skip it with its "
                "output, or ask for a fresh key to send it again"
            )
        visit = self._visit_again(strand, failed)
        visit.first_visit = FirstVisit(failed.first.position, failed.first.start)
        visit.outcome, visit.reached = failed.outcome, failed.reached
        return visit


def strand_at_fault(state: Continuation) -> Strand:
    """The one whose failure failed the run. If it was abandoned, the first that waits."""
    strand = state.root
    if state.undoing and (state.undoing.runner.failure or state.undoing.ending):
        return state.undoing.runner
    while strand.loops and (index := strand.loops[-1].deciding_branch) is not None:
        strand = strand.loops[-1].branches[index]
    return next((each for each in strand.with_branches() if stopped_at(each)), strand)


def has_undone(state: Continuation) -> bool:
    undoing = state.undoing
    return bool(undoing and undoing.is_final and undoing.done == undoing.due.count)


def children_of_undos(state: Continuation) -> set[str]:
    """Those that an undo has started, and those whose own undos the run is still to wait for."""
    undoing = state.begin_undoing()
    left = paced(undoing.due.lines()[undoing.done :])
    started = {visit.subject_id for _, visit in subjects(state)}
    return started | {read_undo(line).child_id for line in left}


def force_undos(state: Continuation, failure: Failure, now: datetime) -> list[str]:
    """Makes a failed run that holds its undos run them, and then fail as it has.

    Returns the children that hold undos of their own. It waits for them to undo first.
    """
    children = []
    for strand in state.root.with_branches():
        if (visit := strand.failed) and visit.subject_id and visit.outcome == Outcome.UNKNOWN:
            again = state.begin_visit(strand, visit.node, now, visit.passes)
            strand.wait, strand.failed = Wait(again, WAIT_KIND_SUBFLOW, now), None
            again.subject_id = visit.subject_id
            children.append(visit.subject_id)
    undoing = state.begin_undoing()
    undoing.is_forced = True
    if not isinstance(undoing.ending, Failed | Cancelled):
        undoing.ending = Failed(failure)
    return children


def stopped_at(strand: Strand) -> Visit | None:
    return strand.wait.visit if strand.wait else strand.failed


def subjects(state: Continuation) -> Iterator[tuple[Strand, Visit]]:
    """Each visit at which a strand has stopped, if it has asked an approval or started a child."""
    undoing = state.undoing
    strands = [] if undoing and undoing.ending else list(state.root.with_branches())
    for strand in [*strands, undoing.runner] if undoing else strands:
        if (visit := stopped_at(strand)) and _has_subject(visit):
            yield strand, visit


def _has_subject(visit: Visit) -> bool:
    """An agent's command is none. It outlasts its run's failure, and says itself how it ended."""
    return bool(visit.subject_id) and not isinstance(visit.node, EffectNode)


def refused(why: str) -> Fault:
    return Fault(Reason.REASON_RETRY_REFUSED, f"cannot retry the run: {why}")
