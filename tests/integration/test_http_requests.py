"""What goes out is what was written."""

import base64
import email.parser
import email.policy

import pytest
from yarl import URL

from engine_service.core.faults import Fault, short_name
from engine_service.core.graph import compile_graph
from engine_service.core.nodes.fields import bare_scope
from engine_service.core.urls import resolve
from tests.support.flows import chain, post, validate
from tests.support.wire import request_of

HOST = "https://api.test"
FORM = "application/x-www-form-urlencoded"
PDF = bytes(range(256))
PDF_BASE64 = base64.b64encode(PDF).decode()


def fails(words, input=None, **fields):
    with pytest.raises(Fault, match=words) as caught:
        request_of(input, **{"url": HOST, **fields})
    assert not hasattr(caught.value, "findings"), "it should fail in the run, not on save"
    return short_name(caught.value.reason)


def parts_of(request):
    """As the standard library's MIME parser reads them."""
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    message = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + request.body)
    assert not message.defects
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part.get("content-type") and part.get_content_type(),
            part.get_payload(decode=True),
        )
        for part in message.iter_parts()
    ]


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("/a%40b/c%2Fd%3A?X-Sig=a%2Fb%3D&to=%40%7e+%20", None),
        ("/a//b;v=1/%2E%2E/c?a&b=&c=d=e?f", None),
        ("/a b/é?q=a b|é[0]#part", "/a%20b/%C3%A9?q=a%20b%7C%C3%A9%5B0%5D"),
        ("/100%?p=5%&q=%zz", "/100%25?p=5%25&q=%25zz"),
        ("/a%2Fb/./c/../.d?e=/../%40", "/a%2Fb/.d?e=/../%40"),
        ("/pasted \n", "/pasted"),
        ("?only=query", "/?only=query"),
    ],
)
def test_a_url_is_sent_as_it_stands_if_it_is_valid(written, sent):
    for url in (HOST + written, "{{ input }}"):
        assert request_of(HOST + written, url=url).url.raw_path_qs == (sent or written)


def test_a_value_is_encoded_once_wherever_it_stands():
    url = "https://me:{{ input }}@api.test/{{ input }}?a={{ input }}"
    request = request_of("@:/%40 é", url=url, query={"b": "{{ input }}"})
    once = "%40%3A%2F%2540%20%C3%A9"
    assert str(request.url) == f"{HOST}/{once}?a={once}&b=@:/%2540+%C3%A9"
    login = base64.b64encode("me:@:/%40 é".encode()).decode()
    assert request.headers == {"authorization": f"Basic {login}"}


def test_a_value_can_be_part_of_a_host_but_cannot_end_it():
    url = "https://{{ input }}.api.test/"
    assert request_of("Müller", url=url).url.raw_host == "xn--mller-kva.api.test"
    for value in ("other.test/", "other.test#", "me@other", "a b", "other\uff0f"):
        fails("not an http or https URL", value, url=url)


def test_a_host_too_long_for_dns_is_refused_before_idna_sees_it():
    fails("not an http or https URL", "https://" + "a." * 200, url="{{ input }}")
    assert resolve(URL(HOST), "//" + "".join(map(chr, range(0x4E00, 0x9000)))) is None


@pytest.mark.parametrize(
    ("url", "value", "words"),
    [
        ("/customers/{{ input }}", None, "value number 1 is null"),
        ("/customers/{{ input }}", "", "value number 1 is empty"),
        ("/{{ 1 }}/{{ input }}.json?a=1", "", "value number 2 is empty"),
        ("/customers?id={{ input }}", None, "put it in `query`"),
        ("/a/{{ input }}/b", "..", "cannot go in a URL's path"),
        ("/a/{{ input }}{{ input }}", ".", "cannot go in a URL's path"),
        ("/a/%2e{{ input }}", ".", "cannot go in a URL's path"),
    ],
)
def test_a_value_that_would_name_something_else_fails_the_node(url, value, words):
    assert fails(words, value, url=HOST + url) == "field_invalid"


def test_values_that_only_look_like_those_are_sent():
    url = HOST + "/{{ 0 }}/{{ false }}/a{{ '.' }}b?c={{ input }}&d={{ '..' }}"
    assert request_of("", url=url).url.raw_path_qs == "/0/false/a.b?c=&d=.."


