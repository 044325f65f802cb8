"""Connections whose URL is a secret, and those that fetch an OAuth2 token."""

import threading
import time
from urllib.parse import parse_qs, quote

import pytest

from ripresa.names import word
from tests.support.client import reason, refused, state
from tests.support.flows import ask, assign, chain, end, graph, output, post
from tests.support.mock import HANG_UP, Answer, Mock
from tests.support.shell import Shell
from tests.support.token_server import CLIENT_ID, CLIENT_SECRET, TokenServer

KEY, SIGNATURE = "Xk29fQ7hZ", "s1g/n+ature"
SECRET_PART = f"/services/{KEY}?sig={quote(SIGNATURE, safe='')}"


def through(url="", **fields):
    return post(url, connection="chat", **fields)


def everything_about(client, shared, run):
    shown = [client.get(run, include_continuation=True), client.steps(run.id)]
    shown += [client.manage("ListConnections"), client.manage("ListAuditEntries")]
    stored = shared.sql("SELECT * FROM ripresa.connections")
    return f"{shown} {stored} {shared.engines[0].log.read_text()}"


def test_a_node_goes_on_from_the_path_and_the_query(client, mock):
    server = mock.endpoint()
    client.manage("SaveConnection", name="chat", origin=f"{server.url}/v1/?key=a%2Fb")
    nodes = {
        "a": through(),
        "b": through("/items/{{ 'x/y' }}?page=2", query={"key": "mine", "n": 1}),
        "c": through(query={"wait": True}),
        "d": through(f"{server.url}/v1/next"),
    }
    run = client.run(chain(**nodes))
    assert [call.target[33:] for call in server.calls] == [
        "/v1/?key=a%2Fb",
        "/v1/items/x%2Fy?key=a%2Fb&page=2&n=1",
        "/v1/?key=a%2Fb&wait=true",
        "/v1/next?key=a%2Fb",
    ]
    assert f"POST {mock.origin}/[redacted]/next " in client.steps(run.id)[4].message


def test_a_node_cannot_go_above_the_path(client, mock):
    server = mock.endpoint()
    client.manage("SaveConnection", name="chat", origin=f"{server.url}/v1")
    above = ("/..", "/a/../../b", "/%2e%2E/b", "/..%2Fb", "/..;/b", "/..\\b")
    for url in (*above, server.url, f"{server.url}/v10"):
        assert reason(client.run(chain(a=through("{{ input }}")), url)) == "address_refused", url
    assert server.calls == []


def test_the_path_and_the_query_show_nowhere(client, shared, mock):
    server = mock.endpoint(
        lambda call: Answer(404, {"services": f"no {call.target}", "parts": [KEY, SIGNATURE]}),
        HANG_UP,
        Answer(302, headers={"location": "moved"}),
        lambda call: Answer(307, headers={"location": f"ftp://files{call.target}"}),
    )
    client.manage("SaveConnection", name="chat", origin=server.url + SECRET_PART)
    flow = graph(
        "start>a a.error>b b.error>c c.error>d d.error>keep keep>q",
        **dict.fromkeys("abcd", through()),
        keep=assign(all="{{ steps }}", parts="{{ steps.a.body.services ~ steps.a.body.parts }}"),
        q=ask(),
    )
    run = client.run(flow)
    everything = everything_about(client, shared, run)
    assert (state(run), len(server.calls)) == ("waiting", 4)
    for secret in (KEY, "s1g", server.url.removeprefix(mock.origin)):
        assert secret not in everything
    assert "has_secret_url: true" in everything


def test_a_redirect_does_not_take_the_secrets_to_another_origin(client, mock):
    with Mock() as other:
        abroad = other.endpoint()
        server = mock.endpoint(
            Answer(307, headers={"location": f"{abroad.url}/{KEY}"}),
            Answer(307, headers={"location": f"{abroad.url}?{SECRET_PART.partition('?')[2]}"}),
            Answer(307, headers={"location": abroad.url}),
        )
        client.manage("SaveConnection", name="chat", origin=server.url + SECRET_PART)
        runs = [client.run(chain(a=through())) for _ in range(3)]
    assert [state(run) for run in runs] == ["failed", "failed", "succeeded"]
    assert f"{other.origin}, which must not get its secrets" in runs[0].failure.message
    [call] = abroad.calls
    assert KEY not in f"{call}"


