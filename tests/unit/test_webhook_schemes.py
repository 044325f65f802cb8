"""The schemes against what their senders publish, and bodies as payloads."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_service.core.faults import Fault, short_name
from engine_service.core.webhooks.bodies import read_body
from engine_service.core.webhooks.schemes import SCHEMES
from tests.support.senders import SECRET, sign

FORM = "application/x-www-form-urlencoded"
STANDARD = {
    "id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
    "timestamp": "1614265330",
    "signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
}
SLACK_BODY = (
    b"token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V"
    b"&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text="
    b"&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmib"
    b"IGlgcZRskXaIFfN&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c"
)
GITHUB_SIGNATURE = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
SLACK_SIGNATURE = "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503"
# The scheme, the secret, the headers, the body and the time of each sender's own example.
VECTORS = [
    ("github", "It's a Secret to Everybody", {"x-hub-signature-256": GITHUB_SIGNATURE},
     b"Hello, World!", 0),
    ("slack", "8f742231b10e8888abcd99yyyzzz85a5",
     {"x-slack-request-timestamp": "1531420618", "x-slack-signature": SLACK_SIGNATURE},
     SLACK_BODY, 1531420618),
    *(
        ("standard", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
         {f"{prefix}-{name}": value for name, value in STANDARD.items()},
         b'{"test": 2432232314}', 1614265330)
        for prefix in ("webhook", "svix")
    ),
]  # fmt: skip


def verdict(scheme, secret, headers, body, at=None):
    now = datetime.now(UTC) if at is None else datetime.fromtimestamp(at, UTC)
    try:
        SCHEMES[scheme].verify([secret], headers, body, now)
    except Fault as fault:
        return short_name(fault.reason)
    return "good"


@pytest.mark.parametrize(("scheme", "secret", "headers", "body", "at"), VECTORS)
def test_a_published_example_is_good_and_every_part_of_it_counts(scheme, secret, headers, body, at):
    assert verdict(scheme, secret, headers, body, at) == "good"
    assert verdict(scheme, secret, headers, body + b"\n", at) == "signature_invalid"
    for name, value in headers.items():
        changed = headers | {name: value[:-2] + "11"}
        assert verdict(scheme, secret, changed, body, at) == "signature_invalid"
    if at:
        found = [verdict(scheme, secret, headers, body, at + by) for by in (-301, -300, 300, 301)]
        assert found == ["signature_stale", "good", "good", "signature_stale"]


def test_one_good_signature_among_several_is_enough_if_it_is_of_version_one():
    headers = sign("standard", b"{}")
    good = headers["webhook-signature"]
    for offered, expected in (
        (f"v1a,x v1,x {good}", "good"),
        ("v2" + good[2:], "signature_invalid"),
    ):
        assert (
            verdict("standard", SECRET, headers | {"webhook-signature": offered}, b"{}") == expected
        )
    good = sign("stripe", b"{}")["stripe-signature"]
    for offered, expected in (
        (f"v1=x,{good},v0=x", "good"),
        (good.replace("v1=", "v0="), "signature_invalid"),
    ):
        assert verdict("stripe", SECRET, {"stripe-signature": offered}, b"{}") == expected


@settings(max_examples=60)
@given(st.sampled_from(sorted(SCHEMES)), st.data())
def test_any_text_in_the_headers_is_only_a_bad_signature(scheme, data):
    text = st.text() | st.text("tv01=, .Bearer")
    headers = {name: data.draw(text) for name in sign(scheme, b"{}")}
    assert verdict(scheme, SECRET, headers, b"{}") == "signature_invalid"


@pytest.mark.parametrize(
    ("body", "content_type", "payload"),
    [
        (b"", FORM, {}),
        (b"[1]", "text/plain", [1]),
        (b' {"a": "b=c"}', FORM, {"a": "b=c"}),
        (b"a=1&b=&a=%C3%AB+x", f"{FORM}; charset=utf-8", {"a": ["1", "ë x"], "b": ""}),
        (b"payload=%7B%22n%22%3A1%7D", FORM, {"n": 1}),
        (b"payload=1&more=2", FORM, {"payload": "1", "more": "2"}),
    ],
)
def test_a_body_is_json_or_a_form(body, content_type, payload):
    assert read_body(body, content_type, may_wrap_json=True)[0] == payload


@pytest.mark.parametrize("body", [b"a=%FF", b"a=\xff", b"a=1&" * 2_001, b"payload=%7B"], ids=len)
def test_a_form_that_cannot_be_read_whole_is_refused(body):
    with pytest.raises(Fault):
        read_body(body, FORM, may_wrap_json=True)
