"""Lists, objects, encodings, and the rules for HTTP replies."""

import pytest

from engine_service.core.expressions import LEFT_OUT, Missing, expression, template
from tests.support.expressions import assert_gives, failure_of, scope_of, value_of

INPUT = {
    "rows": [{"id": 1, "tags": ["a", "b"], "count": 4}, {"id": 2, "tags": [], "note": None}],
    "ids": [2.0, True, "1"],
    "roles": ["Admin", "dev"],
    "zero": 0,
}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("'admin' in input.roles | map('lower')", True),
        ("[input.rows | map('id'), [{'title': 'a'}] | map('title')]", [[1, 2], ["a"]]),
        ("[[1, null] | map('string'), ['a b'] | map('split')]", [["1", "null"], [["a", "b"]]]),
        ("[{'date': 1}, null] | map('date')", Missing),
        ("input.rows | map(attribute='count', default=null)", [4, None]),
        ("input.rows | each(it.tags | map('replace', 'a', it.id ~ ''))", [["1", "b"], []]),
        ("input.rows | each(it.count)", Missing),
        ("input.rows | each(it.count if it.count is defined)", [4]),
        ("input.rows | where(it.count > 1) | map('id')", [1]),
        ("input.rows | where(it.tags | where(it == 'b')) | map('id')", [1]),
        ("[] | each(it / input.zero + 1 / input.zero)", []),
        (
            "[[[1]], [[2]]] | each(it | each(it | each([top | length, outer, it])), as='top')",
            [[[[1, [1], 1]]], [[[1, [2], 2]]]],
        ),
        ("[[1, 2], [3]] | each(it | each(it / outer | sum))", [[1 / 3, 2 / 3], [1]]),
        ("[[1], [2]] | each([1, 2] | where(it in outer))", [[1], [2]]),
        ("input.rows | where(it.id in input.ids) | map('id')", [2]),
        ("input.rows | selectattr('id', 'in', input.ids) | map('id')", [2]),
        ("input.rows | rejectattr('count', '>', 1) | map('id')", [2]),
        ("input.rows | selectattr('note', 'none') | map('id')", [2]),
        ("[{'07': 1, '7': 2}] | each([[it] | sum('07'), [it] | sum('7')])", [[1, 2]]),
        (
            "[['x'], [2], [null], [true], [1.5], [2.0]] | groupby(0) | map('grouper')",
            [None, True, 1.5, 2, "x"],
        ),
        ("input.rows | groupby('count')", Missing),
        ("input.rows | groupby('count', default=0) | map('grouper')", [0, 4]),
        ("[[1, [2, [3]]], 4] | each([it] | flatten(2))", [[1, 2, [3]], [4]]),
        ("{'a': {'x': 1}, 'b': 1} | merge({'a': {'y': 2}})", {"a": {"y": 2}, "b": 1}),
        ("{'a': {'x': 1}} | merge({'a': {'y': 2}}, recursive=true)", {"a": {"x": 1, "y": 2}}),
        ("input.roles | each([it, it | length]) | from_items", {"Admin": 5, "dev": 3}),
        ("input.rows | keyby('id') | keys", ["1", "2"]),
        ("[5.5, 22.0, 4] | each({5.5: 'a', 22: 'b', 4.0: 'c'}[it])", ["a", "b", "c"]),
        ("[5.5, 7, 8.0] | each(([[5.5], [7.0], [8]] | keyby(0))[it][0])", [5.5, 7.0, 8]),
        ("[true, null, 7] | each(([[null, 1], [true, 2], [7.0, 3]] | from_items)[it])", [2, 1, 3]),
        ("[true, 1.0] | each(input.roles[it] is defined)", [False, False]),
        ("[1, 2.0, 3, null] | where(it in input.rows | keyby('id'))", [1, 2.0]),
        ("{true: 'some', false: 'none'}[input.zero > 0]", "none"),
        ("{input.roles[0]: 1, 'b': 2 if input.zero}", {"Admin": 1}),
        ("input.x[1 / input.zero]", Missing),
        ("{'a b': [1, 'é'], 'c': null, 'd': true} | urlencode", "a+b=1&a+b=%C3%A9&d=true"),
        ("'a+b%2B%C3%A9%%4' | urldecode", "a b+é%%4"),
        ("['w6k=', 'w6k', 'Pz8_\\n'] | map('b64decode')", ["é", "é", "???"]),
        (
            "['abc' | hash | truncate(8, true, ''), 'abc' | hash('md5')]",
            ["ba7816bf", "900150983cd24fb0d6963f7d28e17f72"],
        ),
    ],
)
def test_what_filters_give(source, expected):
    assert_gives(source, expected, INPUT)


