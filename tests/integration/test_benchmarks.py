"""A tiny run of each benchmark, so that none can rot. Their speed is not judged here."""

import pytest

from tests.benchmarks import neighbours, side_by_side
from tests.benchmarks.chart import draw
from tests.benchmarks.suites import SUITES
from tests.support.rig import Engine


@pytest.mark.parametrize("suite", SUITES)
def test_a_benchmark_runs_and_its_checks_hold(rig, suite, monkeypatch):
    rig.forks = suite != "webhooks"  # It finds the console among this process's children.
    monkeypatch.setattr(neighbours, "ONLY", "hold a reply of 1 MB of rows")
    monkeypatch.setattr(Engine, "restart", lambda _: None)  # It only resets the peak of memory.
    assert max(dict(SUITES[suite].measure(rig, scale=0.005)).values()) > 0


def test_our_side_of_the_contest_runs(postgres):
    figures = side_by_side.one_round(name := "Ripresa, async client", postgres.url, scale=0.005)
    assert figures.keys() == {*side_by_side.RATES, *side_by_side.LATENCIES}
    assert draw(side_by_side.RATES, {name: figures}).count(name) == len(side_by_side.RATES)


def test_the_contest_runs_with_plain_calls(postgres):
    figures = side_by_side.one_round("Ripresa, plain RPCs", postgres.url, 0.005, only="approval")
    assert figures.keys() == {"approval", "approval p50"}


def test_the_contest_with_mail_and_many_approvers_runs(postgres):
    figures = side_by_side.one_round("Ripresa, mail and approvers", postgres.url, scale=0.005)
    assert figures.keys() >= {"approval with mail", "approval by one of 50"}
