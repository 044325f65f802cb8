"""What follows from the outcomes of an effect's attempts, on the pure walk."""

import json
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_service.core import needs
from engine_service.core.faults import Fault, short_name
from engine_service.core.graph import compile_graph
from engine_service.core.outcomes import Postponed, bad_status, spoiled, unanswered, unsent
from engine_service.core.times import ZERO
from engine_service.core.walk import Walk, stored
from engine_service.core.walk.reopen import Retry
from ripresa.v1.reason_pb2 import Reason
from tests.support.flows import assign, chain, end, graph, post
from tests.support.walking import START, USUAL, begin, need_of

URL = "https://example.com/charges"
RETRY = {"attempts": 3, "backoff": "1s"}
ANSWERS = {
    "ok": lambda: needs.Reply({"status": 200}),
    "unsent": lambda: unsent(Reason.REASON_CONNECTION_FAILED, "unsent"),
    "unprepared": lambda: Fault(Reason.REASON_CONNECTION_NOT_FOUND, "unprepared"),
    "postponed": lambda: Postponed("later", timedelta(seconds=1)),
    "timeout": lambda: unanswered(Reason.REASON_EFFECT_TIMEOUT, "timeout"),
    "cut": lambda: spoiled(Reason.REASON_CONNECTION_FAILED, "cut", {"status": 200}),
    "crash": lambda: None,
    "withheld": lambda: None,
} | {
    str(code): lambda code=code: bad_status(code, str(code), {"status": code}, ZERO)
    for code in (301, 402, 408, 409, 429, 500)
}
SURELY_NOT = {"unsent", "unprepared", "postponed", "withheld", "402", "429"}


class Driven:
    """A run that is stored and loaded before every turn, on a clock that never stands still."""

    def __init__(self, spec):
        self.graph, self.now, self.sent = compile_graph(spec), START, []
        self.walk = begin(self.graph)

    def go(self, *answers):
        """Goes on until the run ends, or asks for one attempt more than there are answers."""
        left, answer = list(answers), None
        while True:
            self.reload()
            self.now += timedelta(minutes=1)
            if answer:
                self.walk.tell(*self.walk.waits, answer, self.now)
            self.turn, answer = self.walk.advance(self.now), None
            self.need = need_of(self.turn)
            if isinstance(self.need, needs.Succeeded | needs.Failed):
                assert not left
                return self
            if isinstance(self.need, needs.Effect):
                if not left or left[0] == "withheld":
                    self.walk.withhold(*self.walk.waits, self.now)
                if not left:
                    return self
                self.sent.append((self.need.idempotency_key, self.need.request.body))
                answer = ANSWERS[each]() if isinstance(each := left.pop(0), str) else each

    def reload(self, change=lambda message: None):
        change(message := stored.as_message(self.walk.continuation))
        state = stored.load(message.SerializeToString(), self.graph)
        self.walk = Walk(self.graph, "run", {}, USUAL, self.now, state)

    def retry(self, fresh_key=False):
        reason = self.need.failure.reason if isinstance(self.need, needs.Failed) else 0
        Retry(self.walk.continuation, reason, self.now, fresh_key=fresh_key).reopen()
        return self

    @property
    def output(self):
        return json.loads(self.need.output)

    @property
    def format(self):
        return stored.as_message(self.walk.continuation).format


def charge(**fields):
    return post(URL, body="{{ now }}", **fields)


def handled(**fields):
    done = end("{{ steps.call.error.reason }} {{ steps.call.error.outcome }}")
    return Driven(graph("start>call call.error>done", call=charge(**fields), done=done))


def forget_outcomes(message):
    """As an engine writes it that knows nothing of them."""
    visit = message.wait.visit if message.HasField("wait") else message.failed
    visit.ClearField("outcome")


@pytest.mark.parametrize("sensitive", [False, True])
@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ("402", "http_status not_happened"),
        ("unsent 429 unsent", "connection_failed not_happened"),
        ("postponed postponed postponed withheld unprepared", "connection_not_found not_happened"),
        ("409", "http_status unknown"),
        ("unsent 409", "http_status unknown"),
        ("301", "http_status unknown"),
        ("timeout 402", "http_status unknown"),
        ("500 unsent unsent", "connection_failed unknown"),
        ("timeout 409 409", "http_status unknown"),
        ("crash 402", "http_status unknown"),
        ("crash withheld postponed unprepared", "connection_not_found unknown"),
        ("cut timeout 402", "http_status happened"),
    ],
)
def test_a_flow_reads_the_outcome_of_all_attempts(answers, expected, sensitive):
    assert handled(retry=RETRY, sensitive=sensitive).go(*answers.split()).output == expected


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ("unsent 429 timeout", "effect_outcome_unknown unknown"),
        ("withheld crash", "effect_outcome_unknown unknown"),
        ("500", "http_status unknown"),
        ("408", "http_status unknown"),
        ("cut", "connection_failed happened"),
    ],
)
def test_at_most_once_tries_again_only_what_surely_did_not_happen(answers, expected):
    assert handled(retry=RETRY, at_most_once=True).go(*answers.split()).output == expected


