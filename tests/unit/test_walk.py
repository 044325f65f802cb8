from datetime import timedelta

import pytest

from engine_service.core import needs
from engine_service.core.faults import Fault
from engine_service.core.graph import compile_graph
from engine_service.core.limits import Limits
from engine_service.core.outcomes import bad_status
from engine_service.core.walk import Walk, stored
from ripresa.v1 import continuation_pb2
from ripresa.v1.reason_pb2 import Reason
from tests.support.flows import ask, assign, chain, delay, end, graph, log, post
from tests.support.walking import START, begin, dump, need_of, reloaded, verdict, walk

URL = "https://example.com/orders"


def each(items="input.items", **fields):
    return {"foreach": {"items": items, **fields}}


def busy(_id, _need, after=0):
    return bad_status(503, "busy", {"status": 503}, timedelta(seconds=after))


@pytest.mark.parametrize(
    ("seconds", "durable"),
    [
        ([29], [False]),
        ([30], [False]),
        ([31], [True]),
        ([90], [True]),
        ([20, 10, 1, 30], [False, False, True, False]),
    ],
)
def test_pauses_sleep_in_place_until_they_add_up_to_over_30_seconds(seconds, durable):
    walked = walk(chain(**{f"d{index}": delay(each) for index, each in enumerate(seconds)}))
    assert [step.durable for step in walked.steps[1:]] == durable
    assert walked.seconds == sum(seconds)


def test_a_walk_that_is_woken_early_asks_for_the_same_wait_again():
    for flow in (chain(pause=delay("1d")), chain(pause=ask(deadline="1d"))):
        current, later = begin(compiled := compile_graph(flow)), START + timedelta(hours=23)
        first = need_of(current.advance(START)), current.wake_time
        current = reloaded(current, compiled, {}, Limits(), later)
        assert (need_of(current.advance(later)), current.wake_time) == first


def test_a_step_records_the_time_that_passed_and_not_the_time_that_was_asked():
    current = begin(compile_graph(chain(pause=delay("1m"))))
    current.advance(START)
    [step] = current.advance(START + timedelta(minutes=5)).steps
    assert step.end - step.start == timedelta(minutes=5)


@pytest.mark.parametrize(
    ("until", "seconds"), [("2030-01-01T03:00:00+02:00", 3600), ("2029-01-01T00:00:00Z", 0)]
)
def test_a_delay_until_a_time(until, seconds):
    assert walk(chain(pause={"delay": {"until": until}})).seconds == seconds


@pytest.mark.parametrize(
    ("node", "value", "reason"),
    [
        (delay("{{ input.v }}"), "31d", "value_out_of_range"),
        (delay("{{ input.v }}"), -1, "value_out_of_range"),
        (delay("{{ input.v }}"), "soon", "field_invalid"),
        ({"delay": {"until": "{{ input.v }}"}}, "2030-03-01T00:00:00Z", "value_out_of_range"),
        ({"delay": {"until": "{{ input.v }}"}}, "2030-01-02T00:00:00", "field_invalid"),
        (ask(deadline="{{ input.v }}"), "31d", "value_out_of_range"),
        (each("input.v"), "text", "expression_failed"),
        (each("input.w"), [], "value_missing"),
        ({"condition": {"when": "input.v"}}, 1, "expression_failed"),
        (post("{{ input.v }}"), "file:///etc/hosts", "field_invalid"),
        (post(URL + "/{{ input.v }}/x"), "..", "field_invalid"),
        (post(URL, headers={"x": "{{ input.v }}"}), "a\r\nb: c", "field_invalid"),
    ],
)
def test_a_value_that_does_not_fit_fails_its_node(node, value, reason):
    walked = walk(chain(it=node), {"v": value})
    assert (walked.reason, walked.failure.node_id) == (reason, "it")


def test_set_reads_every_value_from_the_state_before_it():
    flow = chain(a=assign(x=1, y=2), swap=assign(x="{{ vars.y }}", y="{{ vars.x }}"))
    assert walk(flow).output == {"x": 2, "y": 1}


def test_a_copy_of_vars_does_not_change_with_vars():
    flow = chain(a=assign(x=1), b=assign(old="{{ vars }}"), c=assign(x=2))
    assert walk(flow).output == {"x": 2, "old": {"x": 1}}


def test_a_pass_forgets_the_last_one_and_the_last_stays_readable():
    flow = graph(
        "start>each each.body>first first.then>say each.done>done",
        each=each(collect="steps.say is defined"),
        first={"condition": {"when": "index != 1"}},
        say=log("{{ item }}"),
        done=end("{{ [steps.each, steps.say.message] }}"),
    )
    summary = {"passes": 3, "results": [True, False, True]}
    assert walk(flow, {"items": ["a", "b", "c"]}).output == [summary, "c"]


def test_item_is_the_outer_loops_again_after_an_inner_loop():
    flow = graph(
        "start>rows rows.body>cells cells.body>again again.body>say rows.done>done",
        rows=each(collect="[item, index, steps.say.message]"),
        cells=each("item"),
        again={"repeat": {"times": 2}},
        say=log("{{ item }}{{ index }}"),
        done=end("{{ steps.rows.results }}"),
    )
    assert walk(flow, {"items": [["a", "b"]]}).output == [[["a", "b"], 0, "b1"]]


def test_a_list_that_is_too_long_fails_before_its_first_pass_and_cannot_be_caught():
    flow = graph("start>each each.body>say each.error>oops", each=each(), say=log(), oops=log())
    walked = walk(flow, {"items": list(range(101))})
    assert (walked.reason, walked.visits) == ("iteration_limit", ["start", "each"])
    assert len(walk(flow, {"items": list(range(101))}, limits=Limits(passes=101)).visits) == 103


