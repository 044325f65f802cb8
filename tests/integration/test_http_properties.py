"""Generated URLs, values and replies, against a raw socket."""

import base64
import gzip
import json
import urllib.parse
import zlib

from hypothesis import given, settings
from hypothesis import strategies as st

from engine_service.core.needs import Reply
from engine_service.core.outcomes import FailedAttempt, Outcome
from engine_service.core.values import encode
from tests.support.wire import chunked, moved, reply

AWKWARD = st.sampled_from([*"%/?#&=+ .;:@[]\\\"'\r\n\0é日😀\xa0", "%2F", "%25", "..", "{{"])
TEXTS = st.lists(AWKWARD | st.characters(codec="utf-8"), max_size=6).map("".join)
NAMES = st.text("abé _&=%+", min_size=1, max_size=4)
# The pieces of a valid URL, with escapes that need not be there and in either case.
VALID = st.lists(
    st.sampled_from("aZ0-_~!$&'()*+,;=:@") | st.from_regex(r"%[0-9a-fA-F]{2}", fullmatch=True),
    max_size=5,
).map("".join)
TARGETS = st.builds(
    lambda path, query: "/p/" + "/".join(path) + "?q" + "/?".join(query),
    st.lists(VALID, max_size=3),
    st.lists(VALID, max_size=2),
)
NESTED = st.recursive(TEXTS, lambda inner: st.dictionaries(NAMES, inner, min_size=1), max_leaves=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
    max_leaves=5,
)
CODINGS = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress}


def unflatten(encoded):
    """Reads `a[b]=c` as a server would."""
    form = {}
    for name, text in urllib.parse.parse_qsl(encoded, keep_blank_values=True, errors="strict"):
        *above, last = name.replace("]", "").split("[")
        place = form
        for key in above:
            place = place.setdefault(key, {})
        place[last] = text
    return form


def framed(content, kind, coding, is_chunked):
    content, header = CODINGS[coding](content), f"Content-Encoding: {coding}"
    return chunked(content, 7, kind, header) if is_chunked else reply(200, content, kind, header)


@given(TARGETS, TARGETS)
def test_a_valid_url_arrives_as_it_stands_and_so_does_a_redirect(wire, caller, first, second):
    wire.will_answer(moved(302, second), reply())
    caller("{{ input }}", wire.origin + first)
    assert [each.target for each in wire.heard] == [first, second]


@given(TEXTS.filter(lambda text: text not in ("", ".", "..")), NESTED)
def test_a_server_reads_back_each_value_that_went_in(wire, caller, text, nested):
    wire.will_answer(reply())
    url = wire.origin.replace("//", "//me:{{ input.text }}@") + "/{{ input.text }}/end"
    fields = {"v": "{{ input.nested }}"}
    input = {"text": text, "nested": nested}
    caller(url + "?t={{ input.text }}", input, method="POST", query=fields, form=fields)
    [heard] = wire.heard
    path, _, query = heard.target.partition("?")
    assert [urllib.parse.unquote(each) for each in path.split("/")] == ["", text, "end"]
    assert unflatten(query) == {"t": text, "v": nested}
    assert unflatten(heard.body.decode("ascii")) == {"v": nested}
    assert base64.b64decode(heard.headers["authorization"][6:]).decode() == f"me:{text}"


@given(
    VALUES,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gb18030"]),
    st.sampled_from(list(CODINGS)),
    st.booleans(),
    st.data(),
)
def test_a_whole_reply_is_read_and_a_part_of_it_never_is(
    wire, caller, value, charset, coding, is_chunked, data
):
    content = json.dumps(value, ensure_ascii=False).encode(charset)
    answer = framed(content, f"application/json; charset={charset}", coding, is_chunked)
    wire.will_answer(answer, answer[: data.draw(st.integers(0, len(answer) - 1))])
    whole, part = (caller(wire.origin, method="PUT", reads="body_base64") for _ in range(2))
    assert (whole.output["body"], base64.b64decode(whole.output["body_base64"])) == (value, content)
    assert part.outcome in (Outcome.UNKNOWN, Outcome.HAPPENED)
    assert len(wire.heard) == 2


@given(
    st.binary(max_size=40),
    st.lists(
        st.sampled_from(["text/plain", "application/json", ";", "charset", "=", "*", '"', "utf-16"])
        | st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), max_size=3)
    ).map("".join),
    st.sampled_from(list(CODINGS)),
    st.booleans(),
)
def test_any_bytes_under_any_content_type_are_a_success(
    wire, caller, content, kind, coding, is_chunked
):
    wire.will_answer(framed(content, kind, coding, is_chunked))
    output = caller(wire.origin, method="POST", reads="body_base64").output
    assert base64.b64decode(output["body_base64"]) == content
    assert ("body" in output) != ("body_error" in output)
    assert json.loads(encode(output)) == output


@settings(max_examples=200)
@given(st.sampled_from(list(CODINGS)), st.booleans(), st.data())
def test_a_damaged_reply_is_reported_after_one_request(wire, caller, coding, is_chunked, data):
    answer = bytearray(framed(b'{"a": [1, "two"]}', "application/json", coding, is_chunked))
    for _ in range(data.draw(st.integers(1, 3))):
        place = data.draw(st.integers(0, len(answer) - 1))
        answer[place : place + data.draw(st.integers(0, 2))] = data.draw(st.binary(max_size=2))
    wire.will_answer(bytes(answer))
    # On a connection of its own, since the damage may hit `Connection: close`.
    got = caller(wire.origin, method="DELETE", at_most_once=True)
    assert (type(got) in (Reply, FailedAttempt), len(wire.heard)) == (True, 1)
    assert "unexpected" not in getattr(got, "message", "")
    assert json.loads(encode(got.output)) == got.output