@pytest.mark.parametrize("nothing", ["{{ input }}", "{{ 'x' if input }}"])
def test_null_is_left_out(nothing):
    given = {"a": nothing, "b": [1, nothing, 2], "c": {"d": nothing}, "e": "", "f": None}
    headers = {"x-a": nothing, "content-type": nothing}
    request = request_of(url=HOST, query=given, form=given, headers=headers)
    assert (request.url.raw_query_string, request.body) == ("b=1&b=2&e=", b"b=1&b=2&e=")
    assert request.headers == {"content-type": FORM}


NESTED = {"meta": {"order": 7, "tags": ["a"]}, "items": [{"n": 1}, {"n": 2}], "ids[]": [1, 2]}
FLAT = [
    ("ids[]", "1"),
    ("ids[]", "2"),
    ("items[0][n]", "1"),
    ("items[1][n]", "2"),
    ("meta[order]", "7"),
    ("meta[tags][0]", "a"),
]


@pytest.mark.parametrize(
    "fields",
    [{"form": NESTED}, {"body": NESTED, "headers": {"Content-Type": f"{FORM}; charset=UTF-8"}}],
)
def test_a_nested_form(fields):
    request = request_of(url=HOST, query=NESTED, **fields)
    assert request.form == list(request.url.query.items()) == FLAT
    expected = "&".join(map("=".join, FLAT)).replace("[", "%5B").replace("]", "%5D")
    assert request.body == expected.encode()


def test_a_key_from_data_cannot_reach_another_field():
    fails("http.form: the key `a\\]\\[b`", {"a][b": 1}, form={"meta": "{{ input }}"})


@pytest.mark.parametrize("field", ["form", "body"])
def test_a_header_makes_a_form_multipart(field):
    headers = {"content-type": "multipart/form-data; boundary=mine"}
    request = request_of(url=HOST, headers=headers, **{field: NESTED})
    assert parts_of(request) == [(name, None, None, text.encode()) for name, text in FLAT]


def test_files_follow_the_fields_and_every_attempt_sends_the_same_bytes():
    fields = {
        "form": {"z": "é\n--x"},
        "files": {
            "doc": {"filename": "{{ input.name }}", "body_base64": "{{ input.pdf }}"},
            "more": "{{ input.more }}",
            "none": "{{ input.none }}",
        },
    }
    more = [{"body": "a,b\n", "content_type": "text/csv"}, {"body": {"a": 1}, "filename": None}]
    input = {"name": 'è"\r\nX: y\\', "pdf": PDF_BASE64, "more": more, "none": None}
    request = request_of(input, url=HOST, **fields)
    assert parts_of(request) == [
        ("z", None, None, "é\n--x".encode()),
        ("doc", "è%22%0D%0AX: y%5C", "application/octet-stream", PDF),
        ("more", "more", "text/csv", b"a,b\n"),
        ("more", None, "application/json", b'{"a":1}'),
    ]
    assert request_of(input, url=HOST, **fields) == request


def test_a_multipart_body_inside_another_stays_one_part():
    inner = request_of(url=HOST, files={"a": {"body": "x"}}).body
    outer = request_of(inner.decode(), url=HOST, files={"a": {"body": "{{ input }}"}})
    assert [part[3] for part in parts_of(outer)] == [inner]


def test_base64_is_read_as_people_write_it():
    for text in (PDF_BASE64, base64.encodebytes(PDF), base64.urlsafe_b64encode(PDF).rstrip(b"=")):
        text = text if isinstance(text, str) else text.decode()
        request = request_of(text, url=HOST, body_base64="{{ input }}")
        assert (request.body, request.headers["content-type"]) == (PDF, "application/octet-stream")


def test_text_is_sent_in_the_charset_that_its_header_names():
    latin = {"content-type": "text/xml; charset=ISO-8859-15"}
    assert request_of(url=HOST, body="5 €", headers=latin).body == b"5 \xa4"
    fails("iso-8859-15 cannot hold", "日", body="{{ input }}", headers=latin)
    japanese = {"content-type": f"{FORM}; charset=Shift_JIS"}
    assert request_of(url=HOST, form={"a": "日"}, headers=japanese).body == b"a=%93%FA"


