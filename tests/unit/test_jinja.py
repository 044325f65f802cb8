"""Jinja's syntax promises Jinja's meaning, but for the differences that the docs list."""

import functools
import json
import math
import random
import re
from collections import Counter
from collections.abc import Iterator

import jinja2
import pytest

from engine_service.core.expressions import Missing, expression
from engine_service.core.expressions.filters import FILTERS
from engine_service.core.expressions.operators import RELATIONS, TESTS
from engine_service.core.faults import Fault
from tests.support.expressions import assert_gives, failure_of, value_of
from tests.support.shell import ROOT

INPUT = {
    "n": 7,
    "half": 2.5,
    "name": " ada o'neil-ray ",
    "word": "Plum",
    "nothing": None,
    "numbers": [3, 10, -2, 3, 0],
    "words": ["pear", "Fig", "fig", "", "apple"],
    "pairs": [[2, "b"], [3, "a"], [2, "c"]],
    "rows": [
        {"k": "b", "n": 2, "p": {"q": [5]}, "on": True},
        {"k": "a", "n": 4, "p": {"q": [6]}},
        {"k": "B", "n": 2, "p": {"q": [5]}, "on": False},
    ],
    "codes": {"a": 2, "b c": "x&y"},
}

# What gives a value of each type. `{N}` stands for any that gives a number, and so on.
GRAMMAR = {
    "N": (
        "input.n; input.half; 0; 2; 3; 0.5; -4; input.codes.a; input['n']; input.numbers[-1]",
        "{N} + {N}; {N} - {N}; {N} * {N}; {N} / 4; {N} // {N}; {N} % {N}; -{N}; {N} ** 2;"
        "{N} + {N} * {N}; {N} - {N} - {N}; 2 ** 2 ** 3; -{N} | abs; {N} | int; {N} | float;"
        "{N} | round(0, 'ceil'); {N} | round(1, 'floor'); {N} | round(2, method='ceil');"
        "{T} | int(5); {T} | float(0.5); '3.7' | int(0); input.nothing | int(2); {A} | length;"
        "{NS} | sum; {NS} | sum(start={N}); {NS} | min; {NS} | max; {NS} | first; {NS} | last;"
        "{NS}[{N}]; {RS} | sum(attribute='n'); {RS} | sum('p.q.0'); ({RS} | max(attribute='n')).n;"
        "{N} if {B} else {N}; {N} or {N}; {N} and {N}; input.x | default({N}); {N} | d(9, true)",
    ),
    "T": (
        "input.name; input.word; 'a'; ''; 'fig'; '12'; \"<a & 'b'>\"; input.rows.0.k; 'é\\n'",
        "{T} ~ {T}; {T} ~ input.n; {T} | lower; {T} | upper; {T} | capitalize; {T} | title;"
        "{T} | trim; {T} | trim({T}); {T} | replace({T}, {T}); {T} | replace('a', {T}, 1);"
        "{T} | truncate(5); {T} | truncate(8, true, '…', 0); {T} | truncate(9, leeway=0);"
        "{T} | reverse; {T} | first; {T} | last; {T}[1:3]; {T}[::-1]; {T}[{N}]; {T} | string;"
        "{T} | urlencode; input.codes | urlencode; ({T} | e) ~ ''; {TS} | join; {TS} | join({T});"
        "{RS} | join(',', attribute='k'); {TS} | min({C}); {TS} | max({C}); {T} ~ ({T} if {B});"
        "({RS} | min({C}, 'k')).k; {T} | default({T}, boolean=true); input.x | default;"
        "input.n | tojson",
    ),
    "B": (
        "true; false; True; input.x is defined; input.x is undefined; input.nothing is none",
        "{N} < {N}; {N} <= {N} < {N}; {N} == {N}; {T} > {T}; {T} != {T}; {A} == {A}; not {A};"
        "not {N} == {N}; {B} and {B} or {B}; {T} in {T}; {T} in {TS}; {N} not in {NS};"
        "{T} in input.codes; {A} is {TEST}; {A} is not {TEST}; {N} is divisibleby 2;"
        "{N} is {RELATION}({N}); {T} is in {TS}; {B} is boolean; {B} is true; {B} is false",
    ),
    "NS": (
        "input.numbers; []; [2, 0.5]",
        "[{N}, {N}]; {NS} + {NS}; {NS}[1:]; {NS} | sort; {NS} | sort(true); {NS} | reverse;"
        "{NS} | unique; {NS} | select; {NS} | reject; {NS} | select('{TEST}'); {NS} | list;"
        "{NS} | reject('{RELATION}', {N}); {NS} | select('in', {NS}); {NS} | map('abs');"
        "{TS} | map('int', 0); {RS} | map(attribute='n'); {RS} | map(attribute='p.q.0');"
        "input.pairs | map('first'); input.pairs | map(attribute=0); {NS} | batch(2) | map('sum');"
        "{RS} | map(attribute='x', default={N}); {NS} | map('round', 0, 'floor')",
    ),
    "TS": (
        "input.words; ['a', 'A']",
        "[{T}]; {T} | list; input.codes | list; {TS} | sort(case_sensitive={C}); {TS} | select;"
        "{TS} | unique({C}); {TS} | map('upper'); {TS} | map('trim'); {RS} | map(attribute='k');"
        "{TS} | map('replace', {T}, {T}); {TS} | reject('==', {T}); {TS} | map('title');"
        "{RS} | groupby('k', case_sensitive={C}) | map(attribute='grouper')",
    ),
    "RS": (
        "input.rows",
        "{RS} | selectattr('on'); {RS} | rejectattr('on'); {RS} | selectattr('on', 'defined');"
        "{RS} | rejectattr('on', 'undefined'); {RS} | selectattr('n', '{RELATION}', {N});"
        "{RS} | rejectattr('k', 'in', {TS}); {RS} | sort(attribute='n', reverse={C});"
        "{RS} | sort(attribute='n,k', case_sensitive={C}); {RS} | unique(attribute='n');"
        "{RS} | reverse; ({RS} | groupby('n') | last).list; {RS}[:2]",
    ),
    "A": (
        "input.nothing; input.codes; input.pairs",
        "{N}; {T}; {NS}; {TS}; {RS}; {'a': {N}, 'b': {TS}}; {NS} | batch(2); {TS} | batch(3, {T});"
        "input.codes | items; {RS} | groupby('n') | map(attribute='list'); {T} if {A} else {NS}",
    ),
    "C": ("true; false", "true; false"),
}
WORDS = {
    "TEST": [name for name in TESTS if name in jinja2.tests.TESTS],
    "RELATION": [name for name in RELATIONS if name.isalpha() and name in jinja2.tests.TESTS],
}


