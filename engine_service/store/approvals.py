"""The record of approvals, their votes, and the members' inboxes."""

from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from engine_service.core import limits
from engine_service.core.faults import Fault, quote
from engine_service.core.panel import Amendments
from engine_service.core.people import Directory
from engine_service.core.values import encode
from engine_service.store.database import Session
from engine_service.store.grouping import GroupedLookup, GroupedStatement
from engine_service.store.ids import new_id
from engine_service.store.rows import Row, reader
from engine_service.store.statements import statements
from ripresa.v1.reason_pb2 import Reason

_SQL = statements("approvals")
# A new stand-in, or a newcomer to a group, is mailed about so many. The inbox has them all.
_MOST_MAILED_AT_ONCE = 100
# A group of this size fills any quorum, even without a starter, a saver and their backends.
_LARGE_GROUP = limits.QUORUM + 4

# What became of a vote. The rules are in `sql/approvals.sql`, under `judged`.
Verdict = Literal["counted", "check form", "settled", "overdue", "not eligible", "has voted"]


class Vote(msgspec.Struct):
    member: str
    via: str
    approves: bool
    comment: bytes
    form: bytes | None
    cast_at: datetime


class ApprovalRecord(msgspec.Struct):
    id: str
    run_id: str
    flow: str
    version: int
    node_id: str
    title: bytes
    description: bytes
    form: bytes | None
    quorum: int
    four_eyes: bool
    eligible: list[str]
    requested_by: str
    requested_via: str
    requested_at: datetime
    deadline: datetime
    outcome_on_timeout: str
    outcome: str = "pending"
    timed_out: bool = False
    settled_at: datetime | None = None
    votes: list[Vote] = []
    amendments: Amendments | None = None


_read_without_votes = reader(
    ApprovalRecord,
    stop_at="votes",
    id="approval_id",
    run_id="approval_run_id",
    flow="approval_flow",
    version="approval_version",
    node_id="approval_node_id",
)
_VOTES = msgspec.json.Decoder(list[Vote])
_AMENDMENTS = msgspec.json.Decoder(Amendments)


def read_approval(row: Row) -> ApprovalRecord:
    """From the columns of `@approval`."""
    record = _read_without_votes(row)
    if row.votes_json:
        record.votes = _VOTES.decode(row.votes_json)
    if row.amendments_json:
        record.amendments = _AMENDMENTS.decode(row.amendments_json)
    return record


class ApprovalFilter(msgspec.Struct):
    decided_by: str | None
    outcomes: list[str]
    run_id: str | None
    first_id: str
    past_id: str
    # These let through some that do not fit, which only their panels can tell.
    voter: str | None = None
    ballots_of: list[str] | None = None
    may_be_stuck_in: Directory | None = None


class Addressee(NamedTuple):
    member: str
    email: str
    locale: str
    # How many mails about this approval they have had.
    mails: int


class Ballots(NamedTuple):
    """Those of one approval."""

    names: list[str]
    # The approvers among them who have an address, and a mail still to get.
    addressees: list[Addressee]
    has_stand_ins: bool


class Approvals:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._reads = GroupedLookup(session, _SQL["read"])
        self._changes = GroupedStatement(session, _SQL["change"])
        self._withdrawals = GroupedStatement(session, _SQL["withdraw_all_of"])
        self._amendments = GroupedStatement(session, _SQL["amend"])
        self._savers = GroupedLookup(session, _SQL["savers"])
        self._addressees = GroupedLookup(session, _SQL["to_mail"])
        self._mails = GroupedStatement(session, _SQL["mailed"])

    async def look(self, id: str, organisation_id: int) -> ApprovalRecord:
        """Reads an approval, and first applies its deadline if that has passed."""
        which = {"id": id, "organisation_id": organisation_id}
        while True:
            if (row := await self._reads.submit(which)) is None:
                raise no_approval(id)
            record = read_approval(row)
            if record.settled_at or row.now < record.deadline:
                return record
            await self._changes.submit(which)

    async def add_vote(
        self, id: str, organisation_id: int, vote: Vote, *, form_is_checked: bool
    ) -> tuple[Verdict, ApprovalRecord]:
        """Casts the vote if the rules allow it. Gives the approval as it then stands."""
        change = msgspec.structs.asdict(vote)
        change.update(id=id, organisation_id=organisation_id, form_is_checked=form_is_checked)
        change["vote_id"] = new_id(change.pop("cast_at"))
        size = len(vote.comment) + len(vote.form or b"")
        while (row := await self._changes.submit(change, size)) is None:
            pass  # Another vote, or the deadline, changed the approval first.
        if row.verdict == "no approval":
            raise no_approval(id)
        record = read_approval(row)
        if row.verdict == "counted":
            vote.cast_at = row.now
            record.votes.append(vote)
        return row.verdict, record

    async def withdraw_all_of(self, run_id: str) -> None:
        """Withdraws a run's pending approvals. Lock or delete the run's wait row first."""
        await self._withdrawals.submit({"run_id": run_id})

    async def withdraw(self, id: str) -> None:
        await self._session.fetch(_SQL["withdraw"], id=id)

    async def amend(self, record: ApprovalRecord, ballots: list[str]) -> None:
        """Stores its `eligible` and `amendments`. Lock the run's wait row before reading it."""
        change = {"id": record.id, "eligible": record.eligible, "amendments": record.amendments}
        await self._amendments.submit({**change, "ballots": ballots})

    async def savers(self, organisation_id: int, flow: str, version: int) -> list[str]:
        """Who saved a version of a flow, and who acted for them. Nobody, for an inline graph."""
        which = {"organisation_id": organisation_id, "flow": flow, "version": version}
        row = await self._savers.submit(which)
        return [row.saved_by, row.saved_via] if row else []

    async def wake_to_mail(self, organisation_id: int, names: list[str]) -> None:
        """For when someone new can vote in the approvals that name these members or groups."""
        await self._session.search(
            _SQL["wake_to_mail"],
            organisation_id=organisation_id,
            names=names,
            count=_MOST_MAILED_AT_ONCE,
        )

    async def to_mail(self, id: str, mails: int) -> Ballots:
        """Its addressees are those who have had fewer than `mails`."""
        row = await self._addressees.submit({"id": id, "mails": mails})
        assert row is not None
        addressees = [Addressee(**each) for each in row.addressees or ()]
        return Ballots(row.ballots or [], addressees, row.has_stand_ins)

    async def mailed(self, id: str, member: str, mails: int) -> bool:
        """Notes a mail, and returns whether the approval is still pending."""
        return bool(await self._mails.submit({"id": id, "member": member, "mails": mails}))

    async def page(
        self, organisation_id: int, wanted: ApprovalFilter, count: int
    ) -> list[tuple[str, ApprovalRecord]]:
        """Each with the id that the next page starts below."""
        filters = msgspec.structs.asdict(wanted) | {"approvers": None, "groups": None}
        if directory := filters.pop("may_be_stuck_in"):
            groups = {name: group[:_LARGE_GROUP] for name, group in directory.groups.items()}
            filters.update(approvers=list(directory.approvers), groups=encode(groups).decode())
        rows = await self._session.search(
            _SQL["list"], organisation_id=organisation_id, count=count, **filters
        )
        return [(row.position, read_approval(row)) for row in rows]


def no_approval(id: str) -> Fault:
    return Fault(Reason.REASON_APPROVAL_NOT_FOUND, f"no approval {quote(id)}")