def connect(client, mock, seconds=3600, **changes):
    server = TokenServer(mock, seconds)
    client.manage(
        "SaveConnection", name="chat", origin=mock.origin, oauth2=server.settings(**changes)
    )
    return server, chain(a=through(server.api.url), done=end("{{ steps.a.body.you_sent }}"))


@pytest.mark.parametrize("secret_in_body", [False, True])
def test_runs_share_one_token_which_shows_nowhere(client, shared, mock, aside, secret_in_body):
    server, flow = connect(
        client, mock, secret_in_body=secret_in_body, parameters={"audience": "x"}
    )
    runs = [each.result() for each in [aside(client.run, flow) for _ in range(6)]]
    assert [output(run) for run in runs] == ["[redacted]"] * 6
    [token], [call] = server.tokens, server.issuer.calls
    assert parse_qs(call.body.decode())["audience"] == ["x"]
    assert ("authorization" in call.headers) != secret_in_body
    everything = everything_about(client, shared, runs[0])
    assert (token in everything, "s3cret" in everything) == (False, False)


def test_a_token_is_renewed_before_it_expires(client, mock):
    server, flow = connect(client, mock, seconds=1)
    client.run(flow)
    time.sleep(0.55)
    assert state(client.run(flow)) == "succeeded"
    assert (len(server.tokens), len(server.api.calls)) == (2, 2)


def test_a_revoked_token_is_replaced_once_within_the_attempt(client, mock):
    server, flow = connect(client, mock)
    client.run(flow)
    server.tokens.clear()
    assert state(client.run(flow)) == "succeeded"
    assert server.api.calls[1].key == server.api.calls[2].key
    never = mock.endpoint(Answer(401))
    assert reason(client.run(chain(a=through(never.url)))) == "http_status"
    assert len(never.calls) == 2


def test_a_revoked_token_is_replaced_behind_a_redirect_too(client, mock):
    server, flow = connect(client, mock)
    client.run(flow)
    server.tokens.clear()
    old = mock.endpoint(Answer(301, headers={"location": server.api.url}))
    assert state(client.run(chain(a=through(old.url, method="PUT")))) == "succeeded"