def test_a_loop_that_catches_an_effects_failure_shows_its_outcome():
    flow = graph(
        "start>each each.body>call each.error>done",
        each={"foreach": {"items": "[1]"}},
        call=charge(),
        done=end("{{ steps.each.error.outcome }}"),
    )
    assert Driven(flow).go("timeout").output == "unknown"


@settings(max_examples=150)
@given(st.lists(st.sampled_from(sorted(ANSWERS.keys() - {"ok"})), max_size=8), st.booleans())
def test_whatever_may_have_happened_is_repeated_exactly_or_not_at_all(answers, once):
    run = Driven(chain(call=charge(retry=RETRY, at_most_once=once)))
    for answer in answers:
        if isinstance(run.go(answer).need, needs.Failed):
            try:
                run.retry()
            except Fault:
                assert once
                break
    first_doubt = next((at for at, each in enumerate(answers) if each not in SURELY_NOT), None)
    if first_doubt is None:
        assert len(run.sent) == len(answers)
    else:
        times = 1 if once else len(answers) - first_doubt
        assert run.sent[first_doubt:] == [run.sent[first_doubt]] * times


@pytest.mark.parametrize(
    ("answers", "fresh_key", "says"),
    [("402", False, "402"), ("unsent", False, "unsent"), ("500", True, "outcome unknown: 500")],
)
def test_a_new_key_comes_with_a_new_request(answers, fresh_key, says):
    run = Driven(chain(call=charge())).go(*answers.split())
    assert run.need.failure.message == says
    (key, body), (new_key, new_body) = run.retry(fresh_key).go("402").sent
    assert (key == new_key, body == new_body, run.need.failure.message) == (False, False, "402")


def test_an_effect_whose_output_did_not_fit_keeps_its_key():
    large = needs.Reply("x" * 1_500_000)
    run = Driven(chain(a=charge(), b=charge(), done=end("{{ steps.a == steps.b }}")))
    failure = run.go(large, large).need.failure
    assert failure.message.startswith("sent and accepted: the run's state takes")
    assert run.retry().go("ok").sent[1] == run.sent[2]


def test_a_loop_that_could_not_keep_its_results_starts_over_only_on_request():
    deep = json.loads("[" * 127 + "]" * 127)
    flow = graph(
        "start>each each.body>call",
        each={"foreach": {"items": "[1]", "collect": "steps.call"}},
        call=charge(),
    )
    assert Driven(flow).go(needs.Reply(deep)).need.failure.node_id == "each"
    with pytest.raises(Fault, match="has made all its passes"):
        Driven(flow).go(needs.Reply(deep)).retry()
    assert Driven(flow).go(needs.Reply(deep)).retry(fresh_key=True).go("ok").output == {}


@pytest.mark.parametrize("fresh_key", [False, True])
def test_a_run_given_up_in_the_middle_of_an_effect_keeps_its_key_too(fresh_key):
    run = Driven(chain(call=charge(retry=RETRY))).go("timeout").retry(fresh_key).go("ok")
    assert len(set(run.sent)) == 1 + fresh_key


def test_an_effect_with_no_outcome_on_record_may_have_happened():
    failed = Driven(chain(call=charge())).go("402")
    failed.reload(forget_outcomes)
    assert len(set(failed.retry().go("ok").sent)) == 1

    once = Driven(chain(call=charge(at_most_once=True))).go("timeout")
    once.reload(forget_outcomes)
    with pytest.raises(Fault, match="may have happened"):
        once.retry()

    for at_most_once, expected in ((False, "unknown"), (True, "not_happened")):
        parked = handled(retry=RETRY, at_most_once=at_most_once).go("unsent")
        parked.reload(forget_outcomes)
        assert parked.go("402").output == f"http_status {expected}"


def test_the_newer_format_is_written_only_while_an_older_engine_would_change_the_key():
    run = Driven(chain(a=charge(), b=charge())).go("timeout")
    assert [run.format, run.retry().format, run.go("ok").format] == [1, 2, 1]


def test_a_bug_after_an_effect_fails_the_run_and_the_effect_is_not_sent_again(monkeypatch):
    flow = graph(
        "start>each each.body>call call>note each.error>done",
        each={"foreach": {"items": "[1]"}},
        call=charge(),
        note=assign(n=1),
        done=end("caught"),
    )
    run = Driven(flow)
    with monkeypatch.context() as patch:
        patch.setattr(run.graph.nodes["note"], "visit", lambda _: [][0])
        failed = run.go("ok").need
    assert (short_name(failed.failure.reason), type(run.turn.bug)) == ("internal", IndexError)
    assert (run.retry().go().output, len(run.sent)) == ({"n": 1}, 1)
