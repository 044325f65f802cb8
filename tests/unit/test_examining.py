"""Examining a graph takes bounded memory, and can be suspended however the graph is shaped."""

import sys
import tracemalloc
from contextvars import copy_context
from itertools import pairwise

import pytest

from engine_service.core.findings import InvalidGraph
from engine_service.core.graph import compile_graph, examine
from engine_service.core.pacing import PACER, Pacer
from tests.support.flows import ask, assign, chain, end, graph, log, post, trigger, validate
from tests.support.walking import walk

MANY = range(3_000)
IDS = [f"n{index}" for index in range(500)]
HUGE = "{{ 'aaaaaaaaaa'" + " | replace('a', 'aaaaaaaaaa')" * 4 + " }}"


class Gaps(Pacer):
    """Counts the calls between two chances to suspend. Unlike a time, that is the same each run."""

    def __init__(self):
        self.calls = self.longest = 0

    def pace(self):
        self.calls, self.longest = 0, max(self.longest, self.calls)

    def count(self, *_):
        self.calls += 1


@pytest.mark.parametrize(
    "build",
    [
        lambda: chain(**dict.fromkeys(IDS, log())),
        lambda: graph(
            " ".join(f"start>{id} {id}>start" for id in IDS), **dict.fromkeys(IDS, log())
        ),
        lambda: graph(
            " ".join(f"{a}.body>{b}" for a, b in pairwise(IDS)) + " start>n0",
            **{id: {"repeat": {"times": 1}} for id in IDS},
        ),
        lambda: graph(" ".join(f"x{n}>y{n}" for n in MANY), **dict.fromkeys(IDS, log())),
        lambda: chain(it=assign(**{f"v{n}": f"{{{{ vars.w{n} }}}}" for n in MANY})),
        lambda: chain(it={"switch": {"cases": [{"when": "input", "port": f"{n}"} for n in MANY]}}),
        lambda: chain(it=ask(approvers=list(map(str, MANY)))),
        lambda: graph(
            "start>p p.done>z " + " ".join(f"p.branch>{id}" for id in IDS[:250]),
            p={"parallel": {"need": 1}},
            z=end([f"{{{{ vars.v{n} }}}}" for n in range(10)]),
            **dict.fromkeys(IDS[:250], assign(**{f"v{n}": 1 for n in range(10)})),
        ),
        lambda: chain(it=end([[n] for n in MANY])),
        lambda: chain(start=trigger(input_schema={"properties": {f"{n}": {"a": 1} for n in MANY}})),
    ],
)
def test_no_long_stretch_of_work_passes_without_a_pace(build):
    spec, gaps, context = build(), Gaps(), copy_context()
    context.run(PACER.set, gaps)
    sys.setprofile(gaps.count)
    try:
        context.run(examine, spec)
    finally:
        sys.setprofile(None)
    gaps.pace()
    assert gaps.longest < 25_000


def test_findings_are_bounded_and_warnings_crowd_out_no_error():
    spec = chain(
        a=assign(**{f"v{n}": "input.x" for n in range(300)}),
        b=assign(**{f"v{n}": "{{ nothing }}" for n in range(300)}),
    )
    findings = validate(spec)
    assert (len(findings), len(findings.errors)) == (200, 100)
    assert findings.errors[-1].message.endswith("only the first 100 are listed)")
    assert InvalidGraph(findings).message.startswith("the graph has 300 errors")


def test_a_short_expression_cannot_make_a_compiled_graph_large():
    spec = chain(**dict.fromkeys(IDS[:100], post("https://example.com", headers={"a": HUGE})))
    tracemalloc.start()
    try:
        compiled = compile_graph(spec)
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(compiled.nodes) == 101
    assert kept < 100 * spec.ByteSize()
    assert len(walk(chain(it=end(HUGE))).output) == 100_000
