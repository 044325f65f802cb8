"""Approvals that the last release has asked, while one of its engines goes on taking votes."""

import pytest

from engine_service.store import schema
from tests.stored.release import Release
from tests.support.client import refused
from tests.support.company import Company, changes, votes
from tests.support.flows import ask, chain
from tests.support.rig import Rig

NOT_ELIGIBLE = ("PERMISSION_DENIED", "not_eligible")


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path / "release")


def test_the_old_engine_counts_no_vote_that_the_new_one_would_refuse(postgres, tmp_path, release):
    with Rig(postgres.url, tmp_path, migrate=release.migrate) as rig:
        old = rig.engine(**release.settings)
        before = Company(rig, engine=old)
        before.know("bob", "eve", "zoe", "sam")
        author = before.hire("ann", "author", "approver")
        author.save(chain(q=ask(approvers=["bob", "eve"], quorum=2, four_eyes=True)))
        shared, raced = (before.ada.run("flow") for _ in range(2))

        schema.migrate(rig.url)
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
