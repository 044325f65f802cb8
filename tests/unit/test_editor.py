"""The editor's forms, scenes and merges, which need no engine."""

from itertools import combinations
from random import Random

import pytest
from google.protobuf.json_format import ParseDict

from engine_service.core.findings import Findings
from engine_service.core.graph.build import build_nodes
from engine_service.core.limits import Limits
from ripresa.kinds import ports_of
from ripresa.v1.graph_pb2 import Graph, Layout, Position
from ripresa_console.editor.documents import as_json, from_json
from ripresa_console.editor.forms import forms
from ripresa_console.editor.merging import merge, namesakes
from ripresa_console.editor.scene import scene_of
from ripresa_console.words import words
from tests.support.branching import random_graph, spec_of
from tests.support.flows import ask, assign, chain, graph, log, trigger

WORDS = words("en")


def holding(field, text):
    """The field's value, with the text in each of its strings in turn, and that string's field."""
    if "fields" in field:
        values = [
            ({inner["name"]: value}, leaf)
            for inner in field["fields"]
            for value, leaf in holding(inner, text)
        ]
    else:
        shapes = {"text": text, "value": text, "map": {"a": text}, "object": {"a": text}}
        values = [(shapes[field["type"]], field)] if field["type"] in shapes else []
    return [([value] if field["isList"] else value, leaf) for value, leaf in values]


def test_a_form_knows_which_fields_the_engine_reads_as_expressions_or_templates():
    # The trigger forgets what it reads, and a file is an object with fields of its own.
    kinds = [kind for kind in forms(WORDS)["kinds"] if kind["name"] != "trigger"]
    checked = 0
    for text, syntaxes in [
        ("now", {"expression"}),
        ("{{ now }}", {"expression", "template", "duration"}),
    ]:
        for kind in kinds:
            for value, leaf in holding(kind, text):
                spec = ParseDict({"nodes": [{"id": "n", kind["name"]: value}]}, Graph())
                reads = build_nodes(spec, Limits(), Findings())[1]["n"].reads
                is_read = any(read.reference.name == "now" for read in reads)
                if leaf["name"] != "files":
                    assert is_read == (leaf["syntax"] in syntaxes), (kind["name"], value)
                    checked += 1
    assert checked > 80


def test_a_choice_that_is_left_open_says_what_holds():
    described = forms(WORDS)
    fields = described["graph"] + [each for kind in described["kinds"] for each in kind["fields"]]
    defaults = {field["name"]: field["default"] for field in fields if field["type"] == "enum"}
    assert defaults == {
        "on_failure": "undo",
        "overlap": "skip",
        "level": "info",
        "on_timeout": "reject",
    }


def test_every_field_of_a_form_has_a_label_in_the_catalogue():
    def labels(fields):
        for field in fields:
            yield field["label"]
            yield from labels(field.get("fields", []))

    known = {*WORDS["node_field"].values(), *WORDS["node_kind"].values()}
    assert {label for fields in forms(WORDS).values() for label in labels(fields)} <= known


def assert_apart(positions):
    for (x, y), (other_x, other_y) in combinations(positions.values(), 2):
        assert abs(x - other_x) >= 200 or abs(y - other_y) >= 68


