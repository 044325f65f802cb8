"""Connections that carry several requests, sloppy servers, and TLS."""

import asyncio
import ssl
from unittest.mock import Mock

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from engine_service.core.faults import Fault
from engine_service.core.outcomes import Outcome
from engine_service.effects import http_connections
from engine_service.effects.http_exchange import Connection, write_request
from tests.support.waiting import until
from tests.support.wire import FINAL, RETRIED, Wire, cases, chunked, reply, verdict

OK = b"HTTP/1.1 200 OK\r\n"


def kept(body):
    return OK + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


@pytest.fixture
def server():
    with Wire(keeps_alive=True) as wire:
        yield wire


@pytest.mark.parametrize(
    ("method", "first", "connections"),
    cases(
        ("POST", kept(b"1"), 1),
        ("POST", kept(b"1" * 100_000), 1),
        ("POST", OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\n1\r\n0\r\nX: y\r\n\r\n", 1),
        ("POST", b"HTTP/1.1 100 Continue\r\n\r\n" + kept(b"1"), 1),
        ("POST", b"HTTP/1.1 204 X\r\n\r\n", 1),
        ("GET", b"HTTP/1.1 304 X\r\nContent-Length: 0\r\n\r\n", 1),
        # A body that should not be there may yet come, as late as with the next reply.
        ("POST", b"HTTP/1.1 204 X\r\nContent-Length: 2\r\n\r\n", 2),
        ("GET", b"HTTP/1.1 304 X\r\nTransfer-Encoding: chunked\r\n\r\n", 2),
        ("HEAD", OK + b"Content-Length: 5\r\n\r\n", 2),
        ("POST", reply(200, b"1"), 2),
        ("POST", kept(b"1").replace(b"1.1", b"1.0"), 2),
        # What follows a reply must never be taken for the next one, which may be another run's.
        ("POST", kept(b"1") + kept(b"stray"), 2),
        ("POST", kept(b"1") + b"HTTP/1.1 2", 2),
        ("HEAD", kept(kept(b"stray")), 2),
        ("GET", b"HTTP/1.1 304 X\r\nContent-Length: 5\r\n\r\nstray", 2),
        ("POST", kept(b"1" * 2_000_000), 2),
    ),
)
def test_a_connection_is_used_again_only_if_its_reply_has_plainly_ended(
    caller, server, method, first, connections
):
    server.will_answer(first, kept(b"second"))
    assert caller(server.origin, method=method).output["status"] in (200, 204, 304)
    assert caller(server.origin, method="POST").output["body"] == "second"
    assert (len(server.heard), server.connections) == (2, connections)


def test_a_connection_on_which_something_comes_unasked_is_dropped(caller, server):
    server.will_answer([kept(b"1"), kept(b"stray")], kept(b"second"))
    caller(server.origin)
    until(lambda: caller.idle(0.02) or server.ended == 1)
    assert caller(server.origin, method="POST").output["body"] == "second"


@pytest.mark.parametrize(
    ("status", "size", "connections"),
    [(b"200", 100_000, 1), (b"413", 100, 1), (b"413", 100_000, 2)],
)
def test_nothing_follows_a_long_request_that_may_have_been_refused_unread(
    caller, server, status, size, connections
):
    server.will_answer(kept(b"1").replace(b"200", status))
    caller(server.origin, "x" * size, method="POST", body="{{ input }}")
    caller(server.origin)
    assert server.connections == connections


@pytest.mark.parametrize(
    ("answer", "unwritten", "hangs_up"),
    cases((kept(b"ok"), 1, False), (kept(b"ok"), 0, True), (OK + b"\r\nok", 1, True)),
)
def test_a_reply_is_read_but_its_connection_not_kept_if_the_server_has_stopped_listening(
    answer, unwritten, hangs_up
):
    async def exchange():
        # Like the event loop's, it tells of its loss only later, once all is written.
        transport = Mock(get_write_buffer_size=lambda: unwritten)
        (connection := Connection()).connection_made(transport)
        connection.send(b"POST /", 1_000)
        connection.data_received(answer)
        if hangs_up:
            connection.eof_received()
        await asyncio.wait_for(connection.read_body(1_000), 1)
        return connection.reply.body, connection.finish(keep=True)

    assert asyncio.run(exchange()) == (b"ok", False)


def test_a_request_is_known_to_be_unsent_if_the_server_speaks_first(caller, wire, monkeypatch):
    class Greeted(Connection):
        def connection_made(self, transport):
            super().connection_made(transport)
            self.data_received(reply(503))

    monkeypatch.setattr(http_connections, "Connection", Greeted)
    monkeypatch.setattr(wire, "handle_error", Mock())  # It gets no request.
    got = caller(wire.origin, method="POST", at_most_once=True)
    assert (verdict(got), wire.heard) == (("connection_failed", Outcome.NOT_HAPPENED, RETRIED), [])


def test_an_idle_connection_is_closed_and_an_at_most_once_one_at_once(caller, server, monkeypatch):
    monkeypatch.setattr(http_connections, "_IDLE_SECONDS", 0.05)
    server.will_answer(kept(b"1"))
    caller(server.origin), caller(server.origin, at_most_once=True)
    assert [each.headers.get("connection") for each in server.heard] == [None, "close"]
    until(lambda: caller.idle(0.02) or server.ended == 2)


@pytest.mark.parametrize(
    ("answer", "headers"),
    cases(
        (b"HTTP/1.1 200\nX: a\nContent-Length: 2\n\nok", {"x": "a"}),
        (OK + b"X:\r\nY: \x01b \r\nContent-Length: 2\r\n\r\nok", {"x": "", "y": "\x01b"}),
        (OK + b"X: a\r\n b\r\nContent-Length: 2\r\n\r\nok", {"x": "a b"}),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n2 \r\nok\r\n0\r\n\r\n", {}),
        (b"HTTP/1.0 200 OK\r\n\r\nok", {}),
    ),
)
def test_a_sloppy_reply_that_leaves_no_doubt_is_read(attempt, answer, headers):
    # On a connection of its own, since this server hangs up without having said that it would.
    output = attempt(answer, at_most_once=True).output
    assert (output["body"], output["headers"] | headers) == ("ok", output["headers"])


@pytest.mark.parametrize(
    ("answer", "why"),
    cases(
        (OK + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\nok", "payload_invalid"),
        (b"HTTP/1.1 000 X\r\n\r\n", "payload_invalid"),
        (kept(b"hint").replace(b"200", b"104") + kept(b"ok"), "payload_invalid"),
        (b"HTTP/1.1 103 X\r\n\r\n" * 5_000, "payload_too_large"),
        (b"HTTP/1.1 101 X\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\nx", "http_status"),
    ),
)
def test_a_reply_that_does_leave_doubt_is_refused(attempt, answer, why):
    assert verdict(attempt(answer))[::2] == (why, FINAL)


@given(st.lists(st.integers(0, 200), max_size=8), st.booleans())
def test_a_reply_is_the_same_however_it_arrives(cuts, is_chunked):
    class Transport:
        write = abort = lambda *_: None

    async def read(pieces):
        (connection := Connection()).connection_made(Transport())
        connection.send(b"GET /", 1_000)
        for piece in filter(None, pieces):
            connection.data_received(piece)
        await connection.read_body(1_000)
        return connection.reply.status, connection.reply.headers, connection.reply.body

    body, header = b"0123456789" * 4, "X-Empty:"
    answer = chunked(body, 7, "a/b", header) if is_chunked else reply(200, body, "a/b", header)
    answer, cuts = b"HTTP/1.1 103 X\r\nLink: a\r\n\r\n" + answer, sorted(cuts)
    pieces = [answer[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    whole = asyncio.run(read([answer]))
    assert (asyncio.run(read(pieces)), whole[2]) == (whole, body)


def test_no_header_can_begin_another_line():
    with pytest.raises(Fault, match="control character"):
        write_request("GET", URL("http://a.test/"), {"x": "a\r\nY: b"}, None)


def test_a_request_names_its_host_and_its_length(caller, wire):
    wire.will_answer(reply())
    caller(wire.origin.replace("127.0.0.1", "localhost"), method="POST")
    caller(wire.origin, headers={"Host": "shop.test", "Accept": "text/csv"})
    seen = [
        [each.headers.get(x) for x in ("host", "content-length", "accept")] for each in wire.heard
    ]
    assert seen == [
        [f"localhost:{wire.server_address[1]}", "0", "*/*"],
        ["shop.test", None, "text/csv"],
    ]


@pytest.mark.parametrize(
    ("name", "is_trusted", "says"),
    [("localhost", True, ""), ("localhost", False, "verify failed"), ("a.test", True, "mismatch")],
)
def test_nothing_is_sent_over_tls_without_a_good_certificate(caller, name, is_trusted, says):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(tls)
    if is_trusted:
        caller.trust(authority)
    with Wire(tls) as wire:
        got = caller(wire.origin.replace("127.0.0.1", "localhost"), method="POST")
    assert len(wire.heard) == (not says)
    if says:
        assert says in got.message
        assert verdict(got) == ("connection_failed", Outcome.NOT_HAPPENED, RETRIED)
