"""What is masked of a connection's URL when a server echoes it, and what is left as it was."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_service.core.connections import MASK, Secrets
from engine_service.effects.credentials import Credentials


def credentials(url, **headers):
    path, _, query = url.partition("?")
    return Credentials.of(Secrets(headers, path, query))


@pytest.mark.parametrize(
    ("url", "echo", "seen"),
    [
        ("/mysecrettopic", "no topic mysecrettopic.", "no topic *."),
        ("/hook/ab12", "hook ab12 is gone", "hook * is gone"),
        ("/ab12", "Cannot POST https://host/ab12?x", "Cannot POST https://host*?x"),
        ("/a/b", "Cannot POST /a/b, a b", "Cannot POST *, a b"),
        ("/hook/ab12/x", "next=%2Fother%2Fab12%2F", "next=%2Fother%2F*%2F"),
        ("/hook/a%20b1", "a b1 a%20b1", "* *"),
        ("/hook/x7", "x7", "*"),
        ("/send?token=ab12&wait=true", "ab12 true", "* true"),
        # Not inside another word, nor what every URL has.
        ("/hook/ab12", "cab12 ab123", "cab12 ab123"),
        ("/hook/x7", "a x7 b", "a x7 b"),
        ("/api/v2/services/Xk29fQ7hZ", "the api v2 services", "the api v2 services"),
        ("/v1", "/v1/next", "/v1/next"),
        ("/1?key=Xk29fQ7hZ", "1", "1"),
    ],
)
def test_short_and_lower_case_parts_are_masked_as_words(url, echo, seen):
    assert credentials(url).redact([echo]) == [seen.replace("*", MASK)]


def test_a_fields_name_is_masked_only_if_it_may_be_the_one_secret():
    reply = {"orders": ["orders", 4711, 47110], "/x/orders": 1}
    masked = {"orders": [MASK, MASK, 47110], f"/x/{MASK}": 1}
    assert credentials("/orders/4711?key=Xk29fQ7hZ").redact(reply) == masked
    assert credentials("/orders/4711", authorization="Xk29fQ7hZ").redact(reply) == masked
    assert list(credentials("/orders/4711").redact(reply)) == [MASK, f"/x/{MASK}"]


def test_a_reply_with_nothing_to_mask_is_not_copied():
    reply = {"note": "cab12"}
    assert credentials("/hook/ab12").redact(reply) is reply


def test_a_binary_file_loses_only_what_cannot_be_chance():
    redact = credentials("/ab12/mysecrettopic").redact_bytes
    assert redact(b"\xe9 ab12 \\nab12") == b"\xe9 [redacted] \\n[redacted]"
    assert redact(b"\0 ab12 mysecrettopic") == b"\0 ab12 [redacted]"
    assert redact("mysecrettopic".encode("utf-16")) == MASK.encode("utf-16")


@settings(max_examples=50)
@given(st.lists(st.text("bfxyQZ_-", min_size=1, max_size=18), min_size=1, max_size=4))
def test_no_segment_comes_back_however_short_or_plain(segments):
    path = "/" + "/".join(segments)
    assert credentials(path).redact([path, *segments]) == [MASK] * (len(segments) + 1)
