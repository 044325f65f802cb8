"""Drives the pure walk a little at a time, so that it can be put on another version in between."""

import json
from datetime import timedelta

from engine_service.core import needs
from engine_service.core.walk import Walk, stored
from engine_service.core.walk.relocation import History, Relocation
from engine_service.core.walk.reopen import Retry, stopped_at, strand_at_fault
from ripresa.v1.reason_pb2 import Reason
from tests.support.walking import START, USUAL, begin, dump, reloaded, verdict

TICK = timedelta(microseconds=1)


class Run:
    """`world` says whether each call succeeds, and how long it takes."""

    def __init__(self, graph, world, input=None):
        self.graph, self.world, self.input = graph, world, input or {}
        self.steps, self.now, self.ending = [], START, None
        # By idempotency key: the node, its passes and the body.
        self.requests = {}
        self.failure = lambda: needs.NodeFault(Reason.REASON_HTTP_STATUS, "no")
        self.walk, self._open = begin(graph, self.input), {}

    def turn(self):
        """Returns whether the run has come to rest: only time can move it on."""
        turn = self.walk.advance(self.now)
        self.steps += turn.steps
        if isinstance(turn.next, needs.Succeeded | needs.Failed):
            self.ending = turn.next
            return True
        for wait in turn.stop:
            self._open.pop(wait.visit.position, None)
        for position, wait in turn.attend.items():
            self._open[position], need = wait, wait.need
            if isinstance(need, needs.Effect):
                sent = (wait.visit.node.id, wait.visit.passes, need.request.body)
                assert self.requests.setdefault(need.idempotency_key, sent) == sent
            elif self._due(wait) > self.now:
                self.walk.attach(wait, f"approval {position}")
                self.walk.tell(wait, needs.NotYet(wait.until), self.now)
        return not self._answer() and turn.next is None

    def go_on(self, until=lambda run: False):
        """To its end, or until it rests and `until` holds."""
        for _ in range(100_000):
            if self.turn():
                if self.ending or until(self):
                    return self
                self.let_time_pass()
        raise AssertionError("the walk does not end")

    def let_time_pass(self):
        self.now = min(filter(None, [*map(self._due, self._open.values()), self.walk.wake_time]))
        self._answer()

    def reload(self):
        self.walk, self._open = reloaded(self.walk, self.graph, self.input, USUAL, self.now), {}

    def move(self, new, *, overrules_failure=False, **options):
        """Gives the findings. After an error the run is as it was."""
        state = stored.load(dump(self.walk.continuation), self.graph)
        history = History(state, self.graph, new)
        history.add(sorted(self.steps, key=lambda step: step.position))
        if overrules_failure:
            options["overruled"] = stopped_at(strand_at_fault(state))
        relocation = Relocation(state, self.graph, new, history, USUAL, self.now, **options)
        relocation.carry_out(self.walk.scope)
        if not relocation.findings.errors:
            relocation.record(1, 2, ["olga"], ["ada"])
            self.steps += relocation.steps
            self.graph, self.walk = new, Walk(new, "run", self.input, USUAL, self.now, state)
            self.reload()
        return relocation.findings

    def retry(self, **options):
        self.reload()
        Retry(self.walk.continuation, self.ending.failure.reason, self.now, **options).reopen()
        self.ending = None
        self.reload()
        return self

    @property
    def waits_at(self):
        return sorted((wait.visit.node.id, wait.visit.passes) for wait in self.walk.waits)

    @property
    def visits(self):
        steps = sorted(self.steps, key=lambda step: step.position)
        return [step.node_id for step in steps if step.is_visit]

    @property
    def output(self):
        assert isinstance(self.ending, needs.Succeeded), self.ending
        return json.loads(self.ending.output)

    def _due(self, wait):
        visit = wait.visit
        return visit.start + self.world.microseconds(visit.node.id, visit.passes) * TICK

    def _answer(self):
        due = [wait for wait in self._open.values() if self._due(wait) <= self.now]
        for wait in due:
            agrees = self.world.agrees(wait.visit.node.id, wait.visit.passes)
            answer = verdict("approved" if agrees else "rejected")
            if not isinstance(wait.need, needs.Question):
                answer = needs.Reply({"status": 200}) if agrees else self.failure()
            self.walk.tell(self._open.pop(wait.visit.position), answer, self._due(wait))
        return bool(due)
