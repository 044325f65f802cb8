"""Heads of replies, and requests that get none."""

import socket
import time
from datetime import UTC, datetime, timedelta

import pytest

from engine_service.core.needs import Reply
from engine_service.core.outcomes import Outcome
from engine_service.core.statuses import retry_after
from ripresa_cli.local.processes import free_port
from tests.support.mock import HANG_UP, Answer, Mock
from tests.support.wire import FINAL, RESET, RETRIED, SILENCE, cases, reply, verdict

TEXT = b"a" * 10_000


# Headers and statuses


def test_large_and_repeated_headers_are_read(attempt):
    headers = attempt(reply(200, b"", "", f"X-Big: {'a' * 60_000}", "Link: a", "link: b")).output[
        "headers"
    ]
    assert (len(headers["x-big"]), headers["link"]) == (60_000, "a, b")


@pytest.mark.parametrize(
    ("answer", "why", "outcome"),
    cases(
        (reply(200, b"", "", f"X: {'a' * 70_000}"), "payload_too_large", Outcome.UNKNOWN),
        (reply(200, b"", "", *["X: a"] * 300), "payload_too_large", Outcome.UNKNOWN),
        (
            [b"HTTP/1.1 200 OK\r\n" + b"X: %b\r\n" % TEXT * 7, SILENCE],
            "payload_too_large",
            Outcome.UNKNOWN,
        ),
        (reply(200, b"", "", "X: " + "\udcff" * 30_000), "payload_too_large", Outcome.HAPPENED),
        (b"220 mail.test ready\r\n", "payload_invalid", Outcome.UNKNOWN),
        (reply(200, b"", "", "Content-Length: 5"), "payload_invalid", Outcome.UNKNOWN),
    ),
)
def test_an_answer_that_cannot_be_read_is_refused_by_its_cause_for_good(
    attempt, answer, why, outcome
):
    assert verdict(attempt(answer)) == (why, outcome, FINAL)


def test_not_modified_is_a_success(attempt):
    assert attempt(reply(304), method="GET").output["status"] == 304


@pytest.mark.parametrize(
    "form",
    ["%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y", "3600"],
)
def test_retry_after_in_each_of_its_forms(attempt, form):
    header = time.strftime(form, time.gmtime(time.time() + 3_600))
    pause = attempt(reply(429, b"", "", f"Retry-After: {header}")).retry_after
    assert 3_500 < pause.total_seconds() <= 3_600


def test_an_odd_retry_after():
    now = datetime.now(UTC)
    for header in ("", "soon", "-1", "²", "Sun, 06 Nov 1994 08:49:37 GMT", "1 Jan 99999 0:0"):
        assert retry_after(header, now) == timedelta(0)
    assert retry_after("1.5", now) == timedelta(seconds=1.5)
    assert retry_after("9" * 5_000, now) > timedelta(days=30)


# No answer


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
@pytest.mark.parametrize("answer", [b"", [RESET], b"HTTP/1.1 200 OK\r\nX"], ids=range(3))
def test_one_attempt_is_one_request(attempt, wire, method, answer):
    fault = attempt(answer, reply(404), method=method)
    assert (verdict(fault), len(wire.heard)) == (("connection_failed", Outcome.UNKNOWN, RETRIED), 1)


@pytest.mark.parametrize(
    ("fields", "is_resent"),
    [({}, True), ({"at_most_once": True}, False), ({"method": "DELETE"}, False)],
)
def test_only_a_read_is_sent_again_if_a_used_connection_closes(caller, mock, fields, is_resent):
    server = mock.endpoint(Answer(), HANG_UP, Answer())
    _, second = (caller(server.url, **fields) for _ in range(2))
    assert (type(second) is Reply, len(server.calls)) == (is_resent, 2 + is_resent)


def test_a_read_that_is_sent_again_and_cannot_connect_may_still_have_arrived(caller):
    with Mock() as mock:
        server = mock.endpoint(
            Answer(), lambda _: mock.shutdown() or mock.socket.close() or HANG_UP
        )
        _, second = (caller(server.url) for _ in range(2))
    assert "could not connect" in second.message
    assert verdict(second) == ("connection_failed", Outcome.UNKNOWN, RETRIED)


def test_what_never_left_is_known_not_to_have_happened(caller, wire):
    for url, expected in (
        (f"http://127.0.0.1:{free_port()}", ("connection_failed", Outcome.NOT_HAPPENED, RETRIED)),
        (f"http://127.0.0.2:{free_port()}", ("address_refused", Outcome.NOT_HAPPENED, FINAL)),
    ):
        assert verdict(caller(url)) == expected


def test_a_timeout_is_unknown_only_once_there_is_a_connection(attempt, caller):
    assert verdict(attempt([SILENCE], seconds=0.5)) == ("effect_timeout", Outcome.UNKNOWN, RETRIED)
    with socket.create_server(("127.0.0.1", 0)) as mute:  # It never answers the TLS handshake.
        fault = caller(f"https://127.0.0.1:{mute.getsockname()[1]}", seconds=0.1)
    assert verdict(fault) == ("effect_timeout", Outcome.NOT_HAPPENED, RETRIED)