def test_a_long_text_is_decoded_whole():
    text = "é %" * 3_000 + "x" * 100 + "é"
    assert value_of("input | urlencode | urldecode", text) == text


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("input.rows | each(1 / (it.id - 2))", "`each`, at index 1: division by zero"),
        ("input | each(it)", "`items` makes one of an object"),
        ("(input.rows + input.rows) | keyby('id')", "two items have the key `1`"),
        ("input.rows | groupby('tags')", "cannot group by a list"),
        ("input.roles | from_items", "a list of a key and a value"),
        ("input.roles[0] | b64decode", "not Base64"),
        ("('/w==' ~ input.x | default) | b64decode", "not UTF-8"),
        ("{'a': input.rows} | urlencode", "`a` is nested"),
    ],
)
def test_a_failure_names_its_cause(source, cause):
    assert cause in failure_of(source, INPUT)


def test_an_item_is_no_reference():
    source = "input.rows | each(it.tags | each([it, outer.id, row.id, vars.v]), as='row')"
    assert {each[:2] for each in expression(source).references} == {
        ("input", "rows"),
        ("vars", "v"),
    }


def test_an_if_with_no_else_leaves_out_a_key_an_item_or_a_text():
    nothing = "{{ 1 if input }}"
    compiled = template({"a": nothing, "b": [nothing, 2], "c": f"<{nothing}>"})
    assert compiled.evaluate(scope_of(False)) == {"b": [2], "c": "<>"}
    assert template(nothing).evaluate(scope_of(False)) is LEFT_OUT
    assert template({"a": "{{ input.x if true }}"}).evaluate(scope_of({})).path == "input.x"


ERROR = {"reason": "payload_too_large", "message": "the body takes 2 MiB"}
STEPS = {"get": {"status": 200, "headers": {"link": "<next>"}, "body_error": ERROR}}


@pytest.mark.parametrize(
    "source",
    ["steps.get.body", "steps.get.body.a == 1", "steps.get.body | default(1)", "not steps.get.body",
     "steps.get.body.a is defined", "steps.get['bo' ~ input]", "steps.get.body_base64",
     "[steps.get] | where(it.body)", "steps | values | selectattr('body.a')",
     "steps.get.body.body is defined", "steps.get.body is none"],
)  # fmt: skip
def test_reading_a_body_that_cannot_be_had_fails_with_its_reason(source):
    assert failure_of(source, "dy", STEPS) == "payload_too_large: the body takes 2 MiB"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("steps.get.body is defined", False),
        ("steps.get.body_error.reason", "payload_too_large"),
        ("[steps.get.headers.Link, steps.get.headers[input]]", ["<next>"] * 2),
        ("['Link' in steps.get.headers, input not in steps['get'].headers]", [True, False]),
        ("[steps.get] | map('headers.LINK')", ["<next>"]),
        ("steps.get.Status is defined", False),
        ("{'headers': {'link': 1}}.headers.Link is defined", False),
        ("{'body_error': steps.get.body_error}.body | default(1)", 1),
    ],
)
def test_a_reply_is_read_as_http_means_it(source, expected):
    assert value_of(source, "LINK", STEPS) == expected


@pytest.mark.parametrize(
    ("step", "is_found"),
    [
        ({"headers": ["Name", "Age"]}, True),
        ({"status": "done", "headers": ["Name", "Age"]}, True),
        ({"headers": "Name,Age"}, True),
        ({"headers": {"Name": 0}}, True),
        ({"status": 200, "headers": {"Name": "Ada"}}, True),
        ({"headers": {"name": 0}}, False),
        ({"status": 200, "headers": {"name": "Ada"}}, True),
    ],
)
def test_only_the_headers_of_a_reply_are_searched_in_any_case(step, is_found):
    source = "['Name' in steps.read.headers, 'Name' not in steps[input].headers]"
    assert value_of(source, "read", {"read": step}) == [is_found, not is_found]
