"""An organisation with approvers and groups, and its admin ada."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from ripresa.names import word
from ripresa.v1 import approval_service_pb2 as pb
from tests.support.waiting import until


class Company:
    """`company.bob` is a client of the approver bob, who is made on first use."""

    def __init__(self, rig, organisation="acme", engine=None):
        self._rig, self._engine = rig, engine
        self.ada = rig.client(engine, organisation=organisation)

    def __getattr__(self, name):
        return self.hire(name)

    def hire(self, name, *roles):
        self.save_member(name, *roles)
        token = self.ada.manage("CreateToken", member=name).secret
        setattr(self, name, client := self._rig.client(self._engine, token))
        return client

    def save_member(self, name, *roles):
        roles = [f"ROLE_{role.upper()}" for role in roles or ["approver"]]
        member = {"name": name, "roles": roles, "email": f"{name}@example.com"}
        self.ada.manage("SaveMember", member=member)

    def know(self, *names):
        return [getattr(self, name) for name in names]

    def group(self, name, *members):
        self.know(*members)
        self.ada.manage("SaveGroup", group={"name": name, "members": members})

    def stand_in(self, member, stand_in, seconds=3_600):
        """The member names them."""
        away, _ = self.know(member, stand_in)
        return name_stand_in(away, stand_in, seconds)

    def reassign(self, run, remove, add, by=None, **fields):
        request = pb.ReassignApprovalRequest(
            approval_id=run.waiting.approval_id, remove=remove.split(), add=add.split(), **fields
        )
        return (by or self.ada).approvals.ReassignApproval(request).approval

    def race(self, run, *calls):
        """Makes the calls queue for the run's row, in this order. Gives their futures."""
        with ThreadPoolExecutor(len(calls)) as pool, self._rig.connect() as holder:
            holder.execute("SELECT FROM ripresa.waits WHERE run_id = %s FOR UPDATE", [run.id])
            futures = []
            for call in calls:
                futures.append(pool.submit(call))
                until(lambda: self.queued_for_locks() == len(futures))
        return futures

    def queued_for_locks(self):
        [(count,)] = self._rig.sql(
            "SELECT count(*) FROM pg_stat_activity"
            " WHERE datname = current_database() AND wait_event_type = 'Lock'"
        )
        return count

    def stuck(self, **filters):
        return [each.run_id for each in self.ada.list_approvals(stuck=True, **filters)]


def name_stand_in(client, stand_in, seconds=3_600, member=""):
    until = datetime.now(UTC) + timedelta(seconds=seconds)
    request = pb.SaveStandInRequest(member=member, stand_in=stand_in, until_time=until)
    return client.approvals.SaveStandIn(request).stand_in


def inbox(client, **filters):
    return [each.run_id for each in client.list_approvals(decidable=True, **filters)]


def changes(approval):
    return [
        (word(each, "kind"), " ".join(each.removed), " ".join(each.added), each.actor)
        for each in approval.changes
    ]


def votes(approval):
    return [(vote.member, vote.stands_in_for) for vote in approval.decisions]