@pytest.mark.parametrize(("nodes", "fits"), [(499, True), (500, False)])
def test_a_run_may_make_500_visits(nodes, fits):
    walked = walk(chain(**{f"n{index}": log() for index in range(nodes)}))
    assert len(walked.steps) == 500
    assert walked.output == {} if fits else walked.reason == "visit_limit"


def test_the_innermost_loop_with_an_error_wire_takes_a_failure():
    flow = graph(
        "start>outer outer.body>inner inner.body>bad inner.body>never outer.error>done",
        outer=each("[1, 2]"),
        inner=each("[1, 2]"),
        bad=assign(x="{{ input.absent }}"),
        never=log(),
        done=end("{{ steps.outer.error }}"),
    )
    walked = walk(flow)
    assert walked.visits == ["start", "outer", "inner", "bad", "done"]
    assert [step.port for step in walked.steps] == ["ok", "error", "", "", ""]
    assert walked.output == {
        "reason": "value_missing",
        "message": "set.values.x: input.absent is missing",
    }


def test_a_switch_port_called_error_catches_nothing():
    switch = {"switch": {"cases": [{"when": "1 / (run.id | length * 0) > 1", "port": "error"}]}}
    assert walk(graph("start>s s.error>a", s=switch, a=log())).reason == "expression_failed"


def test_a_state_that_outgrows_its_limit_fails_and_the_failure_can_be_handled():
    flow = graph(
        "start>each each.body>say each.error>done",
        each=each("[1, 2, 3]"),
        say=assign(a="{{ input.text }}", b="{{ input.text }}", c="{{ input.text }}"),
        done=end("{{ steps.each.error }}"),
    )
    error = walk(flow, {"text": "x" * 900_000}).output
    assert error["reason"] == "payload_too_large"
    assert "2 MiB" in error["message"]


def test_a_value_cannot_grow_without_bound_in_size_or_depth():
    for growth in ("[vars.v, vars.v]", "[[[[vars.v]]]]"):
        flow = graph(
            "start>init init>again again.body>grow",
            init=assign(v="x"),
            again={"repeat": {"times": 100}},
            grow=assign(v=f"{{{{ {growth} }}}}"),
        )
        assert walk(flow).reason == "payload_too_large"


def test_a_heavy_walk_stops_for_checkpoints():
    flow = chain(**{f"n{index}": log("{{ input }}") for index in range(30)})
    current = begin(compile_graph(flow), "x" * 1_000_000)
    assert (turn := current.advance(START)).next == needs.Checkpoint()
    assert len(turn.steps) < 12


def test_retries_double_their_pause_and_send_the_same_request_under_the_same_key():
    flow = chain(call=post(URL, body="{{ now }}", retry={"attempts": 4, "backoff": "10s"}))
    walked = walk(flow, answer=busy)
    effects = [need for need in walked.needs if isinstance(need, needs.Effect)]
    assert effects == [effects[0]] * 4
    assert (walked.seconds, walked.visits, walked.reason) == (70, ["start", "call"], "http_status")
    assert walked.steps[1].durable


@pytest.mark.parametrize(("after", "seconds"), [(45, 45), (31 * 86_400, 0)])
def test_a_retry_honours_retry_after_or_is_not_made(after, seconds):
    flow = chain(call=post(URL, retry={"attempts": 2}))
    assert walk(flow, answer=lambda *call: busy(*call, after)).seconds == seconds


@pytest.mark.parametrize("withheld", [False, True])
def test_an_at_most_once_effect_is_sent_after_a_restart_only_if_it_was_withheld(withheld):
    compiled = compile_graph(chain(call=post(URL, at_most_once=True)))
    current = begin(compiled)
    effect = need_of(current.advance(START))
    if withheld:
        current.withhold(*current.waits, START)
    state = stored.load(dump(current.continuation), compiled)
    need = need_of(Walk(compiled, "run", {}, Limits(), START, state).advance(START))
    if withheld:
        assert need == effect
    else:
        assert need.failure.reason == Reason.REASON_EFFECT_OUTCOME_UNKNOWN


def test_a_skipped_approval_takes_neither_port_and_says_so():
    flow = graph("start>q q.approved>a q.rejected>b", q=ask(), a=log(), b=log())
    walked = walk(flow, answer=lambda *_: verdict("skipped", timed_out=True))
    assert walked.visits == ["start", "q"]
    assert (walked.steps[1].port, walked.steps[1].variant) == ("", "skipped_at_deadline")
    assert walked.seconds == 7 * 86_400


def test_the_continuation_leaves_out_the_input_and_outputs_that_nothing_reads():
    flow = chain(a=log("unread"), b=log("wanted"), pause=delay("1d"), c=log("{{ steps.b }}"))
    current = begin(compile_graph(flow), {"secret": 1})
    current.advance(START)
    data = dump(current.continuation)
    assert [word in data for word in (b"wanted", b"unread", b"secret")] == [True, False, False]


@pytest.mark.parametrize(
    "data",
    [
        b"\xff\xff",
        b"",
        continuation_pb2.Continuation(format=99).SerializeToString(),
        continuation_pb2.Continuation(format=1, stack=["stranger"]).SerializeToString(),
    ],
)
def test_a_continuation_that_cannot_be_read_is_never_walked(data):
    with pytest.raises(Fault) as raised:
        stored.load(data, compile_graph(chain()))
    assert raised.value.reason == Reason.REASON_CONTINUATION_UNREADABLE
