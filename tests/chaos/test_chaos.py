import shutil

import pytest

from tests.chaos.storm import FAULTS, play
from tests.support.shell import ROOT

pytestmark = pytest.mark.timeout(240)


def test_a_short_storm_breaks_no_promise(tmp_path):
    violations, summary = play(tmp_path, seed=7, runs=300, faults=len(FAULTS))
    assert violations == [], summary


def crippled(folder, *cuts):
    """A copy of the engine with safeguards taken out."""
    package = shutil.copytree(ROOT / "engine_service", folder / "crippled" / "engine_service")
    for file, safeguard, instead in cuts:
        text = (path := next(package.rglob(file))).read_text()
        assert safeguard in text
        path.write_text(text.replace(safeguard, instead))
    return {"PYTHONPATH": package.parent}


def test_the_checker_fails_an_engine_without_the_epoch_check(tmp_path):
    engine = crippled(
        tmp_path,
        ("commit.sql", "AND w.epoch = c.epoch AND w.commits <= c.number", ""),
        ("waits.sql", "WHERE epoch IS DISTINCT FROM", "WHERE false AND epoch IS DISTINCT FROM"),
    )

    def storm(seed):
        (folder := tmp_path / str(seed)).mkdir()
        plan = {"faults": 3, "kinds": ["pause_engine"], "roots": ["effects"] * 4}
        return play(folder, seed=seed, runs=0, patience=5, **plan, **engine)[0]

    # Whether a woken engine gets to repeat an effect is a race, which one storm can miss.
    assert any(
        each.startswith("effect") or "at_most_once" in each
        for seed in range(7, 12)
        for each in storm(seed)
    )


def test_the_checker_fails_an_engine_whose_retry_takes_a_new_key(tmp_path):
    engine = crippled(tmp_path, ("reopen.py", "visit.outcome != Outcome.NOT_HAPPENED", "False"))
    violations, _ = play(
        tmp_path, seed=7, runs=0, faults=0, roots=["payment", "checkout"] * 2, **engine
    )
    assert {each.rpartition(" ")[2] for each in violations} == {"keys", "bodies"}


def test_the_checker_fails_an_engine_without_the_nudge(tmp_path):
    engine = crippled(
        tmp_path,
        ("fragments.sql", "nudged = true", "nudged = false"),
        ("fragments.sql", "least(wake_at, now())", "wake_at"),
    )
    roots = ["signals", "parent"] * 2
    violations, _ = play(tmp_path, seed=7, runs=0, faults=0, roots=roots, patience=3, **engine)
    assert {each.rpartition(" ")[2] for each in violations if "left waiting" in each} >= {
        "go",
        "parked",
    }


def test_the_checker_fails_an_engine_in_which_a_vote_voids_every_claim(tmp_path):
    engine = crippled(
        tmp_path,
        ("approvals.sql", "decided WHERE has_one_wait", "decided"),
        ("approvals.sql", "decided WHERE NOT has_one_wait", "decided WHERE false"),
    )
    violations, _ = play(tmp_path, seed=7, runs=0, faults=0, roots=["fan-out"], **engine)
    assert any(each.endswith("in flight at no fault") for each in violations)


def test_the_checker_fails_an_engine_that_ends_a_race_early_and_undoes_oldest_first(tmp_path):
    engine = crippled(
        tmp_path,
        ("forks.py", "loop.succeeded >= loop.node.need", "loop.succeeded >= 1"),
        ("undos.py", "reverse=True", "reverse=False"),
    )
    violations, _ = play(tmp_path, seed=7, runs=0, faults=0, roots=["best-two", "saga"], **engine)
    for words in ("of best-two was won by", "was undone before"):
        assert any(words in each for each in violations), violations
