"""What an agent's answer, or its silence, says about the work."""

import asyncio
import contextlib
import json
from datetime import timedelta
from ipaddress import ip_network

import grpc
import pytest
from yarl import URL

from engine_service.capacity.memory import LEAST_LIMIT, Account, Memory
from engine_service.core.needs import AgentRequest, Effect
from engine_service.effects.agent import AgentClient
from engine_service.effects.credentials import Credentials
from ripresa.v1.agent_service_pb2 import ExecuteRequest
from ripresa.v1.reason_pb2 import REASON_EFFECT_TIMEOUT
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


async def send_while_memory_is_short(agent, arguments, *, held_by_another):
    """Another run keeps its organisation's memory until after the attempt's deadline."""
    memory = Memory(LEAST_LIMIT)
    hog = Account(memory, 1, None, 0)
    hog.restore(int(memory.room.free * held_by_another), is_overdrawn=True)
    asyncio.get_running_loop().call_later(1.2, hog.close)
    request = AgentRequest("agent", "echo", json.dumps(arguments).encode())
    effect = Effect(request, timedelta(seconds=1), "key", False, ())
    async with AgentClient([ip_network("127.0.0.1")]) as agents:
        with Account(memory, 1, None, 0):
            return await agents.send(effect, request, URL(agent.origin), Credentials({}))


@pytest.mark.parametrize(("size", "held", "is_read"), [(500_000, 0.6, True), (1, 0.9, False)])
def test_a_reply_that_waits_for_its_share_of_memory_is_read_before_its_deadline(
    size, held, is_read
):
    with contextlib.closing(Agent()) as agent:
        arguments = {"text": "x" * size}
        answer = asyncio.run(send_while_memory_is_short(agent, arguments, held_by_another=held))
    # The engine as a whole still keeps to its limit.
    assert answer.output == arguments if is_read else answer.reason == REASON_EFFECT_TIMEOUT
