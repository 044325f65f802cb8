"""Drawings of branches, concurrent loops and undos."""

from itertools import combinations
from random import Random
from xml.etree import ElementTree

from ripresa.drawing.layout import HEIGHT, lay_out
from ripresa.drawing.outline import outline
from ripresa.drawing.svg import as_svg
from ripresa.drawing.text import as_list, as_mermaid
from tests.support.branching import random_graph, spec_of
from tests.support.flows import act, graph, log, parallel

BOXES = outline(
    graph(
        "start>each each.body>race race.branch>a a>b race.branch>c race.done>z",
        each={"foreach": {"items": "input", "concurrency": 10, "tolerate": 2}},
        race=parallel(need=1),
        a={**act(), "undo": act()},
        b={**log(), "label": "Tell everyone <who> cares to know"},
        c=log(),
        z=log(),
    )
)


def test_the_list_shows_where_each_branch_begins():
    assert list(as_list(BOXES)) == [
        "start   trigger    → each",
        "each    foreach    body → race  [10 at a time, 2 may fail]",
        "  race  parallel   branch → a, branch → c, done → z  [the first to succeed]",
        "  ├ a   action     → b  [undo: action]",
        "  │ b   log          (Tell everyone <who> cares to know)",
        "  ├ c   log",
        "  z     log",
    ]


def test_mermaid_gives_each_branch_a_subgraph():
    words = [line.split()[0] for line in as_mermaid(BOXES)]
    nesting = [word for word in words if word in ("subgraph", "end")]
    assert nesting == ["subgraph", "subgraph", "end", "subgraph", "end", "end"]


def test_the_picture_has_notes_whole_labels_and_undos():
    picture = ElementTree.fromstring("".join(as_svg(BOXES)))
    texts = {each.text for each in picture.iter("{http://www.w3.org/2000/svg}text")}
    assert texts > {"10 at a time, 2 may fail", "Tell everyone <who>", "cares to know", "↶"}


def test_a_frame_holds_all_of_its_bodies_and_nothing_else():
    for seed in range(40):
        boxes = outline(spec_of(*random_graph(Random(seed))))
        spots, _ = lay_out(boxes)
        for a, b in combinations(boxes, 2):
            outer, inner = spots[a.id], spots[b.id]
            gap = abs(outer.x - inner.x)
            if b.owner == a.id:
                assert gap + inner.width / 2 < outer.width / 2, seed
                assert outer.y < inner.y < inner.bottom < outer.bottom, seed
            elif b.owner == a.owner:
                is_beside = gap >= (outer.width + inner.width) / 2
                rows_apart = min(outer.bottom, inner.bottom) < max(outer.y, inner.y) - HEIGHT / 2
                assert is_beside or rows_apart, seed