@pytest.mark.parametrize("seed", range(25))
def test_any_draft_is_drawn_with_no_box_on_another(seed):
    spec = spec_of(*random_graph(chance := Random(seed)))
    for _ in range(seed % 5):
        del spec.wires[chance.randrange(len(spec.wires))]
        source, target = chance.choice(spec.nodes), chance.choice(spec.nodes)
        spec.wires.add(
            source=source.id, port=chance.choice([*ports_of(source), "?"]), target=target.id
        )
    assert from_json(as_json(spec)) == spec
    tidy = scene_of(spec, WORDS)["positions"]
    assert tidy.keys() == {node.id for node in spec.nodes}
    assert_apart(tidy)
    kept = dict(chance.sample(sorted(tidy.items()), len(tidy) // 2))
    layout = Layout(positions={id: Position(x=x, y=y) for id, (x, y) in kept.items()})
    mixed = scene_of(spec, WORDS, layout)["positions"]
    assert mixed.items() >= kept.items()
    assert_apart(mixed)


def test_targets_stand_in_the_order_of_their_ports_so_that_wires_do_not_cross():
    choice = {"condition": {"when": "input"}}
    scene = scene_of(graph("start>c c.else>a c.then>b a>b", c=choice, a=log(), b=log()), WORDS)
    assert scene["routes"]["c then b"]["through"][1][0] < scene["positions"]["a"][0]


def test_loops_nested_past_any_limit_are_drawn():
    wires = " ".join(f"n{n}.body>n{n + 1}" for n in range(1_200))
    spec = graph(wires, **{f"n{n}": {"repeat": {}} for n in range(1_201)})
    assert len(scene_of(spec, WORDS)["positions"]) == 1_202


BASE = graph("start>a start>b", a=log("A"), b=log("B"))


@pytest.mark.parametrize(
    ("mine", "theirs", "merged", "clashes"),
    [
        (
            graph("start>a start>b start>c", a=log("Mine"), b=log("B"), c=log()),
            graph("start>a start>d", a=log("A"), d=log()),
            graph("start>a start>d start>c", a=log("Mine"), d=log(), c=log()),
            [],
        ),
        (
            graph("start>b start>a", a=log("Mine"), b=log("B")),
            graph("start>a start>b", a=log("Theirs"), b=log("B")),
            graph("start>b start>a", a=log("Theirs"), b=log("B")),
            ["a"],
        ),
        (
            chain(a=log("A")),
            graph("start>a start>b", a=log("A"), b=log("Theirs")),
            graph("start>a", a=log("A"), b=log("Theirs")),
            ["b"],
        ),
        (
            graph("x>a x>b", start=None, a=log("A"), b=log("B"), x=trigger()),
            graph("y>a y>b", start=None, a=log("A"), b=log("B"), y=trigger()),
            graph("y>a y>b", start=None, a=log("A"), b=log("B"), y=trigger()),
            ["x"],
        ),
        (
            graph("start>m m>a start>b", a=log("A"), b=log("B"), m=log()),
            graph("start>t t>a start>b", a=log("A"), b=log("B"), t=log()),
            graph("start>t start>b t>a m>a", a=log("A"), b=log("B"), t=log(), m=log()),
            ["start"],
        ),
        (
            chain(a=log("A")),
            graph("start>a start>b b>t", a=log("A"), b=log("B"), t=log()),
            graph("start>a b>t", a=log("A"), t=log(), b=log("B")),
            ["b"],
        ),
        (
            graph("start>b start>a", a=log("A"), b=log("B")),
            graph("start>a start>b start>t", a=log("A"), b=log("B"), t=log()),
            graph("start>a start>b start>t", a=log("A"), b=log("B"), t=log()),
            ["start"],
        ),
    ],
    ids=[
        *("apart", "one node", "removed and changed", "the trigger's id"),
        *("two nodes in one wire", "removed and wired", "the order of wires"),
    ],
)
def test_a_merge_keeps_all_that_a_colleague_did(mine, theirs, merged, clashes):
    assert merge(*map(as_json, (BASE, mine, theirs))) == (as_json(merged), clashes)


@pytest.mark.parametrize(
    ("base", "mine", "theirs", "merged", "clashes"),
    [
        (ask("A"), ask("B"), ask("A", deadline="1d"), ask("B", deadline="1d"), []),
        (assign(x=1), assign(x=1, y=None), assign(x=True), assign(x=True, y=None), []),
        (assign(x=0), assign(x=False), assign(x=2), assign(x=2), ["a"]),
        (log("A"), ask(), log("B"), log("B"), ["a"]),
    ],
    ids=["two fields", "true is not 1", "false is not 0", "two kinds"],
)
def test_a_node_is_merged_field_by_field(base, mine, theirs, merged, clashes):
    found, named = merge(*(as_json(chain(a=node)) for node in (base, mine, theirs)))
    assert (from_json(found), named) == (chain(a=merged), clashes)


def test_two_new_nodes_of_one_id_are_told_from_one_that_both_have():
    mine, theirs = (chain(a=log(who), new=log(who), same=log()) for who in ("Mine", "Theirs"))
    assert namesakes(*map(as_json, (BASE, mine, theirs))) == ["new"]
