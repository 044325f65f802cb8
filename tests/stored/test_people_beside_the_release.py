"""Approvals that the last release has asked, while one of its engines goes on taking votes."""

import contextlib

import pytest
from psycopg.errors import DeadlockDetected

from engine_service.store import schema
from tests.stored.release import Release
from tests.support.client import refused
from tests.support.company import Company, changes, votes
from tests.support.flows import ask, chain
from tests.support.rig import Rig
from tests.support.waiting import until

NOT_ELIGIBLE = ("PERMISSION_DENIED", "not_eligible")


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path / "release")


def migrate_into_a_deadlock(rig, aside):
    """With a session that takes its locks in the order of a vote, and is slower to yield."""
    with contextlib.suppress(DeadlockDetected), rig.connect() as voter:
        voter.execute("SET deadlock_timeout = '3s'; SELECT FROM ripresa.approvals")
        migrated = aside(schema.migrate, rig.url)
        blocked = (
            "SELECT 1 FROM pg_locks WHERE relation = 'ripresa.approvals'::regclass AND NOT granted"
        )
        until(lambda: rig.sql(blocked))
        voter.execute("SELECT FROM ripresa.waits")
    assert migrated.result()


def test_the_old_engine_counts_no_vote_that_the_new_one_would_refuse(
    postgres, tmp_path, release, aside
):
    with Rig(postgres.url, tmp_path, migrate=release.migrate) as rig:
        old = rig.engine(**release.settings)
        before = Company(rig, engine=old)
        before.know("bob", "eve", "zoe", "sam")
        author = before.hire("ann", "author", "approver")
        author.save(chain(q=ask(approvers=["bob", "eve"], quorum=2, four_eyes=True)))
        shared, raced = (before.ada.run("flow") for _ in range(2))

        migrate_into_a_deadlock(rig, aside)
        firm = Company(rig, engine=rig.engine())
        firm.stand_in("eve", "sam")
        firm.hire("ann", "author", "approver")
        firm.stand_in("bob", "ann")
        with refused(*NOT_ELIGIBLE):
            firm.ann.decide(shared)  # The release did not note that ann saved the flow.
        firm.sam.decide(shared)
        with refused(*NOT_ELIGIBLE):
            before.eve.decide(shared)
        assert len(before.sam.decide(shared).decisions) == 1
        before.bob.decide(shared)
        assert votes(firm.ada.approval(shared)) == [("sam", "eve"), ("bob", "")]

        reassigned, voted = firm.race(
            raced, lambda: firm.reassign(raced, "bob", "zoe"), lambda: before.bob.decide(raced)
        )
        assert changes(reassigned.result()) == [("reassigned", "bob", "zoe", "ada")]
        with refused(*NOT_ELIGIBLE):
            voted.result()
        before.zoe.decide(raced)
        assert votes(firm.ada.approval(raced)) == [("zoe", "")]
