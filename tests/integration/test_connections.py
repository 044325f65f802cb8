"""Actions, connections and what must never show."""

import base64
import contextlib
import threading

import grpc
import pytest
import trustme

from engine_service.store.vault import new_key
from ripresa_cli.local.processes import free_port
from tests.support.agent import Agent
from tests.support.client import reason, refused, state
from tests.support.flows import act, ask, assign, chain, end, graph, output, post
from tests.support.mock import Answer, Mock
from tests.support.shell import Shell

SECRET = "s3cr/t+token"
BEARER = {"Authorization": f"Bearer {SECRET}"}
RETRY = {"attempts": 3, "backoff": "10ms"}


@pytest.fixture
def agent(client):
    with contextlib.closing(Agent()) as agent:
        client.manage("SaveConnection", name="agent", origin=agent.origin, credentials=BEARER)
        yield agent


def test_an_action_in_a_loop_sends_its_command_key_deadline_and_credentials(client, agent):
    flow = graph(
        "start>each each.body>do each.done>done",
        each={"foreach": {"items": "input", "collect": "steps.do.n"}},
        do=act("create", "{{ 'agent' }}", arguments={"n": "{{ item }}"}),
        done=end("{{ steps.each.results }}"),
    )
    run = client.run(flow, [1, 9007199254740993])
    assert output(run) == [1, 9007199254740993]
    (first, metadata), (second, _) = agent.calls
    assert (first.command, metadata["authorization"]) == ("create", f"Bearer {SECRET}")
    assert first.idempotency_key != second.idempotency_key
    assert 59 <= first.deadline_time.seconds - run.start_time.seconds <= 90
    assert client.steps(run.id)[2].message == "agent carried out create."


def test_each_way_for_an_action_to_fail_has_its_own_reason(client, agent):
    never = threading.Event()
    agent.commands = {
        "refuse": lambda _, context: context.abort(grpc.StatusCode.FAILED_PRECONDITION, "no disk"),
        "linger": lambda *_: never.wait(5),
        "babble": lambda *_: "not json",
    }
    client.manage("SaveConnection", name="gone", origin=f"grpc://127.0.0.1:{free_port()}")
    client.manage("SaveConnection", name="web", origin="http://127.0.0.1")
    for node, why in (
        (act(server="nobody"), "server_not_found"),
        (act(server="web"), "server_not_found"),
        (act(server="gone", at_most_once=True), "connection_failed"),
        (act("refuse", retry=RETRY), "agent_error"),
        (act("linger", timeout="300ms"), "effect_timeout"),
        (act("linger", timeout="300ms", at_most_once=True, retry=RETRY), "effect_outcome_unknown"),
        (act("babble"), "payload_invalid"),
    ):
        assert reason(client.run(chain(do=node))) == why
    never.set()
    assert [request.command for request, _ in agent.calls] == [
        "refuse",
        "linger",
        "linger",
        "babble",
    ]
    with refused("INVALID_ARGUMENT", "action_without_server"):
        client.save(chain(do=act(server="")))


def test_an_agent_that_is_unavailable_is_asked_again_under_the_same_key(client, agent):
    agent.commands["work"] = lambda _, context: (
        len(agent.calls) > 2 or context.abort(grpc.StatusCode.UNAVAILABLE, "")
    )
    assert state(client.run(chain(do=act(retry=RETRY)))) == "succeeded"
    assert [request.idempotency_key for request, _ in agent.calls] == [
        agent.calls[0][0].idempotency_key
    ] * 3


def test_a_server_deleted_while_the_run_was_parked_is_an_ordinary_failure(client, agent):
    run = client.run(chain(q=ask(), do=act()))
    client.manage("DeleteConnection", name="agent")
    client.decide(run)
    assert reason(client.wait(run)) == "server_not_found"


def test_the_address_guard_covers_connections(client):
    with contextlib.closing(Agent("127.0.0.2")) as agent, Mock("127.0.0.2") as web:
        client.manage("SaveConnection", name="agent", origin=agent.origin)
        client.manage("SaveConnection", name="web", origin=web.origin)
        for node in (act(), post((server := web.endpoint()).url, connection="web")):
            assert reason(client.run(chain(do=node))) == "address_refused"
        assert agent.calls == server.calls == []


@pytest.mark.parametrize("name", ["localhost", "elsewhere.example"])
def test_an_agent_over_tls_must_prove_its_name(rig, tmp_path, name):
    certificate = (authority := trustme.CA()).issue_cert(name)
    authority.cert_pem.write_to_path(roots := tmp_path / "ca.pem")
    pair = (certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes())
    client = rig.client(rig.engine(GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=roots))
    with contextlib.closing(Agent(credentials=grpc.ssl_server_credentials([pair]))) as agent:
        client.manage("SaveConnection", name="agent", origin=agent.origin)
        client.run(chain(do=act()))
    assert len(agent.calls) == (name == "localhost")


