"""Orders of events that are rare in an engine, forced on the pure walk."""

import asyncio

import pytest

from engine_service.capacity.memory import LEAST_LIMIT, Account, Memory
from engine_service.core import needs
from engine_service.core.graph import compile_graph
from engine_service.core.outcomes import unanswered, unsent
from engine_service.core.walk import Walk, stored
from engine_service.core.walk.reopen import Retry
from engine_service.runtime.clock import Clock
from engine_service.runtime.driving.in_flight import InFlight
from ripresa.v1.reason_pb2 import Reason
from tests.support.flows import assign, call, chain, end, graph, listen, log, parallel, post
from tests.support.walking import START, USUAL, begin, dump, reloaded

URL = "https://example.com/"
OK = needs.Reply({"status": 200})
WINNERS = end("{{ steps.race.finished }}")


def undoable(**fields):
    return post(URL, **fields) | {"undo": post(URL)}


def refusal():
    return unsent(Reason.REASON_CONNECTION_FAILED, "refused", final=True)


class ByHand:
    """Drives a walk, and gives its waits the news that the test says."""

    def __init__(self, spec):
        self.graph = compile_graph(spec)
        self.walk = begin(self.graph)
        self.advance()

    def advance(self, **how):
        """`asked` is what its turns hand out: each wait by its node, or `node.undo`."""
        self.asked, self.waits = [], getattr(self, "waits", {})
        while True:
            turn, how = self.walk.advance(START, **how), {}
            for wait in turn.attend.values():
                self.asked.append(wait.visit.node.id + ".undo" * wait.visit.node.is_undo)
                self.waits[self.asked[-1]] = wait
                if isinstance(wait.need, needs.Listen):
                    self.walk.tell(wait, needs.NotYet(wait.until), START)
            if not isinstance(turn.next, needs.GoOn | needs.Checkpoint):
                self.ending = turn.next
                return

    def tell(self, **news):
        for name, each in news.items():
            self.walk.tell(self.waits[name.replace("_", ".")], each, START)
        self.advance()

    def retry(self):
        Retry(self.walk.continuation, self.ending.failure.reason, START).reopen()
        self.walk = reloaded(self.walk, self.graph, None, USUAL, START)
        self.advance()


def test_a_large_value_that_is_dropped_and_then_comes_again_is_stored_again():
    flow = graph(
        "start>poll poll.body>get get>use use>go",
        poll={"repeat": {"times": 2}},
        get=post(URL),
        use=log("{{ steps.get.status }}"),
        go=listen(),
    )
    hand, rows = ByHand(flow), []
    page = needs.Reply({"status": 200, "body": "x" * 100_000})
    for news in ({"get": page}, {"go": needs.Signalled({})}, {"get": page}):
        hand.tell(**news)
        snapshot = stored.snapshot(hand.walk.continuation)
        rows = [row for row in rows if row.number not in snapshot.dropped_prefixes]
        rows += snapshot.new_parts
    state = stored.load(snapshot.continuation, hand.graph, rows)
    assert state.root.outputs.values["get"] == page.output


def test_a_nudge_outlasts_a_checkpoint():
    flow = graph(
        "start>fork fork.branch>go fork.branch>get get>each each.body>note",
        fork=parallel(),
        go=listen(),
        get=post(URL),
        each={"repeat": {"times": 100}},
        note=log("{{ index }}"),
    )
    hand = ByHand(flow)
    hand.walk.work_in_a_turn = -1
    hand.walk.tell(hand.waits["get"], OK, START)
    assert isinstance(hand.walk.advance(START).next, needs.Checkpoint)
    hand.advance(is_nudged=True)
    assert hand.asked == ["go"]


def test_a_signal_that_a_loser_leaves_unread_is_looked_for_by_another_branch():
    flow = graph(
        "start>fork fork.branch>race fork.branch>other race.branch>get race.branch>go",
        fork=parallel(),
        race=parallel(need=1),
        get=post(URL),
        go=listen(),
        other=listen(),
    )
    hand = ByHand(flow)
    hand.tell(get=OK, go=needs.Signalled({}, id=1))
    assert hand.asked == ["other"]


def test_a_race_that_settles_under_a_failure_has_one_winner_after_the_retry():
    flow = graph(
        "start>fork fork.branch>race fork.branch>bad race.branch>a race.branch>b fork.done>done",
        fork=parallel(),
        race=parallel(need=1),
        a=undoable(),
        b=undoable(),
        bad=post(URL),
        done=WINNERS,
    )
    flow.on_failure = "ON_FAILURE_HOLD"
    hand = ByHand(flow)
    hand.tell(bad=refusal())
    hand.tell(b=OK)
    hand.tell(a=OK)
    hand.retry()
    assert sorted(hand.asked) == ["a.undo", "bad"]
    hand.tell(a_undo=OK, bad=OK)
    assert hand.ending.output == b'["b"]'


