"""Checks that need an engine: against what an organisation has, and in the subprocess."""

import pytest

from engine_service.core.graph.flow_set import FlowSet
from ripresa.names import word
from ripresa.v1.engine_service_pb2 import ValidateRequest
from tests.support.client import refused, state
from tests.support.flows import act, ask, call, chain, end, graph, log, output, post, trigger


def warnings(client, spec):
    findings = client.engine.Validate(ValidateRequest(graph=spec)).findings
    assert {word(each, "severity") for each in findings} <= {"warning"}
    return [(word(each, "reason"), each.field) for each in findings]


def test_an_unknown_connection_is_a_warning(client, shared):
    spec = chain(a=post("/orders", connection="shop"), b=act(server="shop"))
    no_http, no_agent = (
        ("connection_not_found", "http.connection"),
        ("server_not_found", "action.server"),
    )
    shared.client(organisation="elsewhere").manage(
        "SaveConnection", name="shop", origin="grpc://127.0.0.1:9"
    )
    assert warnings(client, spec) == [no_http, no_agent]
    assert client.save(spec).version == 1
    client.manage("SaveConnection", name="shop", origin="https://example.com")
    assert warnings(client, spec) == [no_agent]
    assert warnings(client, chain(a=post("/orders", connection="{{ input.shop }}"))) == []


def test_a_member_who_cannot_decide_or_be_mailed_is_a_warning(client, shared, organisation):
    shared.token("bob", ["viewer"], organisation)
    spec = chain(q=ask(approvers=["ada", "bob"]))
    assert warnings(client, spec) == [("not_eligible", "approval.approvers[1]")]
    shared.token("cy", ["viewer"], organisation, email="cy@example.com")
    spec = chain(say={"notify": {"subject": "Done", "to": ["bob", "cy"]}})
    assert warnings(client, spec) == [("mail_failed", "notify.to[0]")]


def test_look_ahead_and_recursion_in_an_input_and_a_form(client):
    schema = {"properties": {"code": {"pattern": r"^(?=.*\d).{4}$"}, "next": {"$ref": "#"}}}
    client.save(chain(start=trigger(input_schema=schema), q=ask(form=schema), done=end(1)))
    with refused("INVALID_ARGUMENT", "input_invalid"):
        client.run("flow", {"next": {"code": "abcd"}})
    run = client.run("flow", {"next": {"code": "abc1"}})
    with refused("INVALID_ARGUMENT", "form_invalid"):
        client.decide(run, form_json='{"next": {"code": "abcd"}}')
    client.decide(run, form_json='{"code": "1234"}')
    assert output(client.wait(run)) == 1


def test_a_check_that_would_take_minutes_is_stopped_while_other_runs_go_on(client, aside):
    backtracking = {"items": {"pattern": r"^(?!(a+)+\1b)"}}
    client.save(chain("slow", start=trigger(input_schema=backtracking)))
    slow = aside(client.run, "slow", ["a" * 18] * 20_000)
    assert state(client.run(chain(done=end(1)))) == "succeeded"
    assert not slow.done()
    with refused("INVALID_ARGUMENT", "payload_too_large"):
        slow.result()
    assert state(client.run("slow", ["a"])) == "succeeded"


def test_the_steps_say_that_a_failure_left_a_join_unfilled(client):
    spec = graph(
        "start>a start>b a>meet b>meet a.error>sorry",
        a=post("{{ input.url }}"),
        b=log(),
        meet={"join": {}},
        sorry=log(),
    )
    assert warnings(client, spec) == [("join_may_not_fill", "join")]
    run = client.run(spec)
    last = client.steps(run.id)[-1]
    assert (state(run), last.node_id, word(last, "reason")) == (
        "succeeded",
        "meet",
        "join_never_fills",
    )
    assert "1 of its 2 wires" in last.message


@pytest.mark.parametrize(
    ("fields", "warned"),
    [
        ({}, True),
        ({"input": {"id": "seven"}}, True),
        ({"input": {"di": "{{ input.id }}"}}, True),
        ({"input": {"id": 7}}, False),
        ({"input": {"id": "{{ input.id }}"}}, False),
        ({"input": "{{ input }}"}, False),
        ({"version": 1}, False),
    ],
)
def test_an_input_that_the_called_flow_would_refuse_is_a_warning(client, fields, warned):
    schema = {"required": ["id"], "properties": {"id": {"type": "number"}}}
    child = chain("child", start=trigger(input_schema=schema))
    client.save(chain("child"))
    client.save(child)
    parent = chain(it=call("child", **fields))
    assert warnings(client, parent) == [("input_invalid", "subflow.input")] * warned
    if "version" not in fields:
        assert len(FlowSet([parent, child]).findings[0]) == warned
