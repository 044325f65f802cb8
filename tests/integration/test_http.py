"""The `http` node, against real servers on loopback."""

import json
import random
import threading

import pytest

from ripresa_cli.local.processes import free_port
from tests.support.client import reason, state
from tests.support.flows import assign, chain, delay, end, graph, output, post
from tests.support.mock import HANG_UP, Answer, Mock

RETRY = {"attempts": 3, "backoff": "10ms"}


def outcome(client, node, input=None):
    """What `steps.call` holds, whichever port it took."""
    flow = graph("start>call call>done call.error>done", call=node, done=end("{{ steps.call }}"))
    return output(client.wait(client.run(flow, input)))


def test_what_is_sent_and_what_comes_back(client, mock):
    server = mock.endpoint(Answer(201, {"id": 7}, {"X-Trace": "t"}))
    node = post(
        server.url + "/{{ input.name }}?fixed=1",
        query={"tags": ["a&b", 2]},
        headers={"X-Name": "{{ input.name }}"},
        body={"n": 1},
    )
    got = outcome(client, node, {"name": "a/b é?"})
    assert (got["status"], got["body"], got["headers"]["x-trace"]) == (201, {"id": 7}, "t")
    [call] = server.calls
    assert call.target.endswith("/a%2Fb%20%C3%A9%3F?fixed=1&tags=a%26b&tags=2")
    assert (call.body, call.headers["content-type"]) == (b'{"n":1}', "application/json")
    assert call.headers["x-name"].encode("latin-1").decode() == "a/b é?"


@pytest.mark.parametrize(
    ("fields", "body", "kind"),
    [
        (
            {"form": {"a": "x y&", "b": True}},
            b"a=x+y%26&b=true",
            "application/x-www-form-urlencoded",
        ),
        ({"body": "<a/>", "headers": {"Content-Type": "text/xml"}}, b"<a/>", "text/xml"),
    ],
)
def test_forms_and_text(client, mock, fields, body, kind):
    server = mock.endpoint(
        Answer(body=b"caf\xe9", headers={"content-type": "text/x; charset=latin1"})
    )
    assert outcome(client, post(server.url, **fields))["body"] == "café"
    assert (server.calls[0].body, server.calls[0].headers["content-type"]) == (body, kind)


def test_a_status_from_400_up_fails_and_keeps_status_and_body(client, mock):
    server = mock.endpoint(Answer(404, {"why": "gone"}))
    got = outcome(client, post(server.url + "?key=secret", retry=RETRY))
    assert (got["error"]["reason"], got["status"], got["body"]) == (
        "http_status",
        404,
        {"why": "gone"},
    )
    assert "secret" not in got["error"]["message"]
    assert len(server.calls) == 1


@pytest.mark.parametrize("trouble", [Answer(408), Answer(429), Answer(503, b"<html>"), HANG_UP])
def test_what_may_pass_is_retried_under_the_same_key(client, mock, trouble):
    server = mock.endpoint(trouble, trouble, Answer())
    assert outcome(client, post(server.url, retry=RETRY))["status"] == 200
    assert [call.key for call in server.calls] == [server.calls[0].key] * 3


def test_a_retry_waits_for_retry_after_and_parks_to_do_so(client, mock):
    server = mock.endpoint(Answer(429, headers={"retry-after": "1"}), Answer())
    run = client.run(chain(call=post(server.url, retry=RETRY)))
    assert (state(run), state(client.wait(run))) == ("waiting", "succeeded")
    assert server.calls[1].time - server.calls[0].time >= 1
    assert client.visits(run) == ["start", "call"]


def test_each_visit_has_its_own_key(client, mock):
    server = mock.endpoint()
    flow = graph(
        "start>again again.body>call", again={"repeat": {"times": 2}}, call=post(server.url)
    )
    client.run(flow), client.run(flow)
    assert len({call.key for call in server.calls}) == 4


@pytest.mark.parametrize(
    ("once", "why"), [(False, "effect_timeout"), (True, "effect_outcome_unknown")]
)
def test_a_server_that_does_not_answer_in_time(client, mock, once, why):
    server = mock.endpoint(Answer(gate=(gate := threading.Event())))
    got = outcome(client, post(server.url, timeout="200ms", at_most_once=once))
    gate.set()
    assert got["error"]["reason"] == why


@pytest.mark.parametrize("method", ["POST", "DELETE"])
@pytest.mark.parametrize(
    ("answer", "why"), [(HANG_UP, "effect_outcome_unknown"), (Answer(503), "http_status")]
)
def test_an_at_most_once_request_that_arrived_is_never_sent_again(
    client, mock, method, answer, why
):
    server = mock.endpoint(answer)
    got = outcome(client, post(server.url, method=method, at_most_once=True, retry=RETRY))
    assert (got["error"]["reason"], len(server.calls)) == (why, 1)


