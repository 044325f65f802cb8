import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_service.core.expressions import Missing, Scope, expression, template
from engine_service.core.expressions.filters import FILTERS
from engine_service.core.expressions.operators import ARITHMETIC, TESTS
from engine_service.core.faults import Fault, short_name
from engine_service.core.urls import url_template
from engine_service.core.values import encode
from tests.support.walking import START

INPUT = {
    "n": 3,
    "big": 9007199254740993,
    "price": 19.99,
    "name": " Ada ",
    "nothing": None,
    "yes": True,
    "items": [3, 1, 2],
    "lines": [{"sku": "a", "n": 2, "on": True}, {"sku": "b", "n": 1, "on": False}],
    "codes": {"200": "ok"},
}


def evaluate(compiled, input=INPUT):
    return compiled.evaluate(Scope(input, {}, {}, {"id": "r", "flow": "f"}, START))


def fault_of(action):
    with pytest.raises(Fault) as raised:
        action()
    return short_name(raised.value.reason)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("input.big + 2", 9007199254740995),
        ("input.big * 2 / 2", 9007199254740993),
        ("input.price * 2", 39.98),
        ("[7 / 2, 6 / 2, 7 // 2, 7 % 2, 2 ** 10, -input.n]", [3.5, 3, 3, 1, 1024, -3]),
        ("input.items + [4]", [3, 1, 2, 4]),
        ("input.items", [3, 1, 2]),
        ("[input.items[-1], input.items.0, input['n'], input.codes[200]]", [2, 3, 3, "ok"]),
        ("[input.items[input.n - 2], input.items[1:], input.name[1:4]]", [1, [1, 2], "Ada"]),
        ("input.n ~ input.yes ~ null ~ [1]", "3truenull[1]"),
        ("{'a': {'b': input.n}}", {"a": {"b": 3}}),
        ("[1 < input.n <= 3, 'a' < 'b', 3 == 3.0, 1 == true, [1] == [true]]", [1, 1, 1, 0, 0]),
        ("[2 in input.items, 'd' in input.name, 'n' in input, 1 in [true]]", [1, 1, 1, 0]),
        ("[input.nothing == null, input.nothing is defined, input.nothing is none]", [1, 1, 1]),
        ("[input.x | default(5), input.nothing | default(5), input.nothing or 5]", [5, None, 5]),
        ("'a' if input.x else 'b'", "b"),
        ("input.name | trim | upper | replace('A', 'o') | lower | capitalize", "Odo"),
        ("['a,b' | split(','), 'ab' | startswith('a'), 'ab' | endswith('a')]", [["a", "b"], 1, 0]),
        ("['a b/' | urlencode, 'é' | b64encode, 3 | string]", ["a%20b%2F", "w6k=", "3"]),
        ("[input.items | length, input.items | first, input.items | last]", [3, 3, 2]),
        ("[input.items | min, input.items | max, input.items | sum]", [1, 3, 6]),
        ("input.items | sort | reverse | join('-')", "3-2-1"),
        ("[1, true, 1, {'a': 1}, {'a': 1}] | unique | tojson", '[1,true,{"a":1}]'),
        ("input.lines | sort(attribute='n') | map(attribute='sku') | list", ["b", "a"]),
        ("input.lines | selectattr('on') | sum(attribute='n')", 2),
        ("input.lines | selectattr('n', '<', 2) | join(attribute='sku')", "b"),
        ("[input.codes | keys, input.codes | values]", [["200"], ["ok"]]),
        ("['12' | int, 2.9 | int, '2.5' | float, -3 | abs]", [12, 2, 2.5, 3]),
        ("[2.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil')]", [3, 2.68, 3]),
        ("input.big | round", 9007199254740993),
        ("input | tojson | fromjson", INPUT),
        ("now | shift('-1d1h')", "2029-12-30T23:00:00.000000Z"),
        ("'2030-01-01T01:00:00+01:00' | timestamp == now | timestamp", True),
        ("{{ run.id }}", "r"),
    ],
)
def test_what_expressions_give(source, expected):
    value = evaluate(expression(source))
    assert value == expected
    assert type(value) is type(expected)


@pytest.mark.parametrize(
    "missing",
    ["input.x", "input.x.y", "input.n.y", "input.items[9]", "input.x + 1", "input.x | length",
     "input.x ~ 'a'", "[input.x]", "[] | first", "input.lines | sum(attribute='x')",
     "input.name.upper", "input.name.__class__", "input.codes.keys"],
)  # fmt: skip
def test_a_missing_value_is_false_and_so_is_every_comparison_with_it(missing):
    assert isinstance(evaluate(expression(missing)), Missing)
    for symbol in ("==", "!=", "<", ">=", "in", "not in"):
        assert evaluate(expression(f"({missing}) {symbol} 'a'")) is False
        assert evaluate(expression(f"'a' {symbol} ({missing})")) is False
    assert evaluate(expression(f"not (({missing}) == 1)")) is True
    assert evaluate(expression(f"({missing}) is defined")) is False


