"""Where a flow's nodes are drawn is kept apart from its versions."""

import pytest

from ripresa.v1.flow_service_pb2 import DeleteFlowRequest, GetFlowRequest
from ripresa.v1.graph_pb2 import Layout, Position
from tests.support.client import refused
from tests.support.flows import chain, log

FLOW = chain(note=log())


def layout(**xs):
    return Layout(positions={id: Position(x=x, y=1) for id, x in xs.items()})


def stored(client):
    found = client.flows.GetFlow(GetFlowRequest(name="flow", include_layout=True))
    return found.flow.version, found.layout


def test_a_layout_makes_no_version_and_outlives_a_save_that_has_none(client):
    client.save(FLOW, layout=layout(start=1))
    client.save(FLOW, layout=layout(start=2, note=3, stranger=4))
    assert stored(client) == (1, layout(start=2, note=3))
    client.save(chain(note=log("Other")))
    assert stored(client) == (2, layout(start=2, note=3))
    assert not client.flows.GetFlow(GetFlowRequest(name="flow")).HasField("layout")
    client.save(FLOW, layout=Layout())
    assert stored(client) == (3, Layout())


def test_a_refused_save_leaves_the_layout_and_deleting_the_flow_does_not(client):
    client.save(FLOW, layout=layout(start=1))
    with refused("ABORTED", "version_conflict"):
        client.save(FLOW, layout=layout(start=2), expected_version=7)
    assert stored(client) == (1, layout(start=1))
    client.flows.DeleteFlow(DeleteFlowRequest(name="flow"))
    client.save(FLOW)
    assert stored(client) == (2, Layout())


@pytest.mark.parametrize("x", [float("nan"), float("inf"), -1e8])
def test_a_position_that_cannot_be_drawn_is_refused(client, x):
    with refused("INVALID_ARGUMENT", "value_out_of_range"):
        client.save(FLOW, layout=layout(note=x))
