"""What is said on save about an `undo`, and what it compiles to."""

from types import SimpleNamespace

import pytest

from engine_service.core.findings import Findings
from engine_service.core.graph import compile_graph, examine
from engine_service.core.graph.flow_set import FlowSet
from engine_service.core.nodes.fields import bare_scope
from ripresa.names import word
from ripresa.v1.graph_pb2 import ON_FAILURE_HOLD
from tests.support.flows import act, assign, call, chain, graph, log, post, trigger, validate

URL = "https://example.com"


def undone(undo, node=None):
    return {**(node or post(URL)), "undo": undo}


def refund(body):
    return undone(post(URL, body=body))


def holding(spec, value=ON_FAILURE_HOLD):
    spec.on_failure = value
    return spec


def lines(findings):
    return [
        f"{word(each, 'severity')} {word(each, 'reason')} {each.field}: {each.message}"
        for each in findings
    ]


@pytest.mark.parametrize(
    ("spec", "start", "words"),
    [
        (chain(a=undone(post(URL), log())), "error field_conflict undo:", "a `log` does nothing"),
        (chain(a=undone({})), "error field_missing undo:", "`http`, `action`, `notify`, `subflow`"),
        (chain(a=undone(post("nowhere"))), "error field_invalid undo.http.url", ""),
        (chain(a=undone(act(server=""))), "error action_without_server undo.action.server", ""),
        (chain(a=undone({"http": {"url": URL}})), "warning field_conflict undo.http.method", "GET"),
        (chain(a=refund("{{ steps.a.bdy }}")), "error reference_unknown undo.http.body", "`body`"),
        (chain(a=refund("{{ item }}")), "error reference_unknown undo.http.body", "`foreach`"),
        (
            chain(a=refund("{{ steps.b.status }}"), b=post(URL)),
            "error reference_not_ready undo.http.body",
            "rendered as soon as `a` has succeeded",
        ),
        (
            chain(a=refund("{{ vars.x }}"), b=assign(x=1)),
            "warning variable_never_set undo.http.body",
            "set only later",
        ),
        (
            graph("start>a a.error>b", a=refund("{{ steps.a.error.reason }}"), b=log()),
            "warning never_applies undo.http.body",
            "only if that node has succeeded",
        ),
        (
            graph(
                "start>p p.branch>a p.branch>b",
                p={"parallel": {}},
                a=log(),
                b=refund("{{ steps.a }}"),
            ),
            "error reads_other_branch undo.http.body",
            "the branch `b` cannot see",
        ),
        (holding(chain(a=post(URL))), "warning never_applies on_failure", "no node has an `undo`"),
        (holding(chain(a=refund(1)), 7), "error field_invalid on_failure", "7 is not"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_in_an_undo(spec, start, words):
    [line] = lines(validate(spec))
    assert line.startswith(start)
    assert words in line


def test_only_its_undo_can_read_a_nodes_own_output():
    assert lines(validate(holding(chain(a=refund("{{ steps.a.body.id }}"))))) == []
    [line] = lines(validate(chain(a=undone(post(URL), post(URL, body="{{ steps.a.body }}")))))
    assert line.startswith("error reference_not_ready http.body")


@pytest.mark.parametrize(
    ("body", "reads_output", "steps"),
    [
        ("{{ steps.a.body }}", True, {"a"}),
        ("{{ steps }}", True, None),
        ("{{ vars.x }}", False, set()),
    ],
)
def test_a_node_knows_what_its_undo_reads(body, reads_output, steps):
    node = compile_graph(chain(first=assign(x=1), a=refund(body))).nodes["a"]
    assert (node.undo_reads_output, node.is_read, node.reads_steps) == (
        reads_output,
        reads_output,
        steps,
    )
    assert node.reads_vars == (set() if reads_output else {"x"})


def test_an_undo_retries_by_default_and_is_as_discreet_as_its_node():
    once = post(URL, retry={"attempts": 1})
    nodes = compile_graph(
        chain(a=undone(post(URL), post(URL, sensitive=True)), b=undone(once))
    ).nodes
    assert [nodes[id].undo.visit(bare_scope()).attempts for id in "ab"] == [12, 1]
    assert [nodes[id].undo.sensitive for id in "ab"] == [True, False]
    assert nodes["a"].visit(bare_scope()).attempts == 1


def test_the_flow_that_an_undo_calls_is_checked_like_any_other():
    strict = chain("refund", start=trigger(input_schema={"required": ["id"]}))
    [[line], _] = map(lines, FlowSet([chain(a=undone(call("refund"))), strict]).findings)
    assert line.startswith("warning input_invalid undo.subflow.input")
    [[line]] = map(lines, FlowSet([chain(a=undone(call("flow")))]).findings)
    assert line.startswith("error subflow_cycle undo.subflow.flow")


def test_so_are_its_connection_and_its_members():
    mail = {"notify": {"subject": "Sorry", "to": ["ada"]}}
    ties, findings = examine(chain(a=undone(act()), b=undone(mail)))[2], Findings()
    ties.check_connections({}, findings)
    ties.check_members({"ada": SimpleNamespace(roles=[], email="")}, findings)
    assert [each.field for each in findings] == ["undo.action.server", "undo.notify.to[0]"]
