"""Expressions pay for their work, and give way to others as they go. No clock is read here:
work is counted in lines of Python. `tests/filter_timing.py` times the native calls."""

import gc
import sys
import tracemalloc
from contextlib import suppress

import pytest

from engine_service.core import limits, paced
from engine_service.core.expressions import compiler, expression, scope, substrings, template
from engine_service.core.expressions.filters import FILTERS, text
from engine_service.core.expressions.filters.registry import NATIVE, Filter
from engine_service.core.faults import Fault
from engine_service.core.pacing import PACER, Pacer
from tests.support.expressions import failure_of, scope_of, value_of
from tests.support.heavy import LIST_EXPRESSIONS, heavy_expressions, heavy_input, orders

HEAVY = heavy_input(2_100)
SOURCES = heavy_expressions(HEAVY)
MOST_LINES_BETWEEN_PACES = 400
MOST_LINES_FOR_A_BYTE = 16


class LineCounter(Pacer):
    lines = at_last_pace = longest = 0

    def pace(self):
        self.longest = max(self.longest, self.lines - self.at_last_pace)
        self.at_last_pace = self.lines

    def trace(self, frame, event, argument):
        self.lines += 1
        return self.trace

    def count(self, action):
        token, before = PACER.set(self), sys.gettrace()
        sys.settrace(self.trace)
        try:
            with suppress(Fault):
                action()
        finally:
            sys.settrace(before)
            PACER.reset(token)
        self.pace()
        return self


@pytest.fixture
def in_miniature(monkeypatch):
    """With every slice of work a hundred times smaller, small values stand for the largest."""
    monkeypatch.setattr(scope, "_BLOCK_ITEMS", 5)
    monkeypatch.setattr(paced, "_SORTED_AT_ONCE", 80)
    monkeypatch.setattr(text, "_CHARACTERS_AT_ONCE", 160)
    monkeypatch.setattr(substrings, "_PIECES_AT_ONCE", 320)
    monkeypatch.setattr(limits, "VISIT_WORK", 12_000)


def faults_in_metering(source):
    evaluate, seen = expression(source).evaluate, scope_of(HEAVY)
    counter = LineCounter().count(lambda: evaluate(seen))
    if counter.longest > MOST_LINES_BETWEEN_PACES:
        yield f"{source} ran {counter.longest} lines with no pace"
    if counter.lines > 1_000 + MOST_LINES_FOR_A_BYTE * seen.work:
        yield f"{source} ran {counter.lines} lines and was charged {seen.work}"


@pytest.mark.parametrize("name", SOURCES)
def test_every_filter_and_operator_paces_and_pays(in_miniature, name):
    sources = SOURCES[name]
    assert sources, f"nothing tries {name}"
    assert [fault for source in sources for fault in faults_in_metering(source)] == []


def test_a_filter_that_goes_around_the_meter_is_caught(in_miniature, monkeypatch):
    def pairs(value: list[int]) -> int:
        return sum(1 for _ in value for _ in value[:50])

    monkeypatch.setitem(FILTERS, "pairs", Filter("pairs", pairs, NATIVE, 0, None, None))
    assert len(list(faults_in_metering("input.ones | pairs"))) == 2


@pytest.mark.parametrize(
    "source",
    [
        "{{ [" + "-input.n, " * 300 + "] }}",
        "{{ input" + ".a" * 500 + " }}",
        "{{ input.n }}" * 1_000,
        [{"a": None}] * 1_000,
    ],
    ids=["list", "path", "text", "values"],
)
def test_compiling_paces(source):
    assert LineCounter().count(lambda: template(source)).longest < 12_000


@pytest.mark.parametrize("source", LIST_EXPRESSIONS)
def test_ten_times_the_items_are_ten_times_the_work(source):
    def lines_for(count):
        evaluate, seen = expression(source).evaluate, scope_of(orders(count))
        return LineCounter().count(lambda: evaluate(seen)).lines

    assert lines_for(300) < 11 * lines_for(30)


@pytest.mark.parametrize("source", LIST_EXPRESSIONS[1::12])
def test_ten_thousand_items_leave_most_of_a_visits_work(source):
    expression(source).evaluate(seen := scope_of(orders(10_000)))
    assert 0 < seen.work < limits.VISIT_WORK / 4


def test_a_quadratic_expression_runs_out_of_work(monkeypatch):
    monkeypatch.setattr(limits, "VISIT_WORK", limits.MIB)
    source = "input | each(input | where(it == outer))"
    assert "one visit may work through" in failure_of(source, list(range(1_000)))


@pytest.mark.parametrize(
    "source",
    [
        "input.ones | each(input.text)",
        "input.ones | map('x', default=input.text)",
        "input.ones | batch(2000000, input.text)",
        "input.ones | join(input.text)",
        "{input.text: input.ones} | urlencode",
        "input.text | regex_replace('', input.text)",
        "(10 ** 3000) | fixed(2, '.', input.text)",
    ],
)
def test_what_would_be_huge_stops_at_the_limit(source):
    input = {"ones": [1] * 10_000, "text": "x" * 500_000}
    assert failure_of(source, input).startswith("payload_too_large")


def test_no_chain_of_filters_nests_a_value_deeper_than_python_can_follow():
    wrap = " | each(" + "[" * 30 + "it" + "]" * 30 + ")"
    assert "nested more than 128 deep" in failure_of("input" + wrap * 60, [1])
    assert "nested more than 128 deep" in failure_of("input" + " | groupby(0, 0)" * 99, [1])


def test_a_long_part_is_found_and_replaced_exactly():
    part = "a" * 1_500 + "b"
    input = {"text": f"{part}x{part}aa", "part": part}
    assert value_of("input.part in input.text", input) is True
    assert value_of("input.text | split(input.part)", input) == ["", "x", "aa"]
    assert value_of("input.text | replace(input.part, '-')", input) == "-x-aa"


@pytest.mark.parametrize("separator", [None, " ", "b "])
def test_a_long_text_is_split_as_python_splits_it(in_miniature, separator):
    for count in (319, 320, 321, 640, 1_000):
        words = "ab " * count
        assert substrings.split(words, separator) == words.split(separator)


@pytest.mark.parametrize(
    "item",
    ["input.n + 1", "input.a.b.c.d", "input | sum('a.b')", "now | date", "[[[]]]", "'ab' | list"],
)
def test_an_expression_holds_no_more_than_the_cache_counts_it_as(item):
    expression(item)
    tracemalloc.start()
    try:
        _, counted = compiler._compile(f"[{', '.join([item] * 20)}]")
        gc.collect(1)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 0 < held < counted


def test_the_cache_lets_go_by_bytes():
    first = expression("'0'")
    assert expression("'0'") is first
    for n in range(15):
        expression(f"'{n:09000}'")
    assert expression("'0'") is not first
