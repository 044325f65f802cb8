"""What a graph shows to be wrong is said on save, and reasonable flows hear nothing."""

import pytest
from hypothesis import given, settings

from engine_service.core import needs
from engine_service.core.faults import Fault
from engine_service.core.graph import compile_graph
from engine_service.core.outcomes import FailedAttempt, Outcome
from ripresa.names import word
from ripresa.v1.reason_pb2 import Reason
from tests.support.flows import (
    act,
    ask,
    assign,
    call,
    chain,
    delay,
    end,
    graph,
    listen,
    log,
    post,
    trigger,
    validate,
)
from tests.support.oracle import graphs, recursive_walk, spec_of
from tests.support.walking import walk

URL = "https://example.com"
GET, JOIN, IF = post(URL), {"join": {}}, {"condition": {"when": "input.x"}}
EACH = {"foreach": {"items": "input.list", "collect": "item"}}


def found(spec):
    return [(word(each, "severity"), word(each, "reason"), each.field) for each in validate(spec)]


def said(spec):
    [finding] = validate(spec)
    return f"{word(finding, 'severity')}: {finding.message}"


def when(source):
    return {"condition": {"when": source}}


def cases(*sources):
    return {"switch": {"cases": [{"when": each, "port": "a"} for each in sources]}}


@pytest.mark.parametrize(
    ("node", "field", "words"),
    [
        (when("'yes'"), "condition.when", "it gives text, not true or false"),
        (when("input.list | length"), "condition.when", "it gives a number"),
        (cases("input.a ~ 'x'"), "switch.cases[0].when", "it gives text"),
        ({"repeat": {"until": "5"}}, "repeat.until", "it gives a number"),
        ({"foreach": {"items": "'a,b'"}}, "foreach.items", "it gives text, not a list"),
        ({"foreach": {"items": "{'a': input.a}"}}, "foreach.items", "it gives an object"),
        (log("{{ 1 / 0 }}"), "log.message", "zero"),
        (delay("1M"), "delay.duration", "1M"),
        (delay("{{ [input.a] }}"), "delay.duration", "it gives a list, not a duration"),
        ({"delay": {"until": "{{ input.a | length }}"}}, "delay.until", "use `duration`"),
        (listen("{{ ['a', 'b'] }}"), "signal.name", "a list, not text"),
        (listen("{{ [input.a] }}"), "signal.name", "a list, not text"),
        (listen("{{ null }}"), "signal.name", "null, not text"),
        (call("{{ null }}"), "subflow.flow", "null, not text"),
        (act("{{ {'a': input.a} }}"), "action.command", "an object, not text"),
        (post(URL, connection="{{ [input.a] }}"), "http.connection", "a list, not text"),
        (ask("{{ [input.a] }}"), "approval.title", "a list, not text"),
        (ask(approvers=["{{ [['ada']] }}"]), "approval.approvers[0]", "a list, not text"),
        (ask(description="x" * 70_000), "approval", "the limit is 64 KiB"),
    ],
)
def test_a_field_that_is_sure_to_fail(node, field, words):
    [finding] = validate(chain(it=node))
    assert (word(finding, "severity"), finding.field) == ("error", field)
    assert words in finding.message


@pytest.mark.parametrize("value", [["a"], {"a": 1}, None])
def test_a_name_that_turns_out_to_be_no_text_fails_at_the_visit(value):
    name = "{{ input.x }}"
    for node in (listen(name), call(name), act(name), act(server=name), ask(name)):
        walked = walk(chain(it=node), {"x": value})
        assert (walked.reason, walked.failure.message[-8:]) == ("field_invalid", "not text")
    with pytest.raises(Fault, match=r"trigger\.key: it gave .*, not text"):
        compile_graph(chain(start=trigger(key=name))).trigger.admit({"x": value})


