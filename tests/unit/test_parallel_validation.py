"""What is said on save about branches, concurrent passes and a flow's own limits."""

from datetime import timedelta
from random import Random

import pytest

from engine_service.core.faults import Fault
from engine_service.core.graph import compile_graph
from engine_service.core.limits import Limits
from ripresa.kinds import read_kind
from ripresa.names import word
from ripresa.v1.graph_pb2 import FlowLimits, Wire
from tests.support.flows import (
    ask,
    assign,
    chain,
    delay,
    end,
    graph,
    listen,
    log,
    parallel,
    post,
    validate,
)

FORK = "start>p p.branch>a p.branch>b"
PASSES = "start>each each.body>a"
GET, BREAK, JOIN = post("https://example.com"), {"break": {}}, {"join": {}}
IF = {"condition": {"when": "input.x"}}
COUNT = assign(x="{{ vars.x | default(0) + 1 }}")
READ_X = log("{{ vars.x }}")


def each(concurrency=5, **fields):
    return {"foreach": {"items": "input", "concurrency": concurrency, **fields}}


def fork(more="", first=FORK, **nodes):
    return graph(f"{first} {more}", **{"p": parallel(), "a": log(), "b": log(), **nodes})


def passes(more="", first=PASSES, **nodes):
    return graph(f"{first} {more}", **{"each": each(), "a": log(), **nodes})


def after_setting_x(build, more="", **nodes):
    first = (FORK if build is fork else PASSES).replace("start>", "start>init init>")
    return build(more, first, init=assign(x=0), **nodes)


def limited(spec, **limits):
    spec.limits.CopyFrom(FlowLimits(**limits))
    return spec


def nested(depth):
    wires = " ".join(f"p{n}.branch>p{n + 1}" for n in range(depth))
    nodes = {f"p{n}": parallel() for n in range(depth)}
    return graph(f"start>p0 {wires}", **nodes, **{f"p{depth}": log()})


def wide(count):
    nodes = {f"b{n}": log() for n in range(count)}
    return graph("start>p " + " ".join(f"p.branch>{id}" for id in nodes), p=parallel(), **nodes)


def said(spec):
    return [
        f"{word(each, 'severity')} {word(each, 'reason')} "
        f"{each.node_id} {each.field}: {each.message}"
        for each in validate(spec)
    ]


