"""Redirects, and what a failure on a later hop says of the first."""

import pytest

from engine_service.core.needs import Reply
from engine_service.core.outcomes import Outcome
from ripresa_cli.local.processes import free_port
from tests.support.wire import FINAL, RETRIED, Wire, cases, moved, reply, verdict

SECRET = "s3cr/t+token"
BEARER = {"authorization": f"Bearer {SECRET}"}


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
def test_a_redirect_is_followed_as_it_stands(attempt, wire, location, target):
    assert type(attempt(moved(307, location), reply(), body={"a": 1})) is Reply
    first, second = wire.heard
    assert (second.method, second.target, second.body) == ("POST", target, b'{"a":1}')
    assert second.headers == first.headers


@pytest.mark.parametrize("status", [301, 302])
def test_a_post_is_never_turned_into_a_get(attempt, wire, status):
    fault = attempt(moved(status, "/new?token=hidden"), reply())
    assert (verdict(fault), len(wire.heard)) == (("http_status", Outcome.UNKNOWN, FINAL), 1)
    assert f"answered {status}: it moved to {wire.origin}/new," in fault.message
    for method in ("GET", "PUT"):
        attempt(moved(status, "/new"), reply(), method=method, body="a")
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
def test_a_redirect_that_is_not_followed_is_a_status(attempt, wire, answer, words, requests):
    fault = attempt(answer)
    assert verdict(fault) == ("http_status", Outcome.UNKNOWN, FINAL)
    assert (words in fault.message, len(wire.heard)) == (True, requests)


def test_see_other_fetches_the_result(attempt, wire):
    assert attempt(moved(303, "/7"), reply(200, b"paid"), body={"a": 1}).output["body"] == "paid"
    result = wire.heard[1]
    assert (result.method, result.body) == ("GET", b"")
    assert not {"content-type", "idempotency-key"} & set(result.headers)


def test_a_failure_on_a_later_hop_never_says_that_the_first_did_not_happen(attempt):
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
        assert verdict(attempt(*answers)) == expected


@pytest.mark.parametrize("status", [301, 302])
def test_a_write_may_have_been_done_before_it_was_redirected(attempt, wire, status):
    for method, outcome in (("DELETE", Outcome.UNKNOWN), ("GET", Outcome.NOT_HAPPENED)):
        assert attempt(moved(status, "/list"), reply(405), method=method).outcome == outcome
    fault = attempt(moved(status, "first"), method="PATCH", at_most_once=True)
    assert (verdict(fault), len(wire.heard)) == (("http_status", Outcome.UNKNOWN, FINAL), 1)


def test_credentials_do_not_come_back_with_a_request_that_has_left_their_origin(caller, wire):
    with Wire() as other:
        other.will_answer(moved(307, f"{wire.origin}/admin"))
        wire.will_answer(moved(307, "/home"), moved(307, other.origin), reply())
        url = wire.origin.replace("//", "//me:pw@")
        caller(url, headers={"x-own": "1"}, credentials={"x-key": SECRET})
    private = {"authorization", "x-own", "x-key"}
    assert [private & set(each.headers) for each in wire.heard + other.heard] == [
        private,
        private,
        set(),
        set(),
    ]


def test_a_secret_in_a_redirect_is_not_shown(attempt):
    for answers in (
        [moved(302, f"/{'a' * 170}/{SECRET}")],
        [moved(307, f"myapp://{'a' * 45}{SECRET}")],
        [moved(307, f"/{SECRET}"), reply(500)],
    ):
        fault = attempt(*answers, credentials=BEARER)
        assert SECRET[:4] not in f"{fault.message} {fault.output}"
