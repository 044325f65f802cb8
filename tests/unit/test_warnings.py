"""Graphs that run, but can hardly do what their author meant."""

import pytest
from hypothesis import given, settings

from ripresa.names import word
from tests.support.flows import act, assign, graph, listen, log, validate
from tests.support.oracle import graphs, recursive_walk, spec_of

IF = {"condition": {"when": "input.x"}}
JOIN = {"join": {}}


def warnings(spec):
    findings = validate(spec)
    assert findings.errors == []
    return [(word(each, "reason"), each.node_id) for each in findings]


@pytest.mark.parametrize(
    ("when", "sets_first", "warned"),
    [
        ("vars.job.status != 'done'", False, True),
        ("steps.work.state != input.wanted and input.go", False, True),
        ("false", False, True),
        ("vars.job.status != 'done'", True, False),
        ("vars.job.status | default('new') != 'done'", False, False),
        ("not vars.job.status == 'done'", False, False),
        ("input.go or vars.job.status != 'done'", False, False),
        ("index == 0 or steps.work.more", False, False),
    ],
)
def test_a_repeat_that_can_never_start(when, sets_first, warned):
    spec = graph(
        "start>first first>again again.body>work work>keep",
        first=assign(job={}) if sets_first else log(),
        again={"repeat": {"when": when}},
        work=act(),
        keep=assign(job="{{ steps.work }}"),
    )
    assert warnings(spec) == [("repeat_never_starts", "again")] * warned


@pytest.mark.parametrize(
    ("wires", "warned"),
    [
        ("start>if if.then>a if.else>b a>meet b>meet", True),
        ("start>if if.then>a if.then>b a>meet b>meet", False),
        ("start>if if.then>a if.else>a start>b a>meet b>meet", False),
    ],
)
def test_a_join_that_can_never_fill(wires, warned):
    spec = graph(wires, a=log(), b=log(), meet=JOIN, **{"if": IF})
    assert warnings(spec) == [("join_never_fills", "meet")] * warned


@settings(max_examples=300)
@given(graphs())
def test_a_join_that_is_said_never_to_fill_is_never_visited(drawn):
    doomed = {id for reason, id in warnings(spec_of(*drawn)) if reason == "join_never_fills"}
    assert doomed.isdisjoint(recursive_walk(*drawn)[0])


def test_a_variable_that_nothing_sets():
    [finding] = validate(graph("start>a a>b", a=assign(total=1), b=log("{{ vars.totl }}")))
    assert finding.message == "no node sets `totl`; did you mean `total`?"


@pytest.mark.parametrize(
    ("inner", "body", "warned"),
    [
        ({"repeat": {"times": 30}}, log(), True),
        ({"foreach": {"items": str([0] * 30)}}, log(), True),
        ({"repeat": {"times": 20}}, log(), False),
        ({"repeat": {"times": 30, "until": "input.x"}}, log(), False),
        ({"repeat": {"times": 30}}, {"break": {}}, False),
    ],
)
def test_loops_that_are_certain_to_pass_the_visit_limit(inner, body, warned):
    spec = graph(
        "start>outer outer.body>inner inner.body>a",
        outer={"repeat": {"times": 20}},
        inner=inner,
        a=body,
    )
    assert warnings(spec) == [("visit_limit", "outer")] * warned


@pytest.mark.parametrize(
    ("wires", "message", "warned"),
    [
        ("start>if if.then>work if.else>tell", "{{ steps.work.id }}", True),
        ("start>if if.then>work if.else>tell", "{{ steps.work.id | default(0) }}", False),
        ("start>if if.then>work if.else>tell work>tell", "{{ steps.work.id }}", False),
        ("start>if if.then>work start>work if.else>tell", "{{ steps.work.id }}", False),
        ("start>if if.then>work if.then>tell", "{{ steps.work.id }}", False),
    ],
)
def test_a_read_of_a_node_on_the_other_side_of_a_choice(wires, message, warned):
    spec = graph(wires, **{"if": IF}, work=act(), tell=log(message))
    assert warnings(spec) == [("value_missing", "tell")] * warned


@pytest.mark.parametrize(
    ("wires", "warned"),
    [("paid.timeout>tell", True), ("paid>tell", False), ("paid>tell paid.timeout>tell", False)],
)
def test_a_read_of_a_signal_that_has_not_come(wires, warned):
    spec = graph(f"start>paid {wires}", paid=listen(), tell=log("{{ steps.paid.amount }}"))
    assert warnings(spec) == [("value_missing", "tell")] * warned
