"""What an agent's answer, or its silence, says about the work."""

import contextlib

import grpc
import pytest

from ripresa.v1.agent_service_pb2 import ExecuteRequest
from tests.support.agent import Agent
from tests.support.flows import act, end, graph, output
from tests.support.raw_agent import RawAgent, ok, reset

RETRY = {"attempts": 3, "backoff": "1ms"}


def result(client, agent, **fields):
    client.manage("SaveConnection", name="agent", origin=agent.origin)
    flow = graph(
        "start>do do>done do.error>failed",
        do=act(retry=RETRY, **fields),
        done=end("done"),
        failed=end("{{ steps.do.error.reason }} {{ steps.do.error.outcome }}"),
    )
    return output(client.run(flow))


# gRPC reports these as INTERNAL, CANCELLED, RESOURCE_EXHAUSTED and PERMISSION_DENIED.
@pytest.mark.parametrize("code", [0, 2, 8, 11, 12])
def test_a_reset_stream_is_no_answer(client, code):
    with RawAgent(reset(code), ok(b"")) as agent:
        assert result(client, agent) == "done"
        first, second = (ExecuteRequest.FromString(call).idempotency_key for call in agent.calls)
        assert first == second
    with RawAgent(reset(code)) as agent:
        assert result(client, agent, at_most_once=True) == "effect_outcome_unknown unknown"
        assert len(agent.calls) == 1


@pytest.mark.parametrize("messages", [[], [b"\x0a\x01\xff"], [b"", b""]])
def test_a_reply_that_is_no_result_is_not_asked_for_again(client, messages):
    with RawAgent(ok(*messages)) as agent:
        assert (result(client, agent), len(agent.calls)) == ("payload_invalid happened", 1)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        pytest.param("not json", "payload_invalid happened", id="not JSON"),
        pytest.param(f'"{"x" * (2**20 - 2)}"', "done", id="at the limit"),
        pytest.param(f'"{"x" * (2**20 - 1)}"', "payload_too_large happened", id="over it"),
        pytest.param(f'"{"x" * 9 * 2**20}"', "payload_too_large happened", id="far over it"),
    ],
)
def test_a_result_that_cannot_be_used_is_no_reason_to_do_the_work_again(client, answer, expected):
    with contextlib.closing(Agent()) as agent:
        agent.commands["work"] = lambda *_: answer
        assert (result(client, agent), len(agent.calls)) == (expected, 1)


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        (["NOT_FOUND"], "agent_error not_happened"),
        (["INTERNAL"], "agent_error unknown"),
        (["ABORTED"], "agent_error unknown"),
        (["UNAVAILABLE", "ABORTED", "NOT_FOUND"], "agent_error unknown"),
        (["CANCELLED"] * 3, "connection_failed unknown"),
    ],
)
def test_an_agents_code_says_whether_it_may_have_done_the_work(client, codes, expected):
    with contextlib.closing(Agent()) as agent:
        agent.commands["work"] = lambda _, context: context.abort(
            grpc.StatusCode[codes[len(agent.calls) - 1]], "no"
        )
        assert (result(client, agent), len(agent.calls)) == (expected, len(codes))
