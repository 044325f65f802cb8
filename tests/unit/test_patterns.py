"""Searching through a window finds what searching the whole text finds, and in linear time."""

import random

import pytest
import re2

from engine_service.core import limits
from engine_service.core.expressions import Missing, expression, patterns
from engine_service.core.pacing import PACER, Pacer
from tests.support.expressions import assert_gives, failure_of, scope_of, value_of


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"input | regex_search('(?P<n>\\d+)', 'n')", "12"),
        ("input | regex_search('z')", Missing),
        ("input | regex_search('(z)?é', 1)", Missing),
        ("input | regex_findall('[0-9]+')", ["12", "3"]),
        ("input | regex_findall('(.)=', 1)", ["é", "B"]),
        ("input | regex_split('[=,] *')", ["é", "12", "B", "3"]),
        (r"input | regex_replace('(?P<k>.)=(\\d+)', '\\2\\\\\\g<k>\\$1')", r"12\é$1, 3\B$1"),
        ("input[:2] | regex_replace('', '-')", "-é-=-"),
        (r"('ab' ~ input[0] ~ 'c') | regex_split('\\B')", ["a", "béc"]),
        ("[input is matching '(?i)b=', input is matching '^B']", [True, False]),
        ("['a1', 'b'] | reject('matching', '[0-9]')", ["b"]),
    ],
)
def test_what_patterns_give(source, expected):
    assert_gives(source, expected, "é=12, B=3")


ATOMS = [*"aab.é^$ {", r"\b", r"\w", r"\pL", r"\x61", r"\141", "[^a]", "[]a-b]", "[[:alpha:]]"]
ATOMS += [r"\Qa.\E", r"\n", r"\z", r"\A", "", r"[\]\n]", "a{,2}", "a{01}"]
FORMS = ["{}{}", "{}{}", "{}|{}", "({})*{}", "(?:{})+?{}", "({}){{1,3}}{}", "(?m:{}){}", "({})?{}"]
FORMS += ["(?s){}{}", "(?:{})+{}", "(?U:({})*){}"]


def random_pattern(chance, depth):
    if depth == 0:
        return chance.choice(ATOMS)
    return chance.choice(FORMS).format(
        *(random_pattern(chance, chance.randrange(depth)) for _ in "ab")
    )


def plain_matches(source, text):
    compiled, start = re2.compile(source), 0
    while start <= len(text) and (found := compiled.search(text, start)):
        yield found[0]
        start = found.end() + (not found[0])


def test_a_window_changes_no_match(monkeypatch):
    monkeypatch.setattr(patterns, "_FIRST_WINDOW", 2)
    monkeypatch.setattr(patterns, "_STEPS_AT_ONCE", 1)
    chance = random.Random(13)
    for _ in range(600):
        source = random_pattern(chance, 3)
        text = "".join(chance.choices("aaaabbé. \n{", k=chance.randrange(30)))
        found = value_of("input[0] | regex_findall(input[1])", [text, source])
        assert found == list(plain_matches(source, text)), (source, text)


def work_for(source, text):
    expression(source).evaluate(seen := scope_of(text))
    return seen.work


def test_many_matches_are_linear_unless_each_search_reads_all_the_text():
    usual, greedy = "input | regex_findall('a+ ')", "input | regex_findall('a*b|a')"
    assert work_for(usual, "aa " * 2_000) < 11 * work_for(usual, "aa " * 200)
    assert work_for(greedy, "a" * 2_000) > 40 * work_for(greedy, "a" * 200)
    assert "one visit may work through" in failure_of(greedy, "a" * limits.MIB)


def test_only_a_search_that_could_be_long_goes_to_the_subprocess():
    calls = []

    class Noting(Pacer):
        def in_subprocess(self, function, *arguments):
            calls.append(function)
            return function(*arguments)

    text = "x" * limits.MIB + "INV-7"
    token = PACER.set(Noting())
    try:
        assert value_of("input | regex_search('INV-[0-9]+')", text) == "INV-7"
        assert calls == []
        assert value_of("input | regex_search('x*INV-([0-9]+)', 1)", text) == "7"
        assert calls
    finally:
        PACER.reset(token)
