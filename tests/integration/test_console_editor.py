"""What the editor's script asks of the console. tests/interop has the editor itself."""

import json
from base64 import b64encode

import pytest

from engine_service.core.limits import Limits
from ripresa.files.flow import FlowFile
from ripresa_cli.files.cases import read_suites
from ripresa_cli.testing import run_suite
from ripresa_console.editor.documents import as_json
from tests.support.flows import ask, call, chain, end, graph, listen, log, parallel, post
from tests.support.mock import Answer
from tests.support.shell import ROOT
from tests.support.site import Visitor, data_of
from tests.support.waiting import until

START = "nodes:\n  - {id: start, trigger: {}}\n"


@pytest.fixture
def asks(visitor):
    def asks(call, status=200, flow=None, **question):
        question |= {"graph": as_json(flow)} if flow else {}
        answer = visitor.submit(f"/editor/{call}", json=json.dumps(question))
        assert answer.status == status, answer.text
        return json.loads(answer.text)

    return asks


def file(data, name="f.yaml"):
    return {
        "name": name,
        "data": b64encode(data if type(data) is bytes else data.encode()).decode(),
    }


def test_every_example_comes_back_from_the_text_that_the_editor_shows(asks):
    paths = [path for path in (ROOT / "examples").glob("*.yaml") if ".test" not in path.name]
    assert len(paths) > 9
    for path in paths:
        example = FlowFile.read(path).graph
        assert asks("import", **file(asks("write", flow=example)))["graph"] == as_json(example)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ("", "f.yaml: a flow file holds one flow"),
        (b"name: caf\xe9\n", "f.yaml:1: not UTF-8"),
        (START + "  - {id: a, log: {message: [}}", "f.yaml:3:"),
        (START + "  - {id: start, log: {}}", "f.yaml:3:10: error: node start"),
        (START + "  - {id: b, trigger: {}}", "already starts at `start`"),
        (START + "  - {id: b}", "f.yaml:3:5: error: node b"),
        (START + "wires: [{source: start, target: x}]", "f.yaml:3:33: error"),
        ("nodes: [{id: a, log: {}}]", "needs a trigger"),
        (START + "".join(f"  - {{id: n{n}, join: }}\n" for n in range(2_000)), "limit is 2,000"),
        ("nodes: " + "[" * 50 + "]" * 50, "nested more than 30 deep"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_drawn_is_refused_by_its_place(asks, data, said):
    assert said in asks("import", 400, **file(data))["error"]


def test_a_file_with_other_mistakes_is_taken_so_that_they_can_be_mended(asks):
    text = START + "  - {id: a, log: {message: '{{ x }}'}}\nwires: [{source: a, target: a}]"
    taken = asks("import", **file(text.encode("utf-16")))["graph"]
    assert {each["field"] for each in asks("check", graph=taken)["findings"]} == {
        *("id", "wires[0]", "log.message")
    }


@pytest.mark.parametrize(
    "given", [{}, {"nodes": 1}, {"nodes": [{"id": "a"}]}, {"name": "\ud800"}, {"nodes": [None]}]
)
def test_what_is_no_graph_is_refused(asks, given):
    assert asks("check", 400, graph=given)["error"]


def test_only_an_author_has_the_editor_and_only_from_its_own_page(site, organisation, api, visitor):
    api.save(chain(a=log("</script><b>")))
    assert data_of(visitor.get("/flows/flow/edit"), "opening")["graph"]["nodes"][1]["log"] == {
        "message": "</script><b>"
    }
    assert visitor.post("/editor/offers", json='{"name": "flows"}').status == 403
    viewer = Visitor(site.url, site.rig.token("vic", ["viewer"], organisation))
    assert viewer.get("/flows/flow/edit").status == 403
    assert viewer.submit("/editor/offers", json='{"name": "flows"}').status == 400
    assert "/edit" not in viewer.get("/flows/flow").text


def test_namesakes_in_two_organisations_keep_their_drafts_apart(site, organisation, visitor):
    other = Visitor(site.url, site.rig.token(organisation=f"{organisation}2"))
    assert (
        len({data_of(each.get("/new-flow"), "opening")["owner"] for each in (visitor, other)}) == 2
    )


def test_the_answer_to_an_ended_session_leaves_the_cookie_to_a_later_sign_in(site, api):
    token = api.manage("CreateToken", member="ada")
    visitor = Visitor(site.url, token.secret)
    api.manage("RevokeToken", token_id=token.token.id)
    until(lambda: visitor.get("/new-flow").status == 303)
    assert visitor.cookies["ripresa_session"].value
    answer = visitor.post("/editor/check")
    assert (answer.status, answer.headers["set-cookie"]) == (403, None)


def test_drop_downs_list_what_the_organisation_has(api, asks):
    api.save(chain("child", a=log()))
    api.manage("SaveGroup", group={"name": "finance", "members": ["ada"]})
    for name, origin in [("shop", "https://example.com"), ("robot", "pull://")]:
        api.manage("SaveConnection", name=name, origin=origin)
    lists = {
        name: asks("offers", name=name) for name in ("flows", "members", "connections", "agents")
    }
    assert lists == {
        "flows": ["child"],
        "members": ["group:finance", "ada"],
        "connections": ["shop"],
        "agents": ["robot"],
    }


def passing_case(asks, flow, trial, folder):
    """The trial as a test case, once `ripresa test` has passed it."""
    (folder / "flow.yaml").write_text(asks("write", flow=flow))
    (folder / "flow.test.yaml").write_text(asks("test-case", flow=flow, trial=trial))
    [suite] = read_suites(folder / "flow.test.yaml")
    assert [result.differences for result in run_suite(suite, Limits()).results] == [[]]
    return suite.cases[0]


def test_a_past_run_is_tried_again_and_becomes_a_test_that_passes(api, asks, mock, tmp_path):
    api.save(chain("child", done=end(["no", "1e3", 0.5, None])))
    flow = graph(
        "start>get get.error>race race.branch>hear race.branch>q race.done>child child>done",
        get=post(mock.endpoint(Answer(status=404)).url),
        race=parallel(need=1),
        hear=listen(),
        q=ask(form={"properties": {"n": {}}}),
        child=call("child"),
        done=end("{{ [input, steps.get.status, steps.q.decisions[0].form, steps.child] }}"),
    )
    api.save(flow)
    run = api.get(api.run("flow", 2**70))
    run.waiting.approval_id = max(wait.approval_id for wait in run.waits)
    api.decide(run, form_json='{"n": 12345678901234567890}')
    real = api.wait(run)

    assert [each["id"] for each in asks("runs", name="flow")] == [run.id]
    trial = asks("past-trial", name=run.id)
    tried = asks("try", flow=flow, trial=trial)
    assert (tried["state"], tried["output"]) == ("succeeded", real.output_json)
    assert (tried["path"]["marks"]["get"], tried["path"]["marks"]["hear"]) == ("failed", "stopped")
    case = passing_case(asks, flow, trial, tmp_path)
    assert case.expect.keys() == {"state", "output", "visits", "elapsed"}


def test_a_past_run_s_undos_answer_in_its_trial_and_in_its_test(api, asks, mock, tmp_path):
    api.save(chain("child", done=end(1)))
    flow = chain(
        make=post(mock.endpoint().url) | {"undo": post(mock.endpoint(Answer(status=400)).url)},
        tell=post(mock.endpoint().url) | {"undo": call("child")},
        stop={"end": {"fail": "No"}},
    )
    run = api.wait(api.run(flow))
    trial = asks("past-trial", name=run.id)
    assert trial["mocks"].keys() == {"make", "tell", "tell.undo", "make.undo"}
    case = passing_case(asks, flow, trial, tmp_path)
    assert case.expect["undos"] == ["tell"]
    assert "reason: undo_failed" in (tmp_path / "flow.test.yaml").read_text()


def test_a_join_that_never_fills_is_no_visit_in_a_trial_s_test(asks, tmp_path):
    wires = "start>pick pick.then>a pick.else>b a>both b>both"
    flow = graph(wires, pick={"condition": {"when": "true"}}, a=log(), b=log(), both={"join": {}})
    assert passing_case(asks, flow, {}, tmp_path).expect["visits"] == ["start", "pick", "a"]


def test_a_trial_fails_a_sub_flow_as_a_run_would_and_shows_what_an_undo_sent(asks):
    made = post("https://example.com/make") | {"undo": post("https://example.com/unmake")}
    flow = chain(make=made, child=call("other"))
    reply = {"outcome": "output", "json": '{"status": 200}'}
    trial = {"mocks": {"make": [reply], "child": [{"outcome": "error"}]}}
    tried = asks("try", flow=flow, trial=trial)
    assert tried["failure"].startswith("child: subflow_failed")
    sent = [json.loads(step["request"]) for step in tried["steps"] if step["node"] == "make"]
    assert [each["path"] for each in sent] == ["/make", "/unmake"]
    assert "error: subflow_failed" in asks("test-case", flow=flow, trial=trial)
