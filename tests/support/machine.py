"""Drives the real walk through a graph of `branching.py`, against one of its worlds."""

import json
import os
from datetime import timedelta

from engine_service.core import needs
from engine_service.core.walk import Walk
from engine_service.core.walk.continuation import Continuation
from engine_service.core.walk.reopen import Retry
from ripresa.v1.reason_pb2 import Reason
from tests.support.walking import START, USUAL, reloaded, verdict

# For a longer search: `SEEDS=5000 pytest …`.
SEEDS = range(int(os.environ.get("SEEDS", "150")))
TICK = timedelta(microseconds=1)


class Machine:
    """Drives the real walk. With `crashes`, half of all turns begin from the stored bytes."""

    def __init__(self, graph, world, crashes=None, cancel_after=None):
        self.steps, self.now = [], START
        # By idempotency key: the node, its passes and the body.
        self.requests, self.undos = {}, {}
        # The order in which effects and undos were `sent`, and then `done` or `refused`.
        self.log = []
        self._cancel_time = cancel_after and START + cancel_after
        self._graph, self._world, self._crashes, self._open = graph, world, crashes, {}
        self._walk = Walk(graph, "run", {}, USUAL, START, Continuation.fresh(graph, START))
        self._go_on()

    def retry(self, world):
        self._reload()
        Retry(self._walk.continuation, self.ending.failure.reason, self.now).reopen()
        self._reload()
        self._world = world
        self._go_on()

    def _reload(self):
        self._walk, self._open = reloaded(self._walk, self._graph, {}, USUAL, self.now), {}

    def _go_on(self):
        crashes = self._crashes
        for _ in range(100_000):
            turn = self._walk.advance(self.now)
            self.steps += turn.steps
            if isinstance(turn.next, needs.Ending):
                self.ending = turn.next
                return
            self._attend(turn)
            if crashes and crashes.random() < 0.5:
                self._reload()
                self._walk.work_in_a_turn = crashes.choice([-1, Walk.work_in_a_turn])
            elif not self._answer() and turn.next is None:
                times = [*map(self._due, self._open.values()), self._walk.wake_time]
                self.now = min(filter(None, [*times, self._cancel_time]))
                if self.now == self._cancel_time:
                    self._walk.cancel()
                    self._cancel_time = None
                self._answer()
        raise AssertionError("the walk does not end")

    @property
    def output(self):
        return json.loads(self.ending.output) if isinstance(self.ending, needs.Succeeded) else None

    def _due(self, wait):
        visit = wait.visit
        return visit.start + self._world.microseconds(visit.node.id, visit.passes) * TICK

    def _attend(self, turn):
        for wait in turn.stop:
            self._open.pop(wait.visit.position, None)
        for position, wait in turn.attend.items():
            self._open[position], need = wait, wait.need
            if isinstance(need, needs.Effect):
                sent = (wait.visit.node.id, wait.visit.passes, need.request.body)
                by_key = self.undos if wait.visit.node.is_undo else self.requests
                assert by_key.setdefault(need.idempotency_key, sent) == sent
                self._note("sent", wait.visit)
            elif self._due(wait) > self.now:
                self._walk.attach(wait, f"approval {position}")
                self._walk.tell(wait, needs.NotYet(wait.until), self.now)

    def _note(self, what, visit):
        self.log.append((what, visit.node.is_undo, (visit.node.id, visit.passes)))

    def _answer(self):
        due = [wait for wait in self._open.values() if self._due(wait) <= self.now]
        for wait in due:
            node = wait.visit.node
            agrees = self._world.agrees(node.id, wait.visit.passes)
            if node.is_undo:
                agrees = not self._world.undos_fail
            answer = verdict("approved" if agrees else "rejected")
            if isinstance(wait.need, needs.Effect):
                failure = needs.NodeFault(Reason.REASON_HTTP_STATUS, "no")
                answer = needs.Reply({"status": 200}) if agrees else failure
                self._note("done" if agrees else "refused", wait.visit)
            self._walk.tell(self._open.pop(wait.visit.position), answer, self._due(wait))
        return bool(due)

    def events(self):
        """In the oracle's terms. Without the visits, as a failed run leaves some of them open."""
        for id, passes, body in self.requests.values():
            variables, steps = json.loads(body)
            replies = sorted(id for id, output in steps.items() if "status" in output)
            yield "request", id, passes, [variables, replies]
        for step in self.steps:
            if step.kind in ("foreach", "parallel") and step.port:
                summary = json.loads(step.output)
                summary.pop("error", None)
                summary["failures"] = [each["index"] for each in summary["failures"]]
                yield step.port, step.node_id, step.passes, summary
