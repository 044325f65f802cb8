"""What came back is an answer: single attempts, against a raw socket."""

import asyncio
import base64
import gzip
import random
import socket
import ssl
import time
import zlib
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
import trustme

from engine_service.capacity.memory import USUAL_GROWTH
from engine_service.core.faults import short_name
from engine_service.core.limits import MIB, STATE_BYTES
from engine_service.core.needs import Reply
from engine_service.core.outcomes import Outcome
from engine_service.core.statuses import retry_after
from engine_service.core.values import encode
from engine_service.effects import http, http_replies
from engine_service.effects.credentials import Credentials
from ripresa_cli.local.processes import free_port
from tests.support.wire import RESET, SILENCE, Caller, Wire, chunked, moved, reply

JSON = "application/json"
GZIP = "Content-Encoding: gzip"
DEFLATE = "Content-Encoding: deflate"
CHUNKED = reply(200, b"", "text/plain", "Transfer-Encoding: chunked", length=False)
NOISE = random.Random(1).randbytes(MIB)
TEXT = NOISE[:5_000].hex().encode()
SECRET = "s3cr/t+token"
BEARER = {"authorization": f"Bearer {SECRET}"}

RETRIED, FINAL = True, False


@pytest.fixture(scope="module")
def wire():
    with Wire() as server:
        yield server


@pytest.fixture(scope="module")
def call():
    with Caller() as caller:
        yield caller


@pytest.fixture
def ask(wire, call):
    """Sends a POST, and gives what became of it."""

    def ask(*answers, method="POST", **fields):
        wire.will_answer(*answers)
        return call(f"{wire.origin}/a%2Fb/first", method=method, **fields)

    return ask


@pytest.fixture
def read(ask, wire):
    """Gives the output of a success that took one request."""

    def read(answer, **fields):
        got = ask(answer, **fields)
        assert (type(got), len(wire.heard)) == (Reply, 1), got
        assert len(encode(got.output)) < STATE_BYTES
        return got.output

    return read


def verdict(fault):
    return short_name(fault.reason), fault.outcome, not fault.final


def bytes_of(output):
    return base64.b64decode(output["body_base64"])


def cases(*rows):
    """Keeps long replies out of the tests' names."""
    return [pytest.param(*row, id=str(number)) for number, row in enumerate(rows)]


# Bodies


@pytest.mark.parametrize(
    ("kind", "content", "body"),
    cases(
        ("text/plain; charset*", b"ok", "ok"),
        ('text/plain;;=; charset="; ' + "(" * 5_000, b"ok", "ok"),
        ("text/plain; charset=\udcff", b"ok", "ok"),
        ("", b"ok", "ok"),
        (JSON, b'\xef\xbb\xbf{"a": 1}', {"a": 1}),
        (JSON, '"é"'.encode("utf-16"), "é"),
        (f"{JSON}; charset=ISO-8859-15", b'"\xa4"', "€"),
        (f"{JSON}; charset=utf8mb4", '"é"'.encode(), "é"),
        (f"Application/Problem+JSON, {JSON}", b"[1]", [1]),
        ('text/csv; Charset="Windows-31J"', "①髙".encode("cp932"), "①髙"),
        ("text/plain; charset=punycode", b"bcher-kva", "bcher-kva"),
        ("text/plain; charset*=punycode''a", b"a", "a"),
        (JSON, b"", None),
        ("text/plain", b"", ""),
    ),
)
def test_a_body_is_read_whatever_its_content_type(read, kind, content, body):
    assert read(reply(200, content, kind))["body"] == body


@pytest.mark.parametrize(
    ("kind", "content", "why"),
    cases(
        ("application/pdf", b"%PDF-\xff", "payload_invalid"),
        ("text/plain", b"caf\xe9", "payload_invalid"),
        ("text/plain; charset=iso-2022-kr", b"a", "payload_invalid"),
        (JSON, b"OK", "payload_invalid"),
        (JSON, b'"\\ud800"', "payload_invalid"),
        (JSON, b"[" * 65 + b"]" * 65, "payload_too_large"),
        ("image/png", NOISE, "payload_invalid"),
        ("text/plain", bytes(MIB), "payload_too_large"),
        (JSON, b"[" + b"1e15," * 200_000 + b"1]", "payload_too_large"),
    ),
)
def test_a_body_that_cannot_be_had_is_a_success_that_keeps_its_bytes(read, kind, content, why):
    output = read(reply(201, content, kind))
    assert ("body" in output, output["body_error"]["reason"]) == (False, why)
    assert bytes_of(output) == content