def test_a_number_is_a_name_and_a_log_shows_anything():
    assert compile_graph(chain(start=trigger(key="{{ input }}"))).trigger.admit(7) == "7"
    assert walk(chain(it=log("{{ input }}")), [1]).steps[1].facts == {"message": "[1]"}


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (assign(a={"{{ input.sku }}": 1}), '"{{ {input.sku: input.count} }}"'),
        (post(URL, body=[{"{{ input.sku }}": 1}]), "the key `{{ input.sku }}` is used as plain"),
        (post(URL, query={"{{ input.sku }}": 1}), "the key `{{ input.sku }}` is used as plain"),
        (act(arguments={"{{ input.sku }}": 1}), "the key `{{ input.sku }}` is used as plain"),
        (assign(a="input.amount"), "write `{{ input.amount }}`"),
        (assign(a="{{ input.a + 1 }}\n"), "write `>-`"),
        (post(URL, body={"a": ["{{ {'b': {'c': input.a}} }}\n"]}), "write `>-`"),
        (act(arguments={"a": "{{ input.a }}\n"}), "write `>-`"),
        (ask(approvers=["{{ input.team }}\n"]), "write `>-`"),
        (log("Hello ${input.name}"), "write `{{ input.name }}`"),
        (post(URL + "/{input.id}"), "write `{{ input.id }}`"),
        (when("input.a == '{{ input.b }}'"), "write just `input.b`"),
        (when("'status' == 'paid'"), "always false"),
        (cases("input.a", "input.a"), "so does `cases[0]`"),
        (cases("true", "input.a"), "so does `cases[0]`"),
        (ask(deadline="1h", remind_every="1d"), "no reminder is sent"),
        ({"foreach": {"items": "input"}}, "wire its `body` port"),
        ({"foreach": {"items": str([0] * 101), "collect": "1"}}, "fails after 100 passes"),
        ({"repeat": {"when": "true"}}, "nothing ends this loop"),
        (assign(a=1, b="{{ vars.a }}"), "as they were before it"),
    ],
)
def test_a_field_that_can_hardly_be_meant(node, words):
    message = said(chain(it=node))
    assert message.startswith("warning")
    assert words in message


@pytest.mark.parametrize(
    "node",
    [
        assign(a="input.csv", b="item.created", c="${{ input.price }}", d="{ user { id } }"),
        assign(n="{{ vars.n | default(0) + 1 }}"),
        assign(a="{{ input.a | tojson }}\n", b="{{ input.a }} {{ input.b }}\n"),
        log("{{ input.a }}\n"),
        assign(a="{{ {input.sku: input.count} }}", b="{{ '{{ input.a }}' }}"),
        when("input.a and not input.b"),
        when("input.flags | first"),
        when("{{ true }}"),
        cases("input.a", "true"),
        {"foreach": {"items": "input.a or []", "collect": "item"}},
        listen("paid-{{ input.id }}", deadline="{{ input.days * 86400 }}"),
        ask("{{ input.id }}", approvers=["{{ input.team }}", "ada"], quorum=3, remind_every="1d"),
    ],
)
def test_a_reasonable_field(node):
    assert found(chain(it=node)) == []


@pytest.mark.parametrize(
    ("node", "path", "words"),
    [
        (GET, "bdy", "error: `steps.x` has no `bdy`; did you mean `body`?"),
        (GET, "id", "it has status, headers, body"),
        (GET, "error.outcome", "warning: `steps.x` never holds an `error`"),
        (ask(), "outcom", "did you mean `outcome`?"),
        (assign(n=1), "n", "read what it sets from `vars`"),
        (delay(1), "until", "holds nothing"),
        (GET, "body.anything", None),
        (GET, "body_base64", None),
        (GET, "body_error", None),
        (ask(), "decisions[0].form", None),
        (act(), "anything", None),
        (listen(), "error", None),
        (call("other"), "anything", None),
    ],
)
def test_the_keys_of_a_step(node, path, words):
    spec = chain(x=node, it=log(f"{{{{ steps.x.{path} }}}}"))
    assert words in said(spec) if words else found(spec) == []


@pytest.mark.parametrize(
    ("inside", "after", "words"),
    [
        ("steps.x.item", "steps.x.results", None),
        ("steps.x.index", "steps.keep.error.reason", None),
        ("1", "steps.x.error.mesage", "an `error` has no `mesage`"),
        ("[steps.x.itm.a, steps.x.itm.b]", "1", "did you mean `item`?"),
        ("steps.x.results", "1", "no `results` during a pass"),
        ("1", "steps.x.item", "no `item` once the loop is over"),
    ],
)
def test_the_keys_of_a_loop(inside, after, words):
    spec = graph(
        "start>x x.body>keep x.done>say x.error>say",
        x=EACH,
        keep=assign(a=f"{{{{ {inside} }}}}"),
        say=log(f"{{{{ {after} }}}}"),
    )
    assert words in said(spec) if words else found(spec) == []


