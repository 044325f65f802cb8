"""`cancel_at`, `expect.undos` and the mocks of undos, in a file of flow tests."""

import json

import pytest
from google.protobuf.json_format import MessageToDict

from engine_service.core.limits import Limits
from ripresa.files.mistakes import ReadError
from ripresa_cli.files.cases import read_suites
from ripresa_cli.testing import run_suite
from tests.support.flows import act, call, chain, delay, graph, log, parallel

UNDONE = {**act(), "undo": act("take_back")}
FLOWS = [
    chain(first=UNDONE, sub=call("child"), note=log(), pause=delay("1d")),
    chain("child", inner=UNDONE),
]
MOCKS = {"first": {"output": {}}, "child.inner": {"output": {}}}


def differences(tmp_path, mocks=(), flows=FLOWS, **case):
    case["mocks"] = MOCKS | dict(mocks)
    path = tmp_path / "tests.json"
    path.write_text(json.dumps({"flows": list(map(MessageToDict, flows)), "cases": [case]}))
    [suite] = read_suites(path)
    return run_suite(suite, Limits()).results[0].differences


@pytest.mark.parametrize(
    "case",
    [
        {"expect": {"undos": []}},
        {"cancel_at": "pause"},
        {"cancel_at": "first", "expect": {"undos": ["first"], "visits": ["start", "first"]}},
        {"cancel_at": "note", "expect": {"undos": ["sub", "first"], "elapsed": "0s"}},
        {
            "cancel_at": "pause",
            "expect": {"requests": {"child.inner.undo": {"command": "take_back"}}},
        },
        {
            "cancel_at": "pause",
            "mocks": {"first.undo": {"code": "NOT_FOUND"}},
            "expect": {"reason": "undo_failed", "undos": ["sub"]},
        },
    ],
)
def test_a_case_that_holds(tmp_path, case):
    assert differences(tmp_path, **case) == []


def test_undos_in_another_order_are_a_difference(tmp_path):
    found = differences(tmp_path, cancel_at="pause", expect={"undos": ["first", "sub"]})
    assert found[0] == "undos (- expected, + got):"


@pytest.mark.parametrize(("holds", "requests"), [(True, []), (False, [{"command": "take_back"}])])
def test_a_stopped_child_undoes_itself_unless_its_parent_holds(tmp_path, holds, requests):
    wires = "start>first first>fork fork.branch>sub fork.branch>pause pause>no"
    nodes = {"first": UNDONE, "fork": parallel(), "sub": call("child"), "pause": delay("1s")}
    parent = graph(wires, **nodes, no={"end": {"fail": "no"}})
    parent.on_failure = "ON_FAILURE_HOLD" if holds else "ON_FAILURE_UNSPECIFIED"
    flows = [parent, chain("child", inner=UNDONE, pause=delay("1d"))]
    expect = {"reason": "ended_with_failure", "requests": {"child.inner.undo": requests}}
    assert differences(tmp_path, flows=flows, expect=expect) == []


def test_a_cancel_that_never_comes_is_no_pass(tmp_path):
    found = differences(tmp_path, {"first": {"code": "NOT_FOUND"}}, cancel_at="pause")
    assert found[0] == "state: expected cancelled, got failed"


@pytest.mark.parametrize(
    ("case", "says"),
    [
        ({"cancel_at": "paus"}, "no node `paus` in the flow under test; did you mean `pause`"),
        ({"expect": {"undos": ["note"]}}, "no node `note` that has an `undo`"),
        ({"mocks": {"sub.undo": {"output": {}}}}, "no node `sub.undo` to mock"),
    ],
)
def test_a_name_that_is_not_there_is_refused(tmp_path, case, says):
    with pytest.raises(ReadError, match=says):
        differences(tmp_path, **case)