def write(chance, kind, depth):
    if kind in WORDS:
        return chance.choice(WORDS[kind])
    leaves, compounds = GRAMMAR[kind]
    forms = compounds if chance.random() < depth / 2 else leaves
    return f"({fill(chance, chance.choice(forms.split(';')), depth - 1)})"


def fill(chance, form, depth):
    return re.sub(r"\{([A-Z]+)\}", lambda hole: write(chance, hole[1], depth), form.strip())


def as_list(function):
    """A difference: a filter gives a list, where Jinja's gives something to iterate once."""

    @functools.wraps(function)
    def listed(*arguments, **named):
        result = function(*arguments, **named)
        return list(result) if isinstance(result, Iterator) else result

    return listed


class Noted(jinja2.Undefined):
    """A difference: what becomes of a missing value. The grammar's own uses of one must agree."""

    seen = False

    def __init__(self, *arguments, name=None, **named):
        super().__init__(*arguments, name=name, **named)
        Noted.seen |= name not in ("x", "on")


JINJA = jinja2.Environment(optimized=False, undefined=Noted)
JINJA.filters = {name: as_list(function) for name, function in JINJA.filters.items()}


def agree(ours, theirs):
    if isinstance(ours, Missing) or isinstance(theirs, jinja2.Undefined):
        return isinstance(ours, Missing) and isinstance(theirs, jinja2.Undefined)
    if isinstance(theirs, list | tuple):
        return type(ours) is list and len(ours) == len(theirs) and all(map(agree, ours, theirs))
    if isinstance(theirs, dict):
        return list(ours) == list(theirs) and agree([*ours.values()], [*theirs.values()])
    if type(theirs) in (int, float):
        return type(ours) in (int, float) and math.isclose(ours, theirs, abs_tol=1e-12)
    return ours == theirs and isinstance(theirs, type(ours))


def compare(source):
    Noted.seen = False
    try:
        theirs = JINJA.compile_expression(source, undefined_to_none=False)(input=INPUT)
    except (TypeError, ArithmeticError, jinja2.TemplateError):
        return "Jinja fails"
    if expression(source).mistakes:
        return "a finding"
    try:
        ours = value_of(source, INPUT)
    except Fault as fault:
        ours = fault
    if not isinstance(ours, Fault) and agree(ours, theirs):
        return "the same"
    return "a missing value" if Noted.seen else f"{source} gives {ours!r}, and {theirs!r} in Jinja"


def random_sources(seed, rounds):
    """Every form of the grammar, so many times over, with its holes filled at random."""
    chance = random.Random(seed)
    for _ in range(rounds):
        for _, compounds in GRAMMAR.values():
            for form in compounds.split(";"):
                yield fill(chance, form, chance.choice([0, 1, 1, 2]))


def test_random_expressions_give_what_jinja_gives():
    outcomes = Counter(map(compare, random_sources(seed=13, rounds=5)))
    assert outcomes.keys() <= {"the same", "Jinja fails", "a finding", "a missing value"}
    assert outcomes["the same"] > 0.9 * outcomes.total()


def test_the_grammar_has_every_filter_that_jinja_has_too():
    used = set(re.findall(r"\| (\w+)", "".join(forms for _, forms in GRAMMAR.values())))
    shared = {FILTERS[name].function for name in FILTERS.keys() & JINJA.filters.keys()}
    assert shared - {FILTERS[name].function for name in used & FILTERS.keys()} == set()


def rows_of(header):
    """The rows of the page's tables that have this header, without their code marks."""
    page = (ROOT / "docs" / "reference" / "expressions.md").read_text()
    tables = [block for block in page.split("\n\n") if block.startswith(header)]
    lines = [line for table in tables for line in table.splitlines()[2:]]
    assert lines
    return [
        [each.strip("`").replace("\\|", "|") for each in line[2:-2].split(" | ")] for line in lines
    ]


@pytest.mark.parametrize("row", rows_of("| Difference |"), ids=lambda row: row[1])
def test_each_listed_difference_is_as_the_docs_say(row):
    _, source, here, there = row
    assert json.dumps(jinja2.Environment().compile_expression(source)(input={})) == there
    if here == "fails":
        assert failure_of(source).startswith("expression_failed")
    else:
        assert json.dumps(value_of(source, {})) == here


@pytest.mark.parametrize(("source", "gives"), rows_of("| Expression | Gives |"))
def test_the_examples_in_the_docs(source, gives):
    assert_gives(source, json.loads(gives))
