"""The order of undos where losers lie inside one another."""

import pytest

from engine_service.core.graph import compile_graph
from tests.support.flows import delay, graph, parallel, post
from tests.support.relocating import Run

UNDONE = post("http://example.com") | {"undo": post("http://example.com/undo")}


class World:
    """Only `slow` takes long, and only `no` fails."""

    def agrees(self, id, _):
        return id != "no"

    def microseconds(self, id, _):
        return 10_000_000 if id.startswith("slow") else 1


def undone(spec, reloads):
    run = Run(compile_graph(spec), World())
    while not run.go_on(lambda _: True).ending:
        run.let_time_pass()
        if reloads and not run.walk.answers:
            run.reload()
    return [step.node_id for step in run.steps if step.undo]


@pytest.mark.parametrize("reloads", [False, True])
def test_a_loser_waits_for_what_the_losers_inside_it_have_in_flight(reloads):
    spec = graph(
        "start>outer outer.branch>first first>inner inner.done>never outer.branch>later"
        " inner.branch>slow inner.branch>slow_too inner.branch>soon"
        " outer.branch>beside beside>never_either",
        outer=parallel(need=1),
        inner=parallel(need=1),
        **dict.fromkeys(["first", "slow", "slow_too", "beside"], UNDONE),
        soon=delay("1s"),
        later=delay("2s"),
        **dict.fromkeys(["never", "never_either"], delay("1h")),
    )
    assert undone(spec, reloads) == ["beside", "slow_too", "slow", "first"]


@pytest.mark.parametrize("reloads", [False, True])
def test_a_tolerated_pass_waits_for_what_the_losers_inside_it_have_in_flight(reloads):
    spec = graph(
        "start>each each.body>first first>race race.branch>slow race.branch>soon race.done>no",
        each={"foreach": {"items": "[1]", "tolerate": 1}},
        race=parallel(need=1),
        **dict.fromkeys(["first", "slow"], UNDONE),
        soon=delay("1s"),
        no=post("http://example.com"),
    )
    assert undone(spec, reloads) == ["slow", "first"]
