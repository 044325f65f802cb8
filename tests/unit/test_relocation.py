"""What a move allows and what it refuses, rule by rule."""

import json
from contextvars import copy_context
from datetime import timedelta

import pytest

from engine_service.core import needs
from engine_service.core.graph import compile_graph
from engine_service.core.outcomes import bad_status
from engine_service.core.pacing import PACER, Pacer
from ripresa.names import word
from tests.support.flows import act, ask, assign, chain, delay, end, graph, log, parallel, post
from tests.support.relocating import Run

URL = "http://example.com"
PAY, WAIT, JOIN = post(URL), delay("1h"), {"join": {}}


def choice(when):
    return {"condition": {"when": when}}


YES, NO = choice("input.n == 1"), choice("input.n == 2")


class World:
    def __init__(self, *failing):
        self.failing = failing

    def agrees(self, id, _):
        return id not in self.failing

    def microseconds(self, *_):
        return 1


def each(items="[1, 2, 3]", **fields):
    return {"foreach": {"items": items, **fields}}


def parked(spec, at="wait", passes=None, failing=()):
    """A run that waits at that node, in that pass of its innermost loop."""

    def is_there(run):
        return any(id == at and passes in (None, its and its[-1][1]) for id, its in run.waits_at)

    return Run(compile_graph(spec), World(*failing), {"n": 1}).go_on(is_there)


def found(run, spec, **options):
    findings = run.move(compile_graph(spec), **options)
    return [f"{word(it, 'severity')} {word(it, 'reason')} {it.node_id}" for it in findings]


def sent(run):
    return [id for id, _, _ in run.requests.values()]


LINE = chain(pay=PAY, wait=WAIT, ship=PAY)
LOOP = "start>each each.body>pay pay>wait"
FORK = "start>both both.branch>pay pay>wait both.branch>other"
BRANCHES = {"both": parallel(), "pay": PAY, "wait": WAIT, "other": delay("2h")}


@pytest.mark.parametrize(
    ("new", "finding"),
    [
        (chain(pay=PAY, ship=PAY), "place_changed wait"),
        (chain(pay=PAY, wait=ask(), ship=PAY), "place_changed wait"),
        (graph("start>pay pay.error>wait", pay=PAY, wait=WAIT), "place_changed wait"),
        (graph("start>each each.body>wait", each=each(), wait=WAIT), "place_changed wait"),
        (chain(wait=WAIT, pay=PAY, ship=PAY), "place_changed pay"),
        (chain(pay=PAY, ship=PAY, wait=WAIT), "node_skipped ship"),
        (chain(check=ask(), pay=PAY, wait=WAIT), "node_skipped check"),
        (
            graph("start>big big.else>wait big.then>check", big=NO, check=ask(), wait=WAIT),
            "node_skipped check",
        ),
        (
            graph("start>new start>wait new>both wait>both", new=PAY, wait=WAIT, both=JOIN),
            "join_never_fills both",
        ),
        (chain(new=PAY, wait=WAIT, done=end("{{ steps.new.status }}")), "value_missing done"),
        (chain(new=assign(x=1), wait=WAIT, done=end("{{ vars.x }}")), "value_missing done"),
        (chain(new=assign(x=1), wait=WAIT, big=choice("vars.x > 0")), "value_missing big"),
        (chain(wait=WAIT, done=end("{{ input.coupon }}")), "value_missing done"),
        (chain(pay=PAY, wait=WAIT, done=end("{{ steps.pay.body_base64 }}")), "value_missing done"),
    ],
)
def test_what_would_strand_a_run_is_an_error_at_its_node(new, finding):
    run = parked(LINE)
    assert [each for each in found(run, new) if "error" in each] == [f"error {finding}"]
    assert sent(run.go_on()) == ["pay", "ship"]


def test_the_wires_that_are_still_to_be_followed_are_those_of_the_new_version():
    run = parked(graph("start>wait start>old", wait=WAIT, old=PAY))
    new = graph("start>note note>wait note>new wait>next", note=log(), wait=WAIT, next=PAY, new=PAY)
    assert found(run, new) == ["warning node_skipped note"]
    assert found(run, new) == []
    assert sent(run.go_on()) == ["next", "new"]