def test_an_at_most_once_request_that_never_left_is_retried(client):
    got = outcome(client, post(f"http://127.0.0.1:{free_port()}", at_most_once=True, retry=RETRY))
    assert got["error"]["reason"] == "connection_failed"
    assert got["error"]["message"].endswith("Connection refused (attempt 3)")


def test_an_address_that_is_not_allowed_cannot_be_reached_in_any_way(client, mock):
    with Mock("127.0.0.2") as forbidden:
        url = (target := forbidden.endpoint()).url
        redirect = mock.endpoint(Answer(307, headers={"location": url}))
        for node in (
            post(url),
            post("{{ input.url }}"),
            post(url.replace("127.0.0.2", "[::ffff:127.0.0.2]")),
            post(redirect.url, retry=RETRY),
        ):
            assert outcome(client, node, {"url": url})["error"]["reason"] == "address_refused"
        assert (target.calls, len(redirect.calls)) == ([], 1)


def test_by_default_not_even_loopback_is_allowed(rig, mock):
    client, server = rig.client(rig.engine(http_allow="")), mock.endpoint()
    for url in (server.url, server.url.replace("127.0.0.1", "localhost")):
        assert reason(client.run(chain(call=post(url)))) == "address_refused"
    assert server.calls == []


def test_a_redirect_to_another_origin_takes_no_headers_or_cookies_along(client, mock):
    with Mock() as other:
        abroad = other.endpoint()
        home = mock.endpoint(Answer(307, headers={"location": abroad.url, "set-cookie": "a=b"}))
        first = mock.endpoint(Answer(307, headers={"location": home.url, "set-cookie": "a=b"}))
        assert outcome(client, post(first.url, headers={"X-Api-Key": "k"}))["status"] == 200
    assert [each.calls[0].headers.get("x-api-key") for each in (home, abroad)] == ["k", None]
    assert [each.calls[0].headers.get("cookie") for each in (home, abroad)] == [None, None]


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (Answer(201, "x" * (1 << 20)), "payload_too_large"),
        (Answer(201, b"OK"), "payload_invalid"),
        (Answer(201, b"\xff", {"content-type": "application/pdf; charset*"}), "payload_invalid"),
    ],
)
def test_only_reading_a_body_that_cannot_be_had_fails(client, mock, answer, why):
    server = mock.endpoint(answer)
    flow = chain(
        call=post(server.url, retry=RETRY),
        status=assign(status="{{ steps.call.status }}"),
        done=end("{{ steps.call.body | default('') }}"),
    )
    run = client.run(flow)
    assert (reason(run), run.failure.node_id, len(server.calls)) == (why, "done", 1)


@pytest.mark.parametrize(
    "content", [random.Random(1).randbytes(1 << 20), b"%PDF-1.4" * (1 << 17)], ids=["any", "ascii"]
)
def test_the_largest_reply_is_sent_on_byte_for_byte_after_a_park(client, mock, content):
    source = mock.endpoint(Answer(body=content, headers={"content-type": "application/pdf"}))
    as_body, as_file = mock.endpoint(), mock.endpoint(Answer(503), Answer())
    file = {
        "body_base64": "{{ steps.get.body_base64 }}",
        "content_type": "{{ steps.get.headers['Content-Type'] }}",
    }
    flow = chain(
        get={"http": {"url": source.url}},
        pause=delay(0.4),
        put=post(as_body.url, body_base64="{{ steps.get.body_base64 }}"),
        upload=post(as_file.url, form={"at": "{{ now }}"}, files={"doc": file}, retry=RETRY),
    )
    assert state(client.wait(client.run(flow))) == "succeeded"
    first, second = as_file.calls
    assert as_body.calls[0].body == content
    assert b"Content-Type: application/pdf\r\n\r\n" + content + b"\r\n--" in first.body
    assert (first.headers, first.body) == (second.headers, second.body)


def test_a_url_goes_through_a_connection_as_it_stands(client, mock):
    server = mock.endpoint()
    client.manage("SaveConnection", name="web", origin=mock.origin)
    path = server.url.removeprefix(mock.origin)
    node = post(path + "/x/../a%2F.b/{{ input }}?sig=%3A", query={"q": "%3A"}, connection="web")
    client.run(chain(call=node), "%@é")
    assert server.calls[0].target == path + "/a%2F.b/%25%40%C3%A9?sig=%3A&q=%253A"


def test_one_broken_reply_among_fifty_due_runs_fails_only_its_own_run(client, mock):
    server = mock.endpoint(
        lambda call: Answer(body="\ud800" if json.loads(call.body) == 7 else "\0")
    )
    call, keep = post(server.url, body="{{ input }}"), assign(body="{{ steps.call.body }}")
    client.save(chain(pause=delay(0.5), call=call, keep=keep, more=delay(0.4)))
    runs = [client.run("flow", index) for index in range(51)]
    reasons = [reason(client.wait(run)) for run in runs]
    assert reasons == ["unspecified"] * 7 + ["payload_invalid"] + ["unspecified"] * 43
    assert len(server.calls) == 51
