"""A tiny run of each benchmark, so that none can rot. Their speed is not judged here."""

import pytest

from tests.benchmarks import SUITES


@pytest.mark.parametrize("suite", SUITES)
def test_the_benchmark_runs_and_its_checks_hold(rig, suite):
    figures = dict(SUITES[suite].measure(rig, scale=0.005))
    assert min(figures.values()) > 0