def test_a_new_join_counts_the_wires_that_the_run_has_come_along():
    run = parked(graph("start>pay start>wait", pay=PAY, wait=WAIT))
    wires = "start>pay start>wait pay>both wait>both both>ship"
    assert found(run, graph(wires, pay=PAY, wait=WAIT, both=JOIN, ship=PAY)) == []
    assert sent(run.go_on()) == ["pay", "ship"]


def test_a_join_at_the_start_of_an_open_loops_body_does_not_hinder_a_move():
    wires = "start>each each.body>both each.body>pay pay>both both>wait"
    spec = graph(wires, each=each(), pay=PAY, both=JOIN, wait=WAIT)
    assert found(parked(spec), spec) == []


def test_an_approval_on_a_way_that_the_run_did_not_take_is_not_behind_it():
    run = parked(graph("start>if if.then>wait", **{"if": YES}, wait=WAIT))
    new = graph("start>if if.then>wait if.else>check", **{"if": YES}, wait=WAIT, check=ask())
    assert found(run, new) == []


def test_a_node_behind_the_run_that_is_now_of_another_kind_has_not_been_done():
    done = end("{{ steps.check.status }}")
    run = parked(chain(check=PAY, wait=WAIT, done=done))
    assert found(run, chain(check=ask(), wait=WAIT)) == ["error node_skipped check"]
    assert found(run, chain(check=act(), wait=WAIT, done=done)) == [
        "error value_missing done",
        "warning node_skipped check",
    ]


@pytest.mark.parametrize(
    ("wires", "nodes"),
    [
        ("start>each each.body>check each.done>wait", {"each": each(), "check": log()}),
        (
            "start>race race.branch>soon race.branch>check race.done>wait",
            {"race": parallel(need=1), "soon": delay(0), "check": ask()},
        ),
    ],
)
def test_an_approval_that_nobody_has_decided_may_not_come_behind_the_run(wires, nodes):
    run = parked(graph(wires, **nodes, wait=WAIT))
    new = graph(wires, **nodes | {"check": ask()}, wait=WAIT)
    if "race" in nodes:
        assert found(run, new) == []
        new = chain(check=ask(), wait=WAIT)
    assert found(run, new) == ["error node_skipped check"]


def test_an_output_that_was_hidden_and_never_read_is_gone_even_with_a_default():
    secret, reader = post(URL, sensitive=True), end("{{ steps.pay.status | default(0) }}")
    run = parked(chain(pay=secret, wait=WAIT))
    assert found(run, chain(pay=secret, wait=WAIT, done=reader)) == ["error value_missing done"]
    # Nor does it come back by way of a version that reads it only behind the run.
    behind = {"pay": secret, "note": log("{{ steps.pay.status }}"), "wait": WAIT}
    assert found(run, chain(**behind)) == ["warning node_skipped note"]
    assert found(run, chain(**behind, done=reader)) == ["error value_missing done"]


@pytest.mark.parametrize(
    ("read", "findings"),
    [
        ("{{ vars.y * 2 }}", ["error value_missing done"]),
        ("{{ vars.y | default(0) }} and {{ vars.y }}", ["error value_missing done"]),
        ("{{ vars.y | default(0) * 2 }}", []),
        ("{{ vars.y.z if vars.y is defined else 0 }}", []),
    ],
)
def test_a_variable_that_a_finished_node_now_sets_needs_a_default(read, findings):
    run = parked(chain(first=assign(x=1), wait=WAIT))
    assert found(run, chain(first=assign(x=1, y=2), wait=WAIT, done=end(read))) == findings


def test_a_read_is_not_new_for_the_key_above_it_being_renamed():
    run = parked(chain(wait=WAIT, done=end({"code": "{{ input.coupon }}"})))
    assert found(run, chain(wait=WAIT, done=end({"coupon": "{{ input.coupon }}"}))) == []


def test_a_missing_input_behind_a_condition_is_only_a_warning():
    new = graph(
        "start>wait wait>if if.then>done", wait=WAIT, **{"if": NO}, done=end("{{ input.x }}")
    )
    assert found(parked(LINE), new) == ["warning value_missing done"]