@pytest.mark.parametrize(
    ("answer", "why"),
    cases(
        (reply(200, NOISE + b"x"), "payload_too_large"),
        ([reply(200, NOISE * 2, length=False), SILENCE], "payload_too_large"),
        (reply(200, gzip.compress(bytes(20 * MIB), 1), JSON, GZIP), "payload_too_large"),
        (reply(200, b"plain", JSON, GZIP), "payload_invalid"),
        (reply(200, gzip.compress(TEXT)[:-8] + bytes(8), JSON, GZIP), "payload_invalid"),
        (reply(200, b"\x0b\x00", JSON, "Content-Encoding: br"), "payload_invalid"),
    ),
)
def test_bytes_that_cannot_be_had_whole_are_not_kept(read, answer, why):
    output = read(answer, reads="body_base64")
    assert (set(output), output["body_error"]["reason"]) == (
        {"status", "headers", "body_error"},
        why,
    )


def test_bytes_are_kept_beside_a_body_if_they_are_binary_or_the_flow_reads_them(read):
    pdf = read(reply(200, b"%PDF-1.4", "application/pdf"))
    assert (pdf["body"], bytes_of(pdf)) == ("%PDF-1.4", b"%PDF-1.4")
    spaced = reply(200, b"\xef\xbb\xbf[ 1.50 ]", JSON)
    assert "body_base64" not in read(spaced)
    assert bytes_of(read(spaced, reads="body_base64")) == b"\xef\xbb\xbf[ 1.50 ]"


def test_a_reply_too_large_for_both_forms_keeps_the_one_that_the_flow_reads(read):
    answer = reply(200, content := b"a" * MIB, "application/pdf")
    assert read(answer, reads="body")["body"] == content.decode()
    assert bytes_of(read(answer, reads="body_base64")) == content


@pytest.mark.parametrize(
    ("answer", "content"),
    cases(
        (reply(200, gzip.compress(NOISE), "", GZIP), NOISE),
        (reply(200, gzip.compress(b"a") + gzip.compress(TEXT) + b"\n", "", GZIP), b"a" + TEXT),
        (reply(200, zlib.compress(TEXT), "", DEFLATE), TEXT),
        (reply(200, zlib.compress(TEXT, wbits=-15), "", DEFLATE), TEXT),
        (reply(200, b"", "", GZIP), b""),
        ([CHUNKED, b"1\r\na\r\n", b"1\r\nb\r\n0\r\n\r\n"], b"ab"),
        ([reply(200, b"a", length=False), b"b"], b"ab"),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + reply(200, b"a"), b"a"),
    ),
)
def test_every_framing_gives_the_same_bytes(read, answer, content):
    assert bytes_of(read(answer, reads="body_base64")) == content


@pytest.mark.parametrize(
    ("answer", "why"),
    cases(
        (reply(200, TEXT)[:-1], "connection_failed"),
        (reply(200, gzip.compress(TEXT)[:2_000], "", GZIP), "connection_failed"),
        (reply(200, gzip.compress(TEXT)[:-1], "", GZIP, length=False), "connection_failed"),
        (reply(200, zlib.compress(TEXT)[:2_000], "", DEFLATE), "connection_failed"),
        (CHUNKED + b"1\r\na\r\n", "connection_failed"),
        ([CHUNKED, b"1\r\na\r\n", b"no size\r\n"], "connection_failed"),
        ([reply(200, b"half", length=False), b" more", RESET], "connection_failed"),
        ([CHUNKED, b"0\r\n" + b"X: %b\r\n" % TEXT * 7, SILENCE], "connection_failed"),
        ([reply(200, TEXT)[:-1], SILENCE], "effect_timeout"),
    ),
)
def test_a_reply_that_is_cut_short_fails_though_the_work_was_done(ask, answer, why):
    fault = ask(answer, seconds=0.5 if why == "effect_timeout" else 20)
    assert (verdict(fault)[:2], fault.output["status"]) == ((why, Outcome.HAPPENED), 200)
    assert "body" not in fault.output


def test_a_refusal_stands_even_if_it_is_cut_short(ask):
    fault = ask(reply(403, TEXT)[:-1])
    assert verdict(fault) == ("http_status", Outcome.NOT_HAPPENED, FINAL)


def test_a_fault_in_the_engine_itself_is_reported_and_not_raised(ask, monkeypatch):
    monkeypatch.setattr(http_replies, "_parse", lambda *_: [][0])
    assert verdict(ask(reply())) == ("internal", Outcome.HAPPENED, FINAL)