def test_a_failure_that_settles_after_a_losers_undo_has_failed_is_not_passed_over():
    flow = graph(
        "start>race race.branch>a a>never race.branch>b race.done>pay pay>done",
        race=parallel(need=1),
        a=undoable(),
        never=listen(),
        b=post(URL),
        pay=post(URL, at_most_once=True),
        done=end(1),
    )
    hand = ByHand(flow)
    hand.tell(a=OK)
    hand.tell(b=OK)
    hand.tell(a_undo=refusal())
    hand.tell(pay=unanswered(Reason.REASON_EFFECT_TIMEOUT, "no answer"))
    assert hand.ending.failure.reason == Reason.REASON_UNDO_FAILED
    hand.retry()
    hand.tell(a_undo=OK)
    assert isinstance(hand.ending, needs.Failed)
    assert hand.ending.failure.node_id == "pay"


@pytest.mark.parametrize("is_withheld", [False, True])
def test_a_cancelled_run_finds_out_what_a_crash_left_in_doubt(is_withheld):
    hand = ByHand(chain(a=post(URL) | {"undo": post(URL + "{{ steps.a.status }}")}))
    for is_leaving in (True, False) if is_withheld else (False,):
        hand.walk = reloaded(hand.walk, hand.graph, None, USUAL, START)
        hand.walk.cancel()
        hand.advance()
        assert hand.asked == ["a"]
        if is_leaving:
            hand.walk.withhold(hand.waits["a"], START)
    hand.tell(a=OK)
    hand.tell(a_undo=OK)
    assert isinstance(hand.ending, needs.Cancelled)


def test_work_that_replaces_other_work_for_a_wait_leaves_no_memory_counted():
    async def mail():
        return needs.NotYet(START)

    async def main():
        memory, wait = Memory(LEAST_LIMIT), ByHand(chain(go=listen())).waits["go"]
        with Account(memory, 1, None, 0):
            in_flight = InFlight(Clock(START))
            for _ in range(2):
                in_flight.add(wait, mail)
                in_flight.start()
                await asyncio.sleep(0)
            assert len(in_flight.take_ended()) == 1
        return memory.used_part

    assert asyncio.run(main()) == 0


def test_the_inputs_of_children_that_have_started_are_neither_held_nor_made_again():
    flow = graph(
        "start>big big>race race.branch>each race.branch>get each.body>child",
        big=assign(text="x" * 10_000),
        race=parallel(need=1),
        each={"foreach": {"items": "[1, 2, 3]", "concurrency": 3}},
        child=call("child", input="{{ vars.text }}"),
        get=listen(),
    )
    hand = ByHand(flow)
    for is_resumed in (False, True):
        if is_resumed:
            hand.walk = reloaded(hand.walk, hand.graph, None, USUAL, START)
            hand.advance()
        assert sorted(hand.asked) == ["child", "child", "child", "get"]
        children = [wait for wait in hand.walk.waits if wait.visit.node.id == "child"]
        for wait in [] if is_resumed else children:
            hand.walk.attach(wait, f"run {wait.visit.position}")
        assert [wait.need for wait in children] == [None] * 3
    hand.tell(get=needs.Signalled({}))
    assert len(hand.walk.waits) == 3
    # One is the variable, and one the run's output.
    assert dump(hand.walk.continuation).count(b"x" * 10_000) == 2


def test_losers_that_read_one_large_value_share_one_copy_of_it():
    flow = graph(
        "start>big big>each each.body>race race.branch>slow race.branch>fast",
        big=post(URL),
        each={"foreach": {"items": str(list(range(40)))}},
        race=parallel(need=1),
        slow=post(URL) | {"undo": post(URL + "{{ steps.big.body | length }}")},
        fast=post(URL),
    )
    hand, rows = ByHand(flow), []
    hand.tell(big=needs.Reply({"body": "x" * 500_000}))
    for _ in range(40):
        hand.tell(fast=OK)
        rows += (snapshot := stored.snapshot(hand.walk.continuation)).new_parts
    assert sum(len(row.data) for row in rows) + len(snapshot.continuation) < 1_100_000
    assert stored.parse_whole(snapshot.continuation, rows).ByteSize() < 600_000
    state = stored.load(snapshot.continuation, hand.graph, rows)
    assert (len(state.undoing.losers), sum(map(len, state.texts())) < 1_100_000) == (40, True)
    hand.walk = Walk(hand.graph, "run", {}, USUAL, START, state)
    hand.advance()
    hand.tell(slow=OK)
    assert hand.waits["slow.undo"].need.request.url.name == "500000"
    assert stored.snapshot(state)[1:] == ([], set())
