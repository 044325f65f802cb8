import pytest

from engine_service.core.faults import short_name
from engine_service.core.nodes import KINDS
from ripresa.v1.graph_pb2 import SEVERITY_WARNING, Graph, Node
from tests.support.flows import ask, assign, chain, delay, end, graph, log, post, validate

LOOP = {"foreach": {"items": "input"}}
IF = {"condition": {"when": "true"}}
URL = "https://example.com"


def found(spec):
    return [(short_name(each.reason), each.node_id, each.field) for each in validate(spec)]


def test_every_kind_in_the_protos_has_a_module():
    assert list(KINDS) == [field.name for field in Node.DESCRIPTOR.oneofs_by_name["kind"].fields]


@pytest.mark.parametrize(
    ("spec", "finding"),
    [
        (graph("", start=None, a=log()), ("trigger_missing", "", "nodes")),
        (graph("", again={"trigger": {}}), ("trigger_multiple", "again", "trigger")),
        (graph("", a=log()), ("node_unreachable", "a", "id")),
        (graph("start>a"), ("wire_dangling", "start", "wires[0].target")),
        (graph("start.then>a", a=log()), ("port_unknown", "start", "wires[0].port")),
        (graph("start>a a>b b>a", a=log(), b=log()), ("graph_cycle", "b", "wires[2]")),
        (graph("start>a a>a", a=log()), ("graph_cycle", "a", "wires[1]")),
        (graph("start>l l.body>a start>a", l=LOOP, a=log()), ("loop_body_open", "a", "wires[1]")),
        (graph("start>l l.body>e", l=LOOP, e=end(1)), ("end_in_loop", "e", "end")),
        (graph("start>l l.done>b", l=LOOP, b={"break": {}}), ("break_outside_loop", "b", "break")),
        (
            graph("start>a a.body>b b.body>c c.body>d", a=LOOP, b=LOOP, c=LOOP, d=LOOP),
            ("loop_too_deep", "d", "foreach"),
        ),
        (graph("start>a", a={}), ("field_missing", "a", "nodes[1]")),
        (graph("start>1a", **{"1a": log()}), ("field_invalid", "1a", "nodes[1].id")),
        (graph("", name="two words"), ("field_invalid", "", "name")),
    ],
)
def test_a_mistake_in_the_shape(spec, finding):
    assert found(spec) == [finding]


@pytest.mark.parametrize(
    ("node", "reason", "field"),
    [
        ({"condition": {}}, "field_missing", "condition.when"),
        ({"switch": {}}, "field_missing", "switch.cases"),
        ({"switch": {"cases": [{"when": "true"}]}}, "field_missing", "switch.cases[0].port"),
        ({"repeat": {"every": "1s"}}, "field_missing", "repeat"),
        ({"repeat": {"times": 0}}, "value_out_of_range", "repeat.times"),
        ({"delay": {}}, "field_missing", "delay.duration"),
        (delay("31d"), "value_out_of_range", "delay.duration"),
        (delay("P1M"), "field_invalid", "delay.duration"),
        ({"delay": {"until": "2030-01-01"}}, "field_invalid", "delay.until"),
        (ask(""), "field_missing", "approval.title"),
        (ask(deadline="0"), "value_out_of_range", "approval.deadline"),
        (ask(on_timeout=9), "field_invalid", "approval.on_timeout"),
        (post(""), "field_missing", "http.url"),
        (post("example.com"), "field_invalid", "http.url"),
        ({"http": {"url": URL, "method": "FETCH"}}, "field_invalid", "http.method"),
        (post(URL, timeout="6m"), "value_out_of_range", "http.timeout"),
        (post(URL, retry={"attempts": 0}), "value_out_of_range", "http.retry.attempts"),
        (post(URL, headers={"a b": "c"}), "field_invalid", "http.headers.a b"),
        (assign(x=2**53), "payload_invalid", "set.values.x"),
        (assign(x="{{ 1 + }}"), "expression_invalid", "set.values.x"),
        (log("{{ inputs.x }}"), "reference_unknown", "log.message"),
        (log("{{ steps.nobody }}"), "reference_unknown", "log.message"),
        (log("{{ run.name }}"), "reference_unknown", "log.message"),
        (log("{{ index }}"), "reference_unknown", "log.message"),
        ({"foreach": {"items": "item"}}, "reference_unknown", "foreach.items"),
        (log("{{ steps.it.message }}"), "reference_not_ready", "log.message"),
    ],
)
def test_a_mistake_in_a_field(node, reason, field):
    assert found(chain(it=node)) == [(reason, "it", field)]


@pytest.mark.parametrize("schema", [{"type": "thing"}, {"$ref": "other.json"}, {"pattern": "(a"}])
def test_a_schema_that_is_wrong_or_unbounded_is_refused(schema):
    spec = chain(start={"trigger": {"input_schema": schema}})
    assert found(spec) == [("field_invalid", "start", "trigger.input_schema")]


@pytest.mark.parametrize(
    ("wires", "ready"),
    [
        ("start>c c.then>x x>reader", True),
        ("start>c start>x start>reader", True),
        ("start>c start>reader start>x", False),
        ("start>c c.then>reader c.else>reader reader>x", False),
        ("start>c c.then>x start>reader reader>x", True),
    ],
)
def test_a_node_that_can_only_run_later_cannot_be_read(wires, ready):
    spec = graph(wires, c=IF, x=log(), reader=log("{{ steps.x.message }}"))
    assert found(spec) == ([] if ready else [("reference_not_ready", "reader", "log.message")])


def test_two_nodes_with_one_id():
    spec = chain(a=log())
    spec.nodes.append(spec.nodes[1])
    assert found(spec) == [("node_duplicate", "a", "nodes[2].id")]


def test_a_misspelt_node_gets_a_suggestion():
    [finding] = validate(chain(reboot=log(), say=log("{{ steps.rebot }}")))
    assert finding.message == "no node `rebot`; did you mean `reboot`?"


def test_more_passes_than_the_usual_limit_is_a_warning():
    [finding] = validate(chain(again={"repeat": {"times": 101}}))
    assert finding.severity == SEVERITY_WARNING


@pytest.mark.parametrize(("nodes", "findings"), [(1999, []), (2000, ["graph_too_large"])])
def test_the_largest_graph(nodes, findings):
    spec = chain(**{f"n{index}": log() for index in range(nodes)})
    assert [reason for reason, _, _ in found(spec)] == findings


def test_a_field_from_a_newer_client_is_refused_rather_than_dropped():
    spec = chain(it=ask())
    spec.nodes[1].approval.MergeFromString(b"\xf8\x07\x02")
    assert found(Graph.FromString(spec.SerializeToString())) == [("field_unknown", "it", "nodes")]
