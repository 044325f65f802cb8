"""The stack machine against a recursive walk."""

from hypothesis import given, settings
from hypothesis import strategies as st

from engine_service.core import needs
from ripresa.v1.reason_pb2 import Reason
from tests.support.flows import validate
from tests.support.oracle import graphs, recursive_walk, spec_of, world
from tests.support.walking import verdict, walk


def machine(nodes, wires, **options):
    agrees = world()

    def answer(id, need):
        if isinstance(need, needs.Effect):
            failure = needs.NodeFault(Reason.REASON_HTTP_STATUS, "no")
            return needs.Reply({"status": 200}) if agrees(id) else failure
        return verdict("approved" if agrees(id) else "rejected")

    return walk(spec_of(nodes, wires), answer=answer, **options)


@settings(max_examples=400)
@given(graphs())
def test_the_machine_visits_nodes_in_the_order_of_a_recursive_walk(graph):
    visits, output = recursive_walk(*graph)
    walked = machine(*graph)
    assert walked.visits == visits
    assert [step.position for step in walked.steps] == list(range(len(walked.steps)))
    if output is None:
        assert walked.reason in ("http_status", "approval_rejected")
    else:
        assert walked.output == output


@settings(max_examples=200)
@given(graphs())
def test_storing_the_continuation_between_any_two_moves_changes_nothing(graph):
    assert machine(*graph, reload=True) == machine(*graph)


@settings(max_examples=100)
@given(graphs(), st.data())
def test_reading_a_node_that_did_run_earlier_is_never_refused(graph, data):
    nodes, wires = graph
    visits = list(dict.fromkeys(recursive_walk(nodes, wires)[0]))
    readers = [id for id in visits if nodes[id][0] == "set"]
    if readers:
        reader, spec = data.draw(st.sampled_from(readers)), spec_of(nodes, wires)
        earlier = [f"steps.{id} is defined" for id in visits[: visits.index(reader)]]
        spec.nodes[list(nodes).index(reader)].set.values["m"] = f"{{{{ [{', '.join(earlier)}] }}}}"
        # Reading a node that has no output at all is a mistake of another kind.
        assert [each for each in validate(spec).errors if "holds nothing" not in each.message] == []