@pytest.mark.parametrize(
    ("answer", "sizes"),
    cases(
        (reply(200, gzip.compress(TEXT), "", GZIP), []),
        ([reply(200, TEXT * 9)[:-1], b"x"], [90_000]),
        (reply(200, TEXT * 9, length=False), [MIB]),
        (reply(200, gzip.compress(bytes(90_000)), "", GZIP), [MIB]),
    ),
)
def test_a_large_reply_waits_for_memory_off_the_clock(read, monkeypatch, answer, sizes):
    asked = []

    async def make_room(size):
        asked.append(size // USUAL_GROWTH)
        await asyncio.sleep(0.5)

    monkeypatch.setattr(http, "make_room", make_room)
    assert ("body" in read(answer, seconds=0.45), asked) == (True, sizes)


def test_a_reply_over_tls_stays_whole_though_its_server_has_left_meanwhile(call, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(trusting := ssl.create_default_context())
    monkeypatch.setattr(aiohttp.connector, "_SSL_CONTEXT_VERIFIED", trusting)
    monkeypatch.setattr(http, "make_room", lambda _: asyncio.sleep(0.05))
    with Wire(tls) as wire:
        for content in (NOISE[:40_000], NOISE[:200_000], NOISE):
            unframed = reply(200, content, length=False)
            for answer in (reply(200, content), unframed, chunked(content, 16)):
                wire.will_answer(answer)
                assert bytes_of(call(wire.origin).output) == content


# Headers and statuses


def test_large_and_repeated_headers_are_read(read):
    headers = read(reply(200, b"", "", f"X-Big: {'a' * 60_000}", "Link: a", "link: b"))["headers"]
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
def test_an_answer_that_cannot_be_read_is_refused_by_its_cause_for_good(ask, answer, why, outcome):
    assert verdict(ask(answer)) == (why, outcome, FINAL)


def test_not_modified_is_a_success(read):
    assert read(reply(304), method="GET")["status"] == 304


@pytest.mark.parametrize(
    "form",
    ["%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y", "3600"],
)
def test_retry_after_in_each_of_its_forms(ask, form):
    header = time.strftime(form, time.gmtime(time.time() + 3_600))
    pause = ask(reply(429, b"", "", f"Retry-After: {header}")).retry_after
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
def test_one_attempt_is_one_request(ask, wire, method, answer):
    fault = ask(answer, reply(404), method=method)
    assert (verdict(fault), len(wire.heard)) == (("connection_failed", Outcome.UNKNOWN, RETRIED), 1)


def test_what_never_left_is_known_not_to_have_happened(call, wire):
    for url, expected in (
        (f"http://127.0.0.1:{free_port()}", ("connection_failed", Outcome.NOT_HAPPENED, RETRIED)),
        (f"http://127.0.0.2:{free_port()}", ("address_refused", Outcome.NOT_HAPPENED, FINAL)),
    ):
        assert verdict(call(url)) == expected


def test_a_timeout_is_unknown_only_once_there_is_a_connection(ask, call):
    assert verdict(ask([SILENCE], seconds=0.5)) == ("effect_timeout", Outcome.UNKNOWN, RETRIED)
    with socket.create_server(("127.0.0.1", 0)) as mute:  # It never answers the TLS handshake.
        fault = call(f"https://127.0.0.1:{mute.getsockname()[1]}", seconds=0.1)
    assert verdict(fault) == ("effect_timeout", Outcome.NOT_HAPPENED, RETRIED)


# Redirects


@pytest.mark.parametrize(
    ("location", "target"),
    [
        ("/x%40y%2Fz?sig=%3A%2B+#part", "/x%40y%2Fz?sig=%3A%2B+"),
        ("next%3A", "/a%2Fb/next%3A"),
        ("../up/./x", "/up/x"),
        ("?page=%32", "/a%2Fb/first?page=%32"),
        ("/é \udce9", "/%C3%A9%20%E9"),
    ],
)
def test_a_redirect_is_followed_as_it_stands(ask, wire, location, target):
    assert type(ask(moved(307, location), reply(), body={"a": 1})) is Reply
    first, second = wire.heard
    assert (second.method, second.target, second.body) == ("POST", target, b'{"a":1}')
    assert second.headers == first.headers


@pytest.mark.parametrize("status", [301, 302])
def test_a_post_is_never_turned_into_a_get(ask, wire, status):
    fault = ask(moved(status, "/new?token=hidden"), reply())
    assert (verdict(fault), len(wire.heard)) == (("http_status", Outcome.UNKNOWN, FINAL), 1)
    assert f"answered {status}: it moved to {wire.origin}/new," in fault.message
    for method in ("GET", "PUT"):
        ask(moved(status, "/new"), reply(), method=method, body="a")
        assert [(each.method, each.body) for each in wire.heard] == [(method, b"a")] * 2


@pytest.mark.parametrize(
    ("answer", "words", "requests"),
    cases(
        (moved(307, "myapp://done?code=1"), "moved to `myapp://done`", 1),
        (moved(307, "http://[oops"), "no http or https URL", 1),
        (moved(307, "http://127.0.0.1:99999/"), "no http or https URL", 1),
        (reply(307), "with no `location`", 1),
        (moved(300, "/a"), "answered 300", 1),
        (moved(307, "/again"), "more than 10 times", 11),
    ),
)
def test_a_redirect_that_is_not_followed_is_a_status(ask, wire, answer, words, requests):
    fault = ask(answer)
    assert verdict(fault) == ("http_status", Outcome.UNKNOWN, FINAL)
    assert (words in fault.message, len(wire.heard)) == (True, requests)


def test_see_other_fetches_the_result(ask, wire):
    assert ask(moved(303, "/7"), reply(200, b"paid"), body={"a": 1}).output["body"] == "paid"
    result = wire.heard[1]
    assert (result.method, result.body) == ("GET", b"")
    assert not {"content-type", "idempotency-key"} & set(result.headers)


def test_a_failure_on_a_later_hop_never_says_that_the_first_did_not_happen(ask):
    closed, forbidden = (f"http://127.0.0.{n}:{free_port()}" for n in (1, 2))
    for answers, expected in (
        ([moved(303, "/7"), reply(404)], ("http_status", Outcome.HAPPENED, FINAL)),
        ([moved(303, "/7"), reply(503)], ("http_status", Outcome.HAPPENED, FINAL)),
        ([moved(303, "myapp://7")], ("http_status", Outcome.HAPPENED, FINAL)),
        ([moved(303, closed)], ("connection_failed", Outcome.HAPPENED, FINAL)),
        ([moved(303, forbidden)], ("address_refused", Outcome.HAPPENED, FINAL)),
        ([moved(307, closed)], ("connection_failed", Outcome.UNKNOWN, RETRIED)),
        ([moved(307, forbidden)], ("address_refused", Outcome.UNKNOWN, FINAL)),
    ):
        assert verdict(ask(*answers)) == expected


def test_credentials_do_not_come_back_with_a_request_that_has_left_their_origin(call, wire):
    with Wire() as other:
        other.will_answer(moved(307, f"{wire.origin}/admin"))
        wire.will_answer(moved(307, "/home"), moved(307, other.origin), reply())
        url = wire.origin.replace("//", "//me:pw@")
        call(url, headers={"x-own": "1"}, credentials={"x-key": SECRET})
    private = {"authorization", "x-own", "x-key"}
    assert [private & set(each.headers) for each in wire.heard + other.heard] == [
        private,
        private,
        set(),
        set(),
    ]


# Redaction


@pytest.mark.parametrize(
    ("login", "echo", "seen"),
    [
        ("acme-shop:long-password", "ops@acme-shop.test long-password", "ops@acme-shop.test ?"),
        ("acme-shop:short", "ops@acme-shop.test acme-shop:short", "ops@acme-shop.test ?"),
        ("ops@acme-shop.test:short", "ops@acme-shop.test", "ops@acme-shop.test"),
        ("sk_live_123:", "bad key sk_live_123", "bad key ?"),
        ("0123456789abcdef:none", "0123456789abcdef", "?"),
        ("0123456789:api_token", '"api_token": "0123456789"', '"api_token": "?"'),
    ],
)
def test_only_the_secret_of_a_login_is_redacted(login, echo, seen):
    credentials = Credentials(
        {"authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
    )
    assert credentials.redact(echo) == seen.replace("?", "[redacted]")


@pytest.mark.parametrize(
    ("kind", "content", "kept"),
    cases(
        ("image/png", b"\xff" + SECRET.encode(), b"\xff[redacted]"),
        ("text/plain", SECRET.encode("utf-16"), "[redacted]".encode("utf-16")),
        (JSON, rb'["s3cr/t\u002Btoken"]', b'["[redacted]"]'),
        (JSON, rb'["s3cr\/t+token"', b'["[redacted]"'),
    ),
)
def test_bytes_are_redacted_too(read, kind, content, kept):
    assert (
        bytes_of(read(reply(200, content, kind), credentials=BEARER, reads="body_base64")) == kept
    )


def test_a_secret_in_a_redirect_is_not_shown(ask):
    for answers in (
        [moved(302, f"/{'a' * 170}/{SECRET}")],
        [moved(307, f"myapp://{'a' * 45}{SECRET}")],
        [moved(307, f"/{SECRET}"), reply(500)],
    ):
        fault = ask(*answers, credentials=BEARER)
        assert SECRET[:4] not in f"{fault.message} {fault.output}"