def test_a_server_reads_back_what_was_sent_by_the_charset_that_it_is_told():
    def labelled(charset):
        return {"content-type": f"application/json; charset={charset}"}

    for charset in ("ISO-8859-1", "UTF-16"):
        sent = request_of(url=HOST, body=["é"], headers=labelled(charset)).body
        assert sent == '["é"]'.encode(charset)
    fails("iso-8859-1 cannot hold", "5 €", body="{{ input }}", headers=labelled("ISO-8859-1"))
    fails("us-ascii cannot hold", "é", body="{{ input }}", headers=labelled("us-ascii"))


@pytest.mark.parametrize(
    ("fields", "value", "words"),
    [
        ({"body_base64": "{{ input }}"}, "%PDF", "http.body_base64: it is not Base64"),
        ({"body_base64": "{{ input }}"}, None, "it is null"),
        ({"files": {"a": "{{ input }}"}}, "x", "the file `a`: it is text"),
        ({"files": {"a": {"body": "{{ input }}"}}}, None, "its `body` is null"),
        ({"files": {"a": {"body": "", "content_type": "{{ input }}"}}}, "a\nb", "line break"),
        ({"body": "{{ input }}", "headers": {"content-type": FORM}}, [1], "takes an object"),
    ],
)
def test_a_body_that_cannot_be_built_fails_the_node(fields, value, words):
    assert fails(words, value, **fields) == "field_invalid"


def test_a_request_cannot_grow_without_bound():
    wide = {"k" * 100_000: list(range(100))}
    assert fails("the form takes", wide, form={"a": "{{ input }}"}) == "payload_too_large"
    assert fails("the query takes", wide, query={"a": "{{ input }}"}) == "payload_too_large"
    assert fails("the URL takes", "x" * 200_000, url=HOST + "/{{ input }}") == "payload_too_large"
    file = {"body": "{{ input }}"}
    fails("the form takes", "x" * 800_000, files={"a": file, "b": file, "c": file})


@pytest.mark.parametrize(
    ("fields", "place", "words"),
    [
        ({"files": {"a": {"file_name": "{{ input }}", "body": ""}}}, "files.a", "`filename`?"),
        ({"files": {"a": [{"filename": "{{ input }}"}]}}, "files.a", "either `body` or"),
        ({"files": {"a": "report.pdf"}}, "files", "it is text"),
        ({"files": {"a": {"body_base64": "?"}}}, "files", "not Base64"),
        ({"files": {"a": {"body": ""}}, "body": {}}, "files", "go with `form`"),
        ({"files": {"a": "{{ input }}"}, "headers": {"content-type": FORM}}, "files", "leave"),
        ({"body_base64": "not base64!"}, "body_base64", "not Base64"),
        (
            {"body": "a=1", "headers": {"content-type": "multipart/form-data"}},
            "body",
            "give `form`",
        ),
        ({"form": {"a": 1}, "headers": {"content-type": "application/json"}}, "form", "says JSON"),
        ({"query": {"a": {"b[]": 1}}}, "query", "brackets"),
        ({"headers": {"A": "1", "a": "2"}}, "headers.a", "twice"),
        ({"url": HOST + "/{{ '' }}"}, "url", "is empty"),
        ({"url": "{{ input.base }}/orders"}, "url", "build on a base"),
        ({"url": "api.test/{{ input }}"}, "url", "not an http or https URL"),
        ({"url": "/orders/{{ input }}"}, "url", "beside a `connection`"),
    ],
)
def test_what_can_be_seen_on_save_is_refused_then_but_a_stored_graph_loads(fields, place, words):
    flow = chain(call=post(**{"url": HOST, **fields}))
    [finding] = validate(flow).errors
    assert (finding.field, words in finding.message) == (f"http.{place}", True)
    assert compile_graph(flow, is_stored=True).nodes["call"]


def test_a_body_with_no_method_draws_a_warning():
    [finding] = validate(chain(call={"http": {"url": HOST, "body": {}}}))
    assert (finding.field, "add `method: POST`" in finding.message) == ("http.method", True)


def test_a_stored_node_with_such_a_mistake_fails_when_it_is_visited():
    node = compile_graph(chain(call=post(HOST + "/{{ '' }}")), is_stored=True).nodes["call"]
    with pytest.raises(Fault, match="is empty"):
        node.request(bare_scope())