def test_an_effect_that_was_done_is_not_brought_back_two_versions_later():
    run = parked(LINE)
    assert found(run, chain(wait=WAIT)) == []
    assert found(run, chain(wait=WAIT, pay=PAY)) == ["error place_changed pay"]


def test_a_loop_goes_on_in_its_pass_and_later_passes_take_the_whole_new_body():
    run = parked(graph(LOOP, each=each(), pay=PAY, wait=WAIT), passes=1)
    tell = post(URL, body="{{ [steps.each.item, steps.pay.status] }}")
    wires = "start>each each.body>first first>pay pay>wait wait>tell"
    new = graph(wires, each=each(), first=PAY, pay=PAY, wait=WAIT, tell=tell)
    assert found(run, new) == ["warning node_skipped first"]
    assert sent(run.go_on()) == ["pay", "pay", "tell", "first", "pay", "tell"]
    told = [json.loads(body) for id, _, body in run.requests.values() if id == "tell"]
    assert told == [[2, 200], [3, 200]]


@pytest.mark.parametrize(
    "loop",
    [
        each("[4]"),
        each(collect="item"),
        each(concurrency=2),
        each(tolerate=1),
        {"repeat": {"times": 3}},
    ],
)
def test_a_loop_may_not_change_under_its_passes(loop):
    run = parked(graph(LOOP, each=each(), pay=PAY, wait=WAIT), passes=1)
    assert found(run, graph(LOOP, each=loop, pay=PAY, wait=WAIT)) == ["error place_changed each"]


def test_a_collect_may_not_read_what_this_pass_has_skipped():
    run = parked(graph(LOOP, each=each(collect="item"), pay=PAY, wait=WAIT), passes=0)
    wires, loop = "start>each each.body>new new>wait", each(collect="steps.new.status")
    assert "error value_missing each" in found(run, graph(wires, each=loop, new=PAY, wait=WAIT))


def test_a_pass_may_not_miss_an_effect_even_if_later_passes_make_it():
    nodes = {"each": each(), "pay": PAY, "wait": WAIT}
    run = parked(graph("start>each each.body>wait wait>pay", **nodes), passes=0)
    assert found(run, graph(LOOP, **nodes)) == ["error node_skipped pay"]


def test_steps_that_do_not_name_their_pass_are_enough():
    """The first release wrote none."""
    nodes = {"each": each(), "if": YES, "pay": PAY, "wait": WAIT}
    wires = "start>each each.body>if each.body>wait if.then>pay wait>pay"
    run = parked(graph(wires, **nodes), passes=1)
    for step in run.steps:
        step.passes = ()
    assert found(run, graph(wires + " wait>ship", **nodes, ship=PAY)) == []
    assert sent(run.go_on()) == ["pay", "pay", "ship", "pay", "ship"]


def test_an_effect_of_earlier_passes_may_not_come_after_the_loop():
    run = parked(
        graph("start>each each.body>wait wait>pay", each=each(), pay=PAY, wait=WAIT), passes=1
    )
    new = graph("start>each each.body>wait each.done>pay", each=each(), pay=PAY, wait=WAIT)
    assert found(run, new) == ["error place_changed pay"]


def test_an_approval_added_to_a_loop_that_is_over_is_behind_the_run():
    run = parked(graph("start>each each.body>pay each.done>wait", each=each(), pay=PAY, wait=WAIT))
    wires = "start>each each.body>check check.approved>pay each.done>wait"
    new = graph(wires, each=each(), check=ask(), pay=PAY, wait=WAIT)
    assert found(run, new) == ["error node_skipped check"]


@pytest.mark.parametrize(
    ("wires", "changed", "finding"),
    [
        (FORK + " both.branch>third", {"third": PAY}, "both"),
        (FORK, {"both": parallel(need=1)}, "both"),
        ("start>both both.branch>other both.branch>pay pay>wait", {}, "wait"),
        ("start>both both.branch>wait both.branch>other other>pay", {}, "pay"),
    ],
)
def test_branches_may_not_change_under_a_run(wires, changed, finding):
    run = parked(graph(FORK, **BRANCHES))
    assert found(run, graph(wires, **BRANCHES | changed)) == [f"error place_changed {finding}"]


