"""What is wrong in an expression is said on save, with what to write instead."""

import pytest

from engine_service.core.expressions import expression, template
from engine_service.core.faults import Fault
from engine_service.core.findings import InvalidGraph
from engine_service.core.graph import compile_graph
from tests.support.flows import assign, chain


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("input.a && input.b", "write `and`"),
        ("input.a || '&&'", "write `or`"),
        ("!input.a", "write `not`"),
        ("input.a === 1", "write `==`"),
        ("input.l | where(it.a = 1)", "write `==` to compare"),
        ("input.a ? 1 : 2", "`a if test else b`"),
        ("input.a ?? 1", "default(b)"),
        ("input.a AND input.b", "in lower case"),
        ("input.a == \u201cx\u201d", "straight quotes"),
        ("input.a\u200b > 1", "U+200B (zero width space)"),
        ("input.a \u2265 1", "U+2265"),
        ("input.a > 1\u00a0000", "U+00A0 (no-break space)"),
        ("input.a == 'x", "never closed"),
        ("'a' ~ {{ input.b }}", "needs no braces"),
        ("$.input.a", "no `$`"),
        ("now | shift(2d)", "goes in quotes"),
        ("input.due > 2030-01-31", "a date goes in quotes"),
        ("[x.a for x in input.l]", "each(it.name)"),
        ("steps.get.headers.content-type", "write `['content-type']`"),
        ("input.x-request-id.a", "write `['x-request-id']`"),
        ("input.step-2fa", "write `['step-2fa']`"),
        ("input.a.lower()", "write `x | lower`"),
        ("input.a.split(',')", "write `x | split(…)`"),
        ("len(input.a)", "write `length`"),
        ("input.a.get('b')", "default(other)"),
        ("'%.2f' | format(input.a)", "fixed(2)"),
        ("input.l | first.name", "(x | first).name"),
        ("input.l | lenght", "did you mean `length`"),
        ("input.l | join(d=',')", "it takes separator, attribute"),
        ("input.a is definde", "did you mean `defined`"),
        ("it.a", "only inside `each(…)`"),
        ("input.l | each(outer)", "inside another"),
        ("input.l | each(it, as='input')", "a name of your own"),
        ("input" + " | each(it" * 9 + ")" * 9, "nested 8 deep"),
    ],
)
def test_what_cannot_be_read_says_what_to_write(source, advice):
    with pytest.raises(Fault) as raised:
        expression(source)
    assert advice in raised.value.message