@pytest.mark.parametrize(
    "source",
    ["1 / 0", "'a' + 'b'", "'a' * 9", "'%s' % 1", "true + 1", "null < 1", "1 in 2", "1e308 * 10",
     "(-8) ** 0.5", "'x' | int", "'nan' | float", "3 | upper", "[1, 'a'] | sort", "'{' | fromjson",
     "now | shift('99999999d')", "[1][::0]"],
)  # fmt: skip
def test_what_cannot_be_worked_out_fails(source):
    assert fault_of(lambda: evaluate(expression(source))) == "expression_failed"


@pytest.mark.parametrize(
    "source",
    ["", "1 +", "a b", "input.x()", "range(9)", "input | attr('x')", "input | upper(1)",
     "input is sameas 1", "'\\ud800'", "1e999", "(" * 500 + "1" + ")" * 500, "1" + "+1" * 500,
     "9" * 5000, "1 }} {{ 2", "input | join(*input)", "!input.yes"],
)  # fmt: skip
def test_what_cannot_be_read_is_refused(source):
    assert fault_of(lambda: expression(source)) == "expression_invalid"


@pytest.mark.parametrize(
    "source",
    ["9 ** (9 ** 9)", "input | replace('x', input)", "input | split('x') | join(input)",
     "[" + "input, " * 1000 + "]", "input ~ input ~ input"],
)  # fmt: skip
def test_what_would_be_huge_is_refused_before_it_is_built(source):
    assert fault_of(lambda: evaluate(expression(source), "x" * 700_000)) == "payload_too_large"


def test_one_visit_cannot_work_without_end():
    compiled = template([{"a": "{{ 'y' in input }}"}] * 100)
    assert fault_of(lambda: evaluate(compiled, "x" * 1_000_000)) == "expression_failed"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ input.items }}", [3, 1, 2]),
        (" {{ input.items }}", " [3,1,2]"),
        ("a\r\n{{ input.n }}\n", "a\r\n3\n"),
        ("{{ {'a': {'b': '}}'}} }}!", '{"a":{"b":"}}"}}!'),
        ("{# 100%} }} {{ '{{' }}", "{# 100%} }} {{"),
        ("", ""),
        ({"a": ["{{ input.n }}", 1.5, None]}, {"a": [3, 1.5, None]}),
    ],
)
def test_what_templates_give(source, expected):
    assert evaluate(template(source)) == expected


@pytest.mark.parametrize("source", ["{{ 1", "{{ }}", "{% if 1 %}a{% endif %}", "{{- input.n }}"])
def test_a_template_that_would_not_do_what_it_seems_to_is_refused(source):
    assert fault_of(lambda: template(source)) == "expression_invalid"


def test_a_value_in_a_url_is_encoded_unless_it_is_the_whole_url():
    assert evaluate(url_template("http://h/{{ input }}"), "a/b?c#d") == "http://h/a%2Fb%3Fc%23d"
    assert evaluate(url_template("{{ input }}"), "http://h/a?b") == "http://h/a?b"


scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e308, 1e308) | st.text()
values = st.recursive(scalars, lambda each: st.lists(each) | st.dictionaries(st.text(), each))


@given(values)
def test_data_comes_through_a_template_as_it_is(value):
    assert encode(evaluate(template("{{ input }}"), value)) == encode(value)
    if isinstance(value, str):
        assert evaluate(template("<{{ input }}>"), "{{ 1 }}" + value) == f"<{{{{ 1 }}}}{value}>"


def compound(parts):
    symbols = [*ARITHMETIC, "~", "==", "<", "in", "not in", "and", "or", "if"]
    return st.one_of(
        st.builds("({} {} {})".format, parts, st.sampled_from(symbols), parts),
        st.builds(
            lambda value, name, arguments: f"({value} | {name}({', '.join(arguments)}))",
            parts,
            st.sampled_from([*FILTERS, "default", "each", "where"]),
            st.lists(parts, max_size=2),
        ),
        st.builds("({} is {})".format, parts, st.sampled_from(list(TESTS))),
        *(st.builds(form.format, parts, parts) for form in ("[{}, {}]", "{{{}: {}}}", "({})[{}]")),
    )


atoms = [
    "input",
    "it",
    "0.1",
    "vars",
    "now",
    "null",
    "true",
    "0",
    "-1",
    "99999",
    "1e300",
    "''",
    "'n'",
    "'1d'",
]
sources = st.recursive(st.sampled_from(atoms + [f"input.{key}" for key in [*INPUT, "x"]]), compound)


@settings(max_examples=800)
@given(sources | st.text("{}[]()'\"\\|.,:~ 01eax-*", max_size=12))
def test_any_expression_gives_json_or_a_reason(source):
    try:
        value = evaluate(expression(source))
    except Fault as fault:
        reason = short_name(fault.reason)
    else:
        reason = None
        assert isinstance(value, Missing) or json.loads(json.dumps(value, allow_nan=False)) == value
    assert reason in (None, "expression_invalid", "expression_failed", "payload_too_large")
