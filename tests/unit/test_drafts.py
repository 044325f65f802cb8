"""What the engine tells an editor of a draft agrees with what it then says of the result."""

from random import Random

import pytest

from engine_service.core.graph import examine
from engine_service.core.graph.drafts import Draft
from ripresa.kinds import ports_of
from ripresa.v1.graph_pb2 import Graph
from ripresa.v1.reason_pb2 import Reason
from tests.support.branching import random_graph, spec_of
from tests.support.flows import assign, graph, listen, log, parallel, post, trigger

BREAKS_A_RULE = {Reason.REASON_GRAPH_CYCLE, Reason.REASON_LOOP_BODY_OPEN}
SCHEMA = {"properties": {"to": {"properties": {"city": {}}}, "not-a-name": {}}}
FLOW = graph(
    "start>keep keep>each each.body>race race.branch>get race.branch>hear get>use get.error>use"
    " each.done>last",
    start=trigger(input_schema=SCHEMA),
    keep=assign(total=0),
    each={"foreach": {"items": "input.to", "concurrency": 2, "collect": "1"}},
    race=parallel(),
    get=post("https://example.com"),
    hear=listen(),
    use=log(),
    last=log(),
)


def changed(spec, change):
    copy = Graph()
    copy.CopyFrom(spec)
    change(copy)
    return {finding.reason for finding in examine(copy)[1].errors}


@pytest.mark.parametrize("seed", range(8))
def test_a_wire_is_refused_just_if_it_would_break_a_rule(seed):
    spec = spec_of(*random_graph(chance := Random(seed)))
    draft, ports = Draft(spec), [(node.id, port) for node in spec.nodes for port in ports_of(node)]
    for _ in range(12):
        (source, port), target = chance.choice(ports), chance.choice(spec.nodes).id
        wire = {"source": source, "port": port, "target": target}
        broken = changed(spec, lambda copy, wire=wire: copy.wires.add(**wire)) & BREAKS_A_RULE
        reason = draft.refused_targets(source, port).get(target)
        assert reason in broken if broken else reason is None, wire


def test_a_loose_node_is_judged_by_where_it_leads():
    nodes = {"a": log(), "b": log(), "free": log(), "loose": log(), "loop": {"repeat": {}}}
    draft = Draft(graph("start>loop loop.body>a loop.done>b loose>b", **nodes))
    assert draft.refused_targets("a", "ok").keys() == {"start", "loop", "a", "b", "loose"}
    assert draft.refused_targets("loose", "ok").keys() == {"start", "loose"}


@pytest.mark.parametrize(
    ("id", "field", "some", "none"),
    [
        ("start", "trigger.when", "input.to.city event.type", "now input.not-a-name"),
        ("keep", "set.values.a", "input.to run.id now", "vars.total item"),
        ("use", "log.message", "item steps.each.index steps.get.error.reason", "steps.hear"),
        ("each", "foreach.items", "vars.total", "item steps.hear steps.each.item"),
        ("each", "foreach.collect", "item steps.hear steps.race.finished", "steps.each.passes"),
        ("last", "log.message", "steps.each.results", "item steps.get.body steps.each.item"),
    ],
)
def test_the_names_that_can_be_read_at_a_field(id, field, some, none):
    names = set(Draft(FLOW).names_at(id, field))
    assert names >= set(some.split())
    assert names.isdisjoint(none.split())


@pytest.mark.parametrize("seed", range(8))
def test_no_name_that_is_offered_is_then_refused(seed):
    spec = spec_of(*random_graph(chance := Random(seed))) if seed else FLOW
    source = (chance if seed else Random(0)).choice([n for n in spec.nodes if "ok" in ports_of(n)])
    spec = Graph(nodes=[*spec.nodes, {"id": "reader", **log()}], wires=spec.wires)
    spec.wires.add(source=source.id, target="reader")
    names = Draft(spec).names_at("reader", "log.message")
    before = changed(spec, lambda _: None)
    spec.nodes[-1].log.message = " ".join(f"{{{{ {name} }}}}" for name in names)
    assert changed(spec, lambda _: None) == before