def test_attempts_that_wait_for_a_token_do_not_pile_up_past_the_rate(client, mock):
    gate, api = threading.Event(), mock.endpoint()
    issuer = mock.endpoint(Answer(body={"access_token": "a-slow-token"}, gate=gate))
    oauth2 = {"token_url": issuer.url, "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
    client.manage("SaveConnection", name="chat", origin=mock.origin, oauth2=oauth2, rate="1/s")
    runs = [client.run(chain(a=through(api.url)), detach=True) for _ in range(2)]
    issuer.called()
    time.sleep(1.6)
    gate.set()
    assert [state(client.wait(run)) for run in runs] == ["succeeded"] * 2
    assert api.calls[1].time - api.calls[0].time > 0.5


def test_an_attempt_that_gets_no_token_gives_up_its_turn(client, mock):
    server = TokenServer(mock)
    server.issuer.answers = [Answer(503), *server.issuer.answers]
    oauth2 = server.settings()
    client.manage("SaveConnection", name="chat", origin=mock.origin, oauth2=oauth2, rate="1/h")
    flow = chain(a=through(server.api.url))
    assert reason(client.wait(client.run(flow))) == "connection_failed"
    assert state(client.wait(client.run(flow), seconds=5)) == "succeeded"


def test_the_request_with_the_new_token_counts_against_the_rate(client, mock):
    server, never = TokenServer(mock), mock.endpoint(Answer(401))
    limits = {"rate": "4/h", "oauth2": server.settings()}
    client.manage("SaveConnection", name="chat", origin=mock.origin, **limits)
    flow = chain(a=through(server.api.url, at_most_once=True))
    assert reason(client.wait(client.run(chain(a=through(never.url))))) == "http_status"
    assert state(client.wait(client.run(flow))) == "succeeded"
    server.tokens.clear()
    client.when(client.run(flow), lambda now: word(now.waiting, "kind") == "connection")
    assert (len(never.calls), len(server.api.calls)) == (2, 2)


def test_without_a_token_the_request_is_not_sent(client, mock):
    flaky, empty = mock.endpoint(Answer(503)), mock.endpoint(Answer(body={"token": "x"}))
    with Mock() as other, Mock("127.0.0.2") as guarded:
        abroad, unreached = other.endpoint(), guarded.endpoint()
        moved = mock.endpoint(Answer(307, headers={"location": abroad.url}))
        for changes, why, words in (
            ({"client_secret": "not the one"}, "connection_failed", "401 (invalid_client)"),
            ({"scopes": ["all"]}, "connection_failed", "400 (invalid_scope)"),
            ({"token_url": flaky.url}, "connection_failed", "503"),
            ({"token_url": empty.url}, "connection_failed", "`access_token`"),
            ({"token_url": moved.url, "secret_in_body": True}, "connection_failed", "307"),
            ({"token_url": unreached.url}, "address_refused", "RIPRESA_HTTP_ALLOW"),
        ):
            server, _ = connect(client, mock, **changes)
            node = through(
                server.api.url, at_most_once=True, retry={"attempts": 2, "backoff": "1ms"}
            )
            run = client.run(chain(a=node))
            assert (reason(run), server.api.calls) == (why, [])
            assert words in run.failure.message
    assert [len(each.calls) for each in (flaky, empty, abroad, unreached)] == [2, 1, 0, 0]


def test_the_command_line_saves_both_and_they_outlive_a_rotation(client, shared, mock, tmp_path):
    server = TokenServer(mock)
    (tmp_path / "url").write_text(f"{server.api.url}\n")
    (tmp_path / "secret").write_text(f"{CLIENT_SECRET}\n")
    shell = Shell(tmp_path, address=shared.engines[0].address, token=client.token)
    shell(
        *("admin", "save-connection", "chat", "@url", "--oauth2-token-url", server.issuer.url),
        *("--oauth2-client-id", CLIENT_ID, "--oauth2-client-secret", "@secret"),
        *("--oauth2-scope", "read pay"),
    )
    assert f"{mock.origin}/[redacted]  OAuth2" in shell("admin", "connections")
    keys = shared.settings["secret_keys"]
    Shell(tmp_path, database_url=shared.url, secret_keys=keys)("admin", "rotate-key")
    assert state(client.run(chain(a=through()))) == "succeeded"


def test_a_refusal_does_not_repeat_the_secret(client):
    oauth2 = {"token_url": "https://host/t", "client_id": "a", "client_secret": KEY}
    for fields in (
        {"origin": f"https://me:pw@host/{KEY}"},
        {"origin": f"https://host/{KEY}#part"},
        {"origin": f"htps://host/{KEY}"},
        {"origin": "grpc://host:1", "oauth2": oauth2},
        {"oauth2": oauth2, "credentials": {"Authorization": KEY}},
        {"credentials": {"x-key": KEY, "X-Key": KEY * 2}},
        {"oauth2": oauth2 | {"token_url": f"host/{KEY}"}},
        {"oauth2": oauth2 | {"client_secret": f"{KEY}\nb"}},
    ):
        with refused("INVALID_ARGUMENT", "field_invalid") as seen:
            client.manage("SaveConnection", **{"name": "x", "origin": "https://host", **fields})
        assert KEY not in seen.message


def test_an_undo_goes_through_the_connection_too(client, shared, mock):
    server = mock.endpoint()
    client.manage("SaveConnection", name="chat", origin=server.url + SECRET_PART)
    run = client.run(chain(a=through() | {"undo": through(query={"undo": 1})}, q=ask()))
    assert KEY not in everything_about(client, shared, run)
    client.cancel(run)
    assert server.called(2).target[33:] == f"{SECRET_PART}&undo=1"
    assert KEY not in everything_about(client, shared, client.wait(run))


def test_the_command_drops_no_secret_unless_it_is_told_to(shell):
    save = ("admin", "save-connection", "crm", "https://api.example.com")
    shell(*save, "--credential", "X-Key=the secret")
    assert "secrets of `crm`: x-key" in shell(*save, "--rate", "5/s", status=1)
    shell(*save, "--rate", "5/s", "--credential", "X-Key=another secret")
    assert "x-key" in shell("admin", "connections")
    shell(*save, "--drop-secrets")
    assert "x-key" not in shell("admin", "connections")