def test_each_branch_goes_on_along_its_new_wires():
    run = parked(graph(FORK, **BRANCHES))
    new = graph(
        FORK + " wait>ship other>mail both.done>done",
        **BRANCHES,
        ship=PAY,
        mail=PAY,
        done=end("{{ steps.pay.status }}"),
    )
    assert found(run, new) == []
    assert (run.go_on().output, sent(run)) == (200, ["pay", "ship", "mail"])


@pytest.mark.parametrize("changed", [post(URL, body="new"), post(URL, at_most_once=True)])
def test_an_effect_in_doubt_keeps_its_key_unless_its_request_has_changed(changed):
    same, given_up = (parked(chain(pay=PAY), at="pay") for _ in range(2))
    assert found(same, chain(pay=post(URL, timeout="5s"))) == []
    assert len(same.go_on().requests) == 1
    assert found(given_up, chain(pay=changed)) == ["error request_changed pay"]
    assert found(given_up, chain(pay=changed), fresh_key=True) == []
    assert len(given_up.go_on().requests) == 2


@pytest.mark.parametrize(("body", "keys"), [("old", 1), ("new", 2)])
def test_a_changed_request_does_not_get_the_key_under_which_the_old_was_refused(body, keys):
    retry = {"attempts": 2, "backoff": "1h"}
    run = Run(compile_graph(chain(pay=post(URL, body="old", retry=retry))), World("pay"))
    run.failure = lambda: bad_status(429, "later", {}, timedelta())
    due = run.go_on(lambda run: run.walk.may_park).walk.wake_time
    assert found(run, chain(pay=post(URL, body=body, retry=retry))) == []
    assert (run.walk.wake_time, run.walk.may_park) == (due, True)
    assert run.go_on().ending.failure.message.endswith("(attempt 2)")
    assert len(run.requests) == keys


def test_a_retry_with_a_fresh_key_moves_a_run_in_which_several_passes_are_in_doubt():
    def paying(url):
        pay = post(url) | {"undo": PAY}
        spec = graph("start>each each.body>pay", each=each(concurrency=3), pay=pay)
        spec.on_failure = "ON_FAILURE_HOLD"
        return spec

    run, new = Run(compile_graph(paying(URL)), World("pay")), paying(f"{URL}/mended")
    run.failure = lambda: bad_status(502, "no", {}, timedelta())
    assert set(found(run.go_on(), new, fresh_key=True)) == {"error request_changed pay"}
    assert found(run, new, fresh_key=True, overrules_failure=True) == []
    run.world = World()
    assert (run.retry(fresh_key=True).go_on().output, len(run.requests)) == ({}, 6)


def test_a_run_that_failed_on_a_mistake_is_retried_on_the_version_that_mends_it():
    run = parked(chain(pay=PAY, ship=post(URL, body="{{ input.m }}")))
    assert isinstance(run.ending, needs.Failed)
    assert found(run, chain(pay=PAY, ship=post(URL, body="{{ input.n }}"), done=end(1))) == []
    assert (run.retry().go_on().output, sent(run)) == (1, ["pay", "ship"])


def test_an_undo_that_is_added_behind_the_run_is_a_warning():
    new = chain(pay=PAY | {"undo": PAY}, wait=WAIT, ship=PAY | {"undo": PAY})
    assert found(parked(LINE), new) == ["warning never_applies pay"]


def test_a_key_that_reads_the_event_is_not_worked_out_again():
    start = {"trigger": {"event": "paid", "key": "{{ event.id }}"}}
    assert found(parked(chain(wait=WAIT)), chain(start=start, wait=WAIT)) == []


def test_ten_times_the_nodes_ahead_take_ten_times_the_work_to_check():
    class Paces(Pacer):
        count = 0

        def pace(self):
            self.count += 1

    def work(count):
        """Each node reads a variable that the one before it sets."""
        nodes = {f"n{n}": assign(**{f"v{n + 1}": f"{{{{ vars.v{n} }}}}"}) for n in range(count)}
        spec = chain(wait=WAIT, first=assign(v0=1), **nodes)
        run, new, context = parked(spec), compile_graph(spec), copy_context()
        context.run(PACER.set, paces := Paces())
        assert not list(context.run(run.move, new))
        return paces.count

    assert work(300) < 12 * work(30)
