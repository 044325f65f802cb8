"""What came back is an answer: single attempts, against a raw socket."""

import asyncio
import base64
import gzip
import random
import ssl
import zlib

import pytest
import trustme

from engine_service.capacity.memory import USUAL_GROWTH
from engine_service.core.limits import MIB, STATE_BYTES
from engine_service.core.needs import Reply
from engine_service.core.outcomes import Outcome
from engine_service.core.values import encode
from engine_service.effects import http, http_replies
from engine_service.effects.credentials import Credentials
from tests.support.wire import (
    FINAL,
    RESET,
    SILENCE,
    Wire,
    cases,
    chunked,
    reply,
    verdict,
)

JSON = "application/json"
GZIP = "Content-Encoding: gzip"
DEFLATE = "Content-Encoding: deflate"
CHUNKED = reply(200, b"", "text/plain", "Transfer-Encoding: chunked", length=False)
NOISE = random.Random(1).randbytes(MIB)
TEXT = NOISE[:5_000].hex().encode()
SECRET = "s3cr/t+token"
BEARER = {"authorization": f"Bearer {SECRET}"}


@pytest.fixture
def read(attempt, wire):
    """Gives the output of a success that took one request."""

    def read(answer, **fields):
        got = attempt(answer, **fields)
        assert (type(got), len(wire.heard)) == (Reply, 1), got
        assert len(encode(got.output)) < STATE_BYTES
        return got.output

    return read


def bytes_of(output):
    return base64.b64decode(output["body_base64"])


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
        ("text/plain; charset=ISO-8859-1", b"\x80\x9d\xe9", "€\x9dé"),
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
        (reply(200, gzip.compress(gzip.compress(TEXT)), "", GZIP, GZIP), "payload_invalid"),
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
        (reply(200, gzip.compress(TEXT), "", f"{GZIP}, identity"), TEXT),
        ([CHUNKED, b"1\r\na\r\n", b"1\r\nb\r\n0\r\n\r\n"], b"ab"),
        (
            [
                CHUNKED.replace(b"chunked", b"gzip, chunked"),
                b"%x\r\n%b\r\n0\r\n\r\n" % (len(packed := gzip.compress(TEXT)), packed),
            ],
            TEXT,
        ),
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
        (reply(200, TEXT).replace(b"Length:", b"Length :")[:-1], "connection_failed"),
        (CHUNKED + b"1\r\na\r\n", "connection_failed"),
        ([CHUNKED, b"1\r\na\r\n", b"no size\r\n"], "connection_failed"),
        ([reply(200, b"half", length=False), b" more", RESET], "connection_failed"),
        ([CHUNKED, b"0\r\n" + b"X: %b\r\n" % TEXT * 7, SILENCE], "connection_failed"),
        ([reply(200, TEXT)[:-1], SILENCE], "effect_timeout"),
    ),
)
def test_a_reply_that_is_cut_short_fails_though_the_work_was_done(attempt, answer, why):
    fault = attempt(answer, seconds=0.5 if why == "effect_timeout" else 20)
    assert (verdict(fault)[:2], fault.output["status"]) == ((why, Outcome.HAPPENED), 200)
    assert "body" not in fault.output


def test_a_refusal_stands_even_if_it_is_cut_short(attempt):
    fault = attempt(reply(403, TEXT)[:-1])
    assert verdict(fault) == ("http_status", Outcome.NOT_HAPPENED, FINAL)


def test_a_fault_in_the_engine_itself_is_reported_and_not_raised(attempt, monkeypatch):
    monkeypatch.setattr(http_replies, "_parse", lambda *_: [][0])
    assert verdict(attempt(reply())) == ("internal", Outcome.HAPPENED, FINAL)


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


def test_a_reply_over_tls_stays_whole_though_its_server_has_left_meanwhile(caller, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    caller.trust(authority)
    monkeypatch.setattr(http, "make_room", lambda _: asyncio.sleep(0.05))
    with Wire(tls) as wire:
        for content in (NOISE[:40_000], NOISE[:200_000], NOISE):
            unframed = reply(200, content, length=False)
            for answer in (reply(200, content), unframed, chunked(content, 16)):
                wire.will_answer(answer)
                assert bytes_of(caller(wire.origin).output) == content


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
    ("value", "echo"),
    [
        ("Bearer s3cr/t+token==", "s3cr%2ft%2btoken%3d%3d"),
        ("Bearer s3cr/t+token==", "s3cr/t+token"),
        ("Bearer s3cr/t+token==", r"s3cr/t\u002Btoken=="),
        ("Bearer s3cr/t+token==", r"s3cr/t+token\u003d\u003d"),
        ("pass&word=<1>", r"pass\u0026word=\u003c1\u003e"),
        ("p@ssword!(1)", "p%40ssword!(1)"),
        ("sid=s%3Acookie.value", "s:cookie.value"),
    ],
)
def test_a_secret_is_found_however_a_common_library_escapes_it(read, value, echo):
    answer = reply(200, f"bad key {echo}.".encode())
    assert read(answer, credentials={"x-key": value})["body"] == "bad key [redacted]."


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