ERRORS = [
    (fork("a>c b>c", c=log()), "loop_body_open c", "two branches of `p`, `a` and `b`"),
    (fork("a>c b>c", c=JOIN), "loop_body_open c", "wire it from the `done` port of `p`"),
    (fork("a>b"), "loop_body_open b", "two branches of `p`"),
    (fork("p.branch>a"), "loop_body_open a wires[3]", "two branches of `p` begin here"),
    (fork("a>c p.done>c", c=log()), "loop_body_open c", "the branch `a` of `p` and from outside"),
    (fork("start>b"), "loop_body_open b", "the branch `b` of `p` and from outside"),
    (chain(p=parallel()), "field_missing p", "{source: p, port: branch, target: NODE}"),
    (fork(p=parallel(need=1, tolerate=1)), "field_conflict p parallel.need", "keep one"),
    (fork(p=parallel(need=0)), "value_out_of_range p parallel.need", "0 is not between 1"),
    (fork(p=parallel(need=3)), "value_out_of_range p parallel.need", "branches, which is 2"),
    (fork(p=parallel(tolerate=3)), "value_out_of_range p parallel.tolerate", "which is 2"),
    (fork(p=parallel(tolerate=-1)), "value_out_of_range p parallel.tolerate", "-1 is not"),
    (passes(each=each(0)), "value_out_of_range each foreach.concurrency", "between 1 and 256"),
    (passes(each=each(257)), "value_out_of_range each foreach.concurrency", "between 1 and 256"),
    (wide(257), "value_out_of_range p", "257 branches"),
    (nested(9), "loop_too_deep p8", "nested 8 deep"),
    (fork(a=BREAK), "break_outside_loop a", "give the `parallel` a `need`"),
    (fork("", FORK.replace("start>", "start>l l.body>"), l=each(), a=end(1)), "end_in_loop", "`l`"),
    (fork(a=log("{{ index }}")), "reference_unknown a", "only inside a loop"),
    # One branch and another.
    (fork(b=log("{{ steps.a }}")), "reads_other_branch b", "`a` of `p`, which the branch `b`"),
    (fork(a=log("{{ steps.b }}")), "reads_other_branch a", "`b` of `p`, which the branch `a`"),
    (fork(a=assign(x=1), b=READ_X), "reads_other_branch b", "`x` is set by `a`, in the branch `a`"),
    (
        fork("a.branch>c", a=parallel(), c=READ_X, b=assign(x=1)),
        "reads_other_branch c",
        "the branch `b` of `p`, which the branch `a` cannot see",
    ),
    (fork(a=assign(x=1), b=assign(x=2)), "variable_conflict", "two branches of `p` set `x`"),
    (fork(a=COUNT, b=COUNT, p=parallel(need=2)), "variable_conflict", "write `need: 1`"),
    (
        fork("a.branch>c", a=parallel(need=1), c=COUNT, b=COUNT),
        "variable_conflict",
        "two branches of `p`",
    ),
    (fork(a=log("{{ steps.p.finished }}")), "reference_not_ready a", "after its `done`"),
    # One pass and what is outside it.
    (passes("each.done>z", a=assign(x=1), z=READ_X), "value_leaves_pass z", "`collect: vars.x`"),
    (passes("each.done>z", z=end("{{ steps.a }}")), "value_leaves_pass z", "`collect: steps.a`"),
    (passes(a=COUNT), "value_leaves_pass a set.values.x", "`x` cannot be carried"),
    (after_setting_x(passes, a=COUNT), "value_leaves_pass a", "from pass to pass of `each`"),
    (after_setting_x(passes, "a>b", a=READ_X, b=assign(x=1)), "value_leaves_pass a", "carried"),
    (after_setting_x(passes, "a.body>b", a=each(1), b=COUNT), "value_leaves_pass b", "carried"),
    (after_setting_x(passes, a=assign(x=1)), "value_leaves_pass a", "only what is collected"),
    (
        after_setting_x(passes, "a>b each.done>z", a=assign(x=1), b=READ_X, z=READ_X),
        "value_leaves_pass z",
        "`x` is set by `a`, in a pass of `each`",
    ),
    (
        passes(
            "a>b",
            "start>init init>outer outer.body>z z>each each.body>a",
            init=assign(x=0),
            outer=each(1),
            z=READ_X,
            a=assign(x=1),
            b=READ_X,
        ),
        "value_leaves_pass z",
        "in a pass of `each`",
    ),
    (
        passes("a.body>b", each=each(collect="vars.x"), a=each(), b=assign(x=1)),
        "value_leaves_pass each foreach.collect",
        "in a pass of `a`",
    ),
    # The shape of `steps.<id>`.
    (fork("p.done>z", z=end("{{ steps.p.results }}")), "reference_unknown z", "finished, failures"),
    (fork("p.done>z", z=end("{{ steps.p.finished.a }}")), "reference_unknown z", "is a list"),
    (
        fork("p.error>z", z=end("{{ steps.p.failures[0].node }}")),
        "reference_unknown z",
        "it has index, reason, message",
    ),
    # Limits.
    (limited(chain(), passes=0), "value_out_of_range  limits.passes", "between 1 and 1,000,000"),
    (limited(chain(), visits=10**6 + 1), "value_out_of_range  limits.visits", "1,000,000"),
    (limited(chain(a=delay("99d")), wait="401d"), "value_out_of_range  limits.wait", "400d"),
    (limited(chain(), wait="3 months"), "field_invalid  limits.wait", "month"),
    (chain(a=delay("45d")), "value_out_of_range a", "write `limits: {wait: 45d}`"),
    (chain(a=listen(deadline="401d")), "value_out_of_range a", "beyond 400d"),
    (limited(chain(a=ask(deadline="2h")), wait="1h"), "value_out_of_range a", "limit of 1h"),
]
RACE = parallel(need=1)
WARNINGS = [
    (passes(a=assign(x=1)), "value_leaves_pass a", "`collect: vars.x`"),
    (fork("p.done>z", a=end(1), z=log()), "never_applies p", "the branch `a` leads to `a`"),
    (fork("p.done>z", z=end("{{ steps.p.failures }}")), "never_applies z", "no `tolerate`"),
    (
        fork("p.done>z", p=parallel(tolerate=1), a=GET, z=end("{{ steps.a.error is defined }}")),
        "never_applies z",
        "read `steps.p.failures`",
    ),
    (
        fork("p.done>y y>z", p=RACE, y=log(), z=end({"a": "{{ steps.a.message }}"})),
        "value_missing z",
        "`'a' in steps.p.finished`",
    ),
    (fork("p.error>z", a=assign(x=1), z=READ_X), "value_missing z", "unless the branch `a` of `p`"),
    (graph("start>a start>b", a=listen(), b=delay("1d")), "waits_take_turns", "use a `parallel`"),
    (chain(a={"repeat": {"times": 3000}}), "iteration_limit a", "`limits: {passes: 6000}`"),
    (
        limited(graph("start>l l.body>a", l={"repeat": {"times": 600}}, a=log()), passes=600),
        "visit_limit l",
        "602 visits or more; a run may make 500 visits. For more, write `limits: {visits: 1000}`",
    ),
]


