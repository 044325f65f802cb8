"""Passes, branches and long loops on a run's page."""

import re

from tests.support.flows import ask, assign, chain, graph, listen, log, parallel
from tests.support.site import link_to, marks_of, rows_of, words_of
from tests.support.waiting import until


def each(**fields):
    return {"foreach": {"items": "input", **fields}}


def when(condition):
    return {"condition": {"when": condition}}


def lines_of(page):
    """The list of steps: each heading, and the node of each step."""
    found = re.findall(r'(?s)<li id="(pass|step)[^>]*>(.*?)</(?:li|strong)>', page.text)
    return [words_of(line) for _, line in found]


def test_a_loop_in_its_third_pass_shows_that_pass_and_its_item(api, visitor):
    flow = graph(
        "start>each each.body>ripe ripe.then>eat ripe.else>wait each.done>after",
        each=each(),
        ripe=when("item != 'plums'"),
        eat=log(),
        wait=listen(),
        after=log(),
    )
    page = visitor.get(f"/runs/{api.run(flow, ['apples', 'pears', 'plums']).id}")
    assert marks_of(page) == {
        "start": "done",
        "each": "here",
        "ripe": "done",
        "wait": "here",
        "eat": "unvisited",
        "after": "unvisited",
    }
    assert "Waiting at wait. each · pass 3 of 3: plums" in words_of(page.text)
    assert lines_of(page)[2:] == [
        *("each · pass 1 of 3", "ripe", "eat", "each · pass 2 of 3", "ripe", "eat"),
        *("each · pass 3 of 3: plums", "ripe", "wait"),
    ]


def test_an_inner_loop_shows_nothing_of_an_earlier_outer_pass(api, visitor):
    flow = graph(
        "start>outer outer.body>pause pause>inner inner.body>note",
        outer=each(),
        pause=listen(),
        inner=each(),
        note=log(),
    )
    api.signal(run := api.run(flow, [1, 2]))
    until(lambda: api.visits(run).count("pause") == 2)
    marks = marks_of(visitor.get(f"/runs/{run.id}"))
    assert (marks["pause"], marks["inner"], marks["note"]) == ("here", "unvisited", "unvisited")


def test_the_graph_shows_the_pass_in_which_the_run_failed(api, visitor):
    flow = graph(
        "start>each each.body>bad bad.then>hear hear>divide bad.else>q",
        each=each(concurrency=3),
        bad=when("item == 0"),
        hear=listen(),
        divide=assign(x="{{ 1 / item }}"),
        q=ask(),
    )
    api.signal(run := api.run(flow, [1, 0, 2]))
    page = visitor.get(f"/runs/{api.wait(run).id}")
    assert (marks_of(page)["divide"], marks_of(page)["q"]) == ("failed", "unvisited")
    assert "The graph shows each · pass 2 of 3." in words_of(page.text)
    assert "Open waits" not in page.text


def test_branches_are_listed_apart_and_a_race_s_loser_is_not_ticked(api, visitor):
    flow = graph(
        "start>race race.branch>a race.branch>b a>paid paid>thank b>q race.done>after",
        race=parallel(need=1),
        **{id: log() for id in ("a", "b", "thank", "after")},
        paid=listen(),
        q=ask(),
    )
    path = f"/runs/{(run := api.run(flow)).id}"
    waits = [row[:2] for row in rows_of(visitor.get(path))]
    assert waits == [["paid", "race · branch 1: a"], ["q", "race · branch 2: b"]]
    api.signal(run)
    api.wait(run)
    page = visitor.get(path)
    assert lines_of(page) == [
        *("start", "race", "race · branch 1: a", "a", "paid", "thank"),
        *("race · branch 2: b", "b", "q", "after"),
    ]
    assert (marks_of(page)["paid"], marks_of(page)["q"]) == ("done", "stopped")


def test_every_one_of_200_open_approvals_is_listed(api, visitor):
    flow = graph(
        "start>each each.body>a a>b b>q", each=each(concurrency=200), a=log(), b=log(), q=ask()
    )
    flow.limits.passes, flow.limits.visits = 200, 1_000
    run = api.get(api.run(flow, list(range(200))))
    page = visitor.get(f"/runs/{run.id}")
    linked = re.findall(r'<tr id="wait.*href="/approvals/(.*?)"', page.text)
    assert (len(linked), set(linked)) == (200, {each.approval_id for each in run.waits})


def test_a_long_loop_has_a_progress_bar_and_its_steps_are_read_in_parts(api, visitor):
    before = {f"n{n}": log() for n in range(25)}
    flow = chain(**before, each=each(tolerate=5))
    flow.MergeFrom(
        graph(
            "each.body>divide divide>last last.then>hear last.else>note each.done>after",
            start=None,
            divide=assign(x="{{ 1 / item }}"),
            last=when("item == 900"),
            hear=listen(),
            note=log(),
            after=log(),
        )
    )
    flow.limits.passes, flow.limits.visits = 1_000, 5_000
    page = visitor.get(f"/runs/{api.run(flow, list(range(1_000))).id}")
    assert '<progress max="1000" value="900"' in page.text
    assert "Ended: 900 of 1,000 · Failed: 1 · Latest item: 900" in words_of(page.text)
    assert len(lines_of(page)) < 100
    marks = marks_of(page)
    assert [marks[id] for id in ("n0", "n24", "each", "hear", "note", "after")] == [
        *("done", "", "here", "here", "unvisited", "unvisited")
    ]

    more = visitor.get(link_to(page, "Show the first of them").partition("#")[0])
    assert {"n24", "each · pass 50 of 1,000"} <= set(lines_of(more))
    earlier = visitor.get(link_to(page, "Show the last of them").partition("#")[0])
    assert "each · pass 850 of 1,000" in lines_of(earlier)