def test_credentials_go_to_their_origin_alone(client, mock):
    client.manage("SaveConnection", name="web", origin=mock.origin, credentials={"X-Key": SECRET})
    with Mock() as other:
        abroad = other.endpoint()
        home = mock.endpoint(Answer(307, headers={"location": abroad.url}))
        first = mock.endpoint(Answer(307, headers={"location": home.url}))
        assert (
            state(client.run(chain(a=post(first.url.removeprefix(mock.origin), connection="web"))))
            == "succeeded"
        )
        assert reason(client.run(chain(a=post(abroad.url, connection="web")))) == "address_refused"
        sneaky = post("{{ input }}", connection="web")
        assert (
            reason(client.run(chain(a=sneaky), abroad.url.removeprefix("http:"))) == "field_invalid"
        )
    assert [
        [call.headers.get("x-key") for call in each.calls] for each in (first, home, abroad)
    ] == [[SECRET], [SECRET], [None]]


def test_a_secret_that_a_server_echoes_shows_nowhere(rig, mock):
    client, login = rig.up(), base64.b64encode(f"me:{SECRET}".encode()).decode()
    server = mock.endpoint(
        lambda call: Answer(500, {SECRET: [call.headers["authorization"]]}, {"x-echo": SECRET}),
        lambda call: Answer(
            500, f"bad {SECRET} {call.headers}".encode(), {"content-type": "text/plain"}
        ),
    )
    agent = rig.enter_context(contextlib.closing(Agent()))
    agent.commands["work"] = lambda _, context: context.abort(
        grpc.StatusCode.INTERNAL, "x" * 990 + SECRET
    )
    client.manage(
        "SaveConnection",
        name="web",
        origin=mock.origin,
        credentials={"authorization": f"Basic {login}"},
    )
    client.manage("SaveConnection", name="agent", origin=agent.origin, credentials=BEARER)
    web = post(server.url, connection="web")
    flow = graph(
        "start>a a.error>b b.error>c c.error>keep keep>q",
        a=web,
        b=web,
        c=act(),
        keep=assign(all="{{ steps }}"),
        q=ask(),
    )
    run = client.run(flow)
    shown = [
        client.get(run, include_continuation=True),
        client.steps(run.id),
        client.manage("ListConnections"),
    ]
    stored = [
        rig.sql(f"SELECT * FROM ripresa.{table}")
        for table in ("connections", "audit", "waits", "steps")
    ]
    everything = f"{shown} {stored} {rig.engines[0].log.read_text()}"
    assert (SECRET[:6] in everything, login in everything, "[redacted]" in everything) == (
        False,
        False,
        True,
    )


def test_a_sensitive_node_is_left_out_of_the_steps_but_not_out_of_the_walk(client, mock):
    server = mock.endpoint(Answer(body="hunter2"), Answer(500, "hunter2"))
    node = post(server.url + "/hunter2", sensitive=True)
    flow = graph(
        "start>each each.body>a a>keep each.done>same same.then>b",
        each={"foreach": {"items": "[1]", "collect": "steps.a.body"}},
        a=node,
        keep=assign(it="{{ steps.a.body }}"),
        same={"condition": {"when": "vars.it == 'hunter2'"}},
        b=node,
    )
    run = client.run(flow)
    assert (reason(run), run.failure.node_id) == ("http_status", "b")
    assert "hunter2" not in f"{run} {client.steps(run.id)}"


def test_the_key_can_be_rotated_and_a_row_cannot_be_pointed_elsewhere(rig, mock, tmp_path):
    old, new, server = new_key(), new_key(), mock.endpoint()
    before, after, keyless = (rig.client(rig.engine(secret_keys=keys)) for keys in (old, new, ""))
    before.manage("SaveConnection", name="web", origin=mock.origin, credentials=BEARER)
    flow = chain(a=post(server.url, connection="web"))

    def waits_for_a_key(run):
        return state(run) == "waiting" and "RIPRESA_SECRET_KEYS" in run.waiting.last_error

    assert waits_for_a_key(after.run(flow))
    Shell(tmp_path, database_url=rig.url, secret_keys=f"{new},{old}")("admin", "rotate-key")
    assert state(after.run(flow)) == "succeeded"
    assert waits_for_a_key(before.run(flow))
    rig.sql("UPDATE ripresa.connections SET origin = 'http://127.0.0.1:1'")
    assert waits_for_a_key(after.run(chain(a=post("/", connection="web"))))
    with refused("FAILED_PRECONDITION", "secret_key_missing"):
        keyless.manage("SaveConnection", name="x", origin=mock.origin, credentials=BEARER)


@pytest.mark.parametrize(
    "fields",
    [{"origin": "unix:///tmp/x"}, {"origin": "https://me:pw@host"}, {"origin": "grpc://host:1/a"},
     {"origin": "grpc://host"}, {"origin": "grpc://a..b:1"}, {"credentials": {"a b": SECRET}},
     {"credentials": {"a": SECRET + "\nb"}}, {"credentials": {"version": "2"}}],
)  # fmt: skip
def test_a_connection_that_makes_no_sense_is_refused(client, fields):
    with refused("INVALID_ARGUMENT", "field_invalid"):
        client.manage("SaveConnection", **{"name": "x", "origin": "https://host", **fields})
    assert client.manage("ListConnections").connections == []