@pytest.mark.parametrize(
    ("spec", "start", "words"),
    [(spec, f"error {start}", words) for spec, start, words in ERRORS]
    + [(spec, f"warning {start}", words) for spec, start, words in WARNINGS],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_told_once_with_its_place_and_a_remedy(spec, start, words):
    [finding] = said(spec)
    assert finding.startswith(start)
    assert words in finding


@pytest.mark.parametrize(
    "spec",
    [
        nested(8),
        wide(256),
        fork(p=parallel(tolerate=2), a=listen(), b=delay("1d")),
        fork("a>c a>d c>j d>j", c=log(), d=log(), j=JOIN),
        fork(a=end(1), b=end(2)),
        fork("p.done>z", a=assign(x=1), z=end(["{{ vars.x }}", "{{ steps.b.message }}"])),
        fork("p.done>z", p=RACE, a=COUNT, b=COUNT, z=READ_X),
        fork("p.done>z", p=RACE, z=end("{{ steps.a.message | default(steps.b.message) }}")),
        fork("p.done>c c.then>z", p=RACE, c=IF, z=end("{{ steps.a.message }}")),
        after_setting_x(fork, a=COUNT, b=READ_X),
        after_setting_x(fork, "p.done>z", p=RACE, a=COUNT, z=READ_X),
        fork("", FORK.replace("start>", "start>l l.body>"), l=each(), a=BREAK, b=log("{{ item }}")),
        fork("", FORK.replace("start>", "start>l l.body>"), l=each(1), a=COUNT),
        passes("each.done>z", each=each(1, tolerate=3), a=COUNT, z=READ_X),
        passes(
            each=each(collect="[vars.x, steps.a2, steps.each.item]"),
            more="a>a2",
            a=assign(x=1),
            a2=log(),
        ),
        passes("a.body>b", each=each(collect="vars.x"), a=each(1), b=COUNT),
        after_setting_x(passes, "each.done>z", a=READ_X, z=READ_X),
        passes("a>b each.done>y y>z", a=assign(x=1), b=READ_X, y=assign(x=2), z=READ_X),
        # Two loops with a scratch variable of one name, in turn and side by side.
        passes(
            "a>b each.done>l l.body>c c>d",
            a=assign(x=1),
            b=READ_X,
            l=each(),
            c=assign(x=2),
            d=READ_X,
        ),
        fork(
            "a.body>c b.body>d",
            a=each(collect="vars.x"),
            b=each(collect="vars.x"),
            c=assign(x=1),
            d=assign(x=2),
        ),
        limited(chain(a=delay("400d"), b=ask(deadline="90d", remind_every="45d")), wait="400d"),
        limited(chain(a=listen(), b=ask()), wait="1h"),
        limited(chain(a={"repeat": {"times": 3000}}), passes=3000),
    ],
    ids=lambda _: "",
)
def test_a_sound_flow_hears_nothing(spec):
    assert said(spec) == []


def test_any_tangle_of_wires_gets_findings_and_no_crash():
    reader = end(["{{ steps.n1.message }}", "{{ steps.n2.failures[0].x }}", "{{ vars.x }}"])
    kinds = [(node, "branch") for node in (parallel(), RACE)] + [(each(collect="vars.x"), "body")]
    kinds += [(node, "ok") for node in (COUNT, READ_X, JOIN, BREAK, reader, {})] + [(RACE, "done")]
    reasons = set()
    for chance in map(Random, range(400)):
        drawn = chance.choices(kinds, k=7)
        ends = [(chance.randrange(n), n) for n in range(1, 7)] + [chance.choices(range(7), k=2)]
        wires = " ".join(f"n{source}.{drawn[source][1]}>n{target}" for source, target in ends)
        spec = graph(f"start>n0 {wires}", **{f"n{n}": node for n, (node, _) in enumerate(drawn)})
        reasons |= {word(finding, "reason") for finding in validate(spec)}
    assert reasons > {"loop_body_open", "graph_cycle", "reads_other_branch", "value_leaves_pass"}


THREE = {"repeat": {"times": 3}}


@pytest.mark.parametrize(
    ("spec", "visits"),
    [
        (passes("a>b b>c", b=GET, c=log()), 3),
        (passes("a>b b>c b.error>d", b=GET, c=log(), d=log()), 2),
        (passes("a.then>b", a=IF, b=log()), 1),
        (passes("a>b a>c b>j c>j j>d", b=log(), c=log(), j=JOIN, d=log()), 5),
        (passes("a.body>b a.done>c", a=THREE, b=log(), c=log()), 5),
        (passes("a.branch>b a.branch>c", a=parallel(), b=log(), c=log()), 3),
        (passes("a.branch>b a.branch>c", a=RACE, b=log(), c=log()), 1),
        (passes("a.body>b a.done>c", a=THREE, b=BREAK, c=log()), 2),
        (passes("a>b", each=each(tolerate=1), b=log()), 1),
        (passes("a.branch>b", a=parallel(), b=BREAK), 0),
        (passes("each.error>z", z=log()), 0),
        (passes("l.error>z", "start>l l.body>each each.body>a", l=THREE, z=log()), 0),
        (passes("p.branch>z", "start>p p.branch>each each.body>a", p=parallel(), z=log()), 1),
        (passes("p.branch>z", "start>p p.branch>each each.body>a", p=parallel(), z=end(1)), 0),
        (passes("p.branch>z", "start>p p.branch>each each.body>a", p=RACE, z=log()), 0),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_the_visits_that_a_pass_is_sure_to_make(spec, visits):
    assert compile_graph(spec).nodes["each"].least_visits == visits


def test_a_flows_own_limits_replace_the_defaults_and_stay_under_the_caps():
    installation = Limits(passes=200, visit_cap=5_000, wait_cap=timedelta(days=60))
    assert compile_graph(chain()).bounds(installation) == installation
    bounds = compile_graph(limited(chain(), visits=9_000, wait="90d")).bounds(installation)
    assert (bounds.passes, bounds.visits, bounds.wait.days) == (200, 5_000, 60)
    assert bounds.too_many_visits().message.endswith("can go beyond 5,000 here")
    with pytest.raises(Fault, match="61d is over the limit of 60d"):
        bounds.check_wait(timedelta(days=61))


def test_a_kind_that_is_not_declared_is_refused():
    with pytest.raises(TypeError, match="Wire needs the option `node_kind`"):
        read_kind(Wire.DESCRIPTOR)