@pytest.mark.parametrize(
    ("rest", "source", "severity"),
    [
        ({"additionalProperties": False}, "input.other", "error"),
        ({}, "input.amont", "warning"),
        ({}, "input.other", None),
        ({}, "[input.amount, input.amounts]", None),
        ({"additionalProperties": False, "patternProperties": {"^o": {}}}, "input.other", None),
    ],
)
def test_the_keys_of_the_input(rest, source, severity):
    schema = {"properties": {"amount": {}}, **rest}
    spec = chain(start=trigger(input_schema=schema), it=log(f"{{{{ {source} }}}}"))
    assert found(spec) == ([(severity, "reference_unknown", "log.message")] if severity else [])


def test_a_variable_that_is_set_only_later():
    assert "set only later, by `b`" in said(chain(a=log("{{ vars.n }}"), b=assign(n=1)))
    assert not found(graph("start>l l.body>a a>b", l=EACH, a=log("{{ vars.n }}"), b=assign(n=1)))


@pytest.mark.parametrize(
    ("wires", "warned"),
    [
        ("start>say say>a say>b", True),
        ("start>say start>b say>a", True),
        ("start>a start>say a.approved>b", False),
        ("start>say start>a say>a a.rejected>b", False),
    ],
)
def test_one_port_wired_to_two_waits(wires, warned):
    spec = graph(wires, say=log(), a=ask(), b=listen())
    assert found(spec) == [("warning", "waits_take_turns", "id")] * warned


@pytest.mark.parametrize(
    ("wires", "sorry", "warned"),
    [
        ("start>a start>b a>meet b>meet a.error>sorry", log(), True),
        ("start>a start>b a>meet b>meet a.error>sorry", {"end": {"fail": "no"}}, False),
        ("start>a start>b a>sorry a.error>sorry sorry>meet b>meet", log(), False),
        ("start>a a>b a>meet b>meet a.error>sorry", log(), False),
        ("start>a start>b a>meet b>meet meet>sorry", log(), False),
    ],
)
def test_a_join_that_a_failure_would_leave_unfilled(wires, sorry, warned):
    spec = graph(wires, a=GET, b=log(), meet=JOIN, sorry=sorry)
    assert found(spec) == [("warning", "join_may_not_fill", "join")] * warned


def test_an_unfilled_join_leaves_a_step_in_each_pass_that_it_lacked_a_wire():
    spec = graph(
        "start>each each.body>a each.body>b a>meet b>meet a.error>sorry",
        each=EACH,
        a=GET,
        b=log(),
        meet=JOIN,
        sorry=log(),
    )
    refusal = FailedAttempt(Reason.REASON_HTTP_STATUS, "400", Outcome.NOT_HAPPENED, final=True)
    answers = iter([refusal, needs.Reply({}, {})])
    walked = walk(spec, {"list": [1, 2]}, lambda *_: next(answers), reload=True)
    unfilled, filled = (step for step in walked.steps if step.node_id == "meet")
    assert (unfilled.reason, filled.reason) == (Reason.REASON_JOIN_NEVER_FILLS, 0)
    assert unfilled.facts["message"].startswith("only 1 of its 2 wires arrived")


@pytest.mark.parametrize(
    ("wires", "warned"),
    [
        ("start>a start>b a>done b>done", True),
        ("start>b start>a a>done", False),
        ("start>a start>b a>b b>done", False),
    ],
)
def test_a_branch_that_an_earlier_end_drops(wires, warned):
    spec = graph(wires, a=GET, b=log(), done=end(1))
    assert found(spec) == [("warning", "never_applies", "id")] * warned


@settings(max_examples=200)
@given(graphs())
def test_a_node_that_is_said_never_to_run_is_never_visited(drawn):
    doomed = {each.node_id for each in validate(spec_of(*drawn)) if "never runs" in each.message}
    assert doomed.isdisjoint(recursive_walk(*drawn)[0])


def test_every_mistake_in_the_shape_is_reported_at_once():
    spec = graph(
        "start>a a>b b>a b>each each.body>c c>each c>done b>leave b.else>gone x>y y>x",
        **dict.fromkeys("abcxy", log()),
        each=EACH,
        done=end(1),
        leave={"break": {}},
    )
    assert sorted(reason for _, reason, _ in found(spec)) == [
        "break_outside_loop",
        "end_in_loop",
        *["graph_cycle"] * 3,
        *["node_unreachable"] * 2,
        "port_unknown",
        "wire_dangling",
    ]