def test_the_cause_of_a_syntax_error_is_on_one_line():
    with pytest.raises(Fault, match=r"unexpected ','$"):
        expression("input.a > 1,000")


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("input.a / 0", "division by zero"),
        ("input.a ~ ('x' | int)", "`int` cannot take `x`"),
        ("input.a + 'x'", "`~` joins text"),
        ("now - input.t", "`since`"),
        ("input.dry-run", "write `['dry-run']`"),
        ("input.l | length | upper", "cannot take a number, only text"),
        ("input.l | length == '3'", "never equals"),
        ("input.l | length > '3'", "cannot put a number and text in order"),
        ("input.a == 'x' or 'y'", "x in [a, b]"),
        ("input.a in 5", "cannot look for"),
        ("input.due == 2030-11-30", "a date goes in quotes"),
        ("input.a in ['new', 'open' 'held']", "a comma"),
        ("input.a == 'O''Brien'", "double quotes"),
        ("input.net * 1.22 | round(2)", "`round` takes only the `1.22`"),
        ("input.price * 100 | int | abs", "as in `(a * b) | int`"),
        ("(input.l | selectattr('a')).name", "`first`"),
        ("(input.a | split).length", "`| length`"),
        ("now.year", "date('%Y')"),
        ("input.l[[1]]", "a whole number"),
        ("(input.a | split)[1.5]", "a list has no `1.5`"),
        ("input.l[::0]", "a slice takes"),
        ("input.l | sort(false, true)", "as its `attribute`"),
        ("input.l | map('count')", "each(it | count)"),
        ("input.l | map('center')", "map(attribute='center')"),
        ("input.l | where('active')", "does not look at the item"),
        ("input.l | length | each(it)", "only a list"),
        ("input.l | selectattr('a', 'equals', 1)", "did you mean `equalto`"),
        ("input.l | selectattr('a', '>')", "a value to compare with"),
        ("input.l | select('>', null)", "in order"),
        ("input.l | select('matching', '(')", "not a pattern"),
        ("input.l | batch(0)", "from 1 to"),
        ("input.a | split('')", "`list` gives the characters"),
        ("input.a | round(2, 'up')", "not one of common, even, ceil, floor"),
        ("input.a | hash('sha3')", "not one of sha256"),
        ("input.a | regex_search('(?=a)')", "no look-ahead"),
        ("input.a is matching '['", "not a pattern"),
        ("input.a | regex_search('a', 1)", "no group `1`"),
        ("input.a | regex_search('a') is none", "`is defined`"),
        (r"input.a | regex_search('\bword')", r"write \\b"),
        (r"input.a | regex_replace('(a)', '\1')", r"write \\1"),
        ("input.a | regex_replace('(a)', '$1')", r"write \\1"),
        ("now | shift('1M')", "minutes or months"),
        ("now | shift('soon')", "not a duration"),
        ("now | since('yesterday')", "not a time"),
        ("now | date('YYYY-MM-DD')", "write it like %Y-%m-%d"),
        ("now | date('%c')", "`%c` is not one of"),
        ("now | date(zone='Rome')", "not a time zone"),
        ("now | date('%Y-%M-%d')", "the month is `%m`"),
        ("now | shift('1y6m')", "minutes or months"),
        ("now | shift('1Y6M2D3H')", "minutes or months"),
        ("input.a | parse_time('%Y-%M-%d')", "the month is `%m`"),
        ("input.a | parse_time('%Y-%m-%d %H:%M')", "zone='UTC'"),
    ],
)
def test_what_no_data_could_make_right_is_a_mistake(source, advice):
    (mistake,) = expression(source).mistakes
    assert advice in mistake


@pytest.mark.parametrize(
    "source",
    ["input.n-1", "input.total-input.tax", "input.n-index", "input.a\u00a0==\u00a01",
     "input.l | each(it.a-it.b)", "input.a | int(null) is none", "input.a | default(1) | upper",
     "(input.a or 1) == 'x'", "input.a | date(input.format, input.zone)", "input.l | each(0)",
     "input.a | regex_replace('a', '$1')", "(input.a + input.b)[0]", "input.a / (input.b - 1)",
     "input.a | parse_time('%Y %H', input.zone)", "input.l | select(input.test)", "9 ** 4000",
     "input.a + input.b | round(2)", "input.a / 100 | float", "now | date('%M:%S')",
     "now | date('%F %-H:%M')", "now | shift('1y 2d 3h 6m')", "now | shift('P1YT6M')",
     "['', '', '2030-11-30', '\"\" \"\"']"],
)  # fmt: skip
def test_what_may_be_right_is_let_through(source):
    assert expression(source).mistakes == ()


def test_whitespace_control_and_statements_are_not_taken_for_something_else():
    assert "no statements" in template("{% filter upper %}a{% endfilter %}").mistakes[0]
    assert "`{{ -x }}`" in template({"a": ["{{-input.n}}"]}).mistakes[0]


@pytest.mark.parametrize(
    "source", ["1 / 0", "input.l | map('count')", "now | shift('1M')", "input.a + 'x'"]
)
def test_a_mistake_stops_a_save_and_no_stored_flow(source):
    spec = chain(keep=assign(x="{{ " + source + " }}"))
    with pytest.raises(InvalidGraph, match=r"node keep, set\.values\.x"):
        compile_graph(spec)
    assert "keep" in compile_graph(spec, is_stored=True).nodes


def test_a_key_that_is_worked_out_names_no_node():
    assert {each.key for each in expression("steps['a' ~ 'b']").references} == {None}
