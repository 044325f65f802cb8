"""The record of approvals, their votes, and the members' inboxes."""

from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from engine_service.core.faults import Fault, quote
from engine_service.store.database import Session
from engine_service.store.grouping import GroupedLookup, GroupedStatement
from engine_service.store.ids import new_id
from engine_service.store.rows import Row, reader
from engine_service.store.statements import statements
from ripresa.v1.reason_pb2 import Reason

_SQL = statements("approvals")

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


def read_approval(row: Row) -> ApprovalRecord:
    """From the columns of `@approval`."""
    record = _read_without_votes(row)
    if row.votes_json:
        record.votes = _VOTES.decode(row.votes_json)
    return record


class ApprovalFilter(msgspec.Struct):
    decidable_by: str | None
    decided_by: str | None
    outcomes: list[str]
    run_id: str | None
    first_id: str
    past_id: str


class Addressee(NamedTuple):
    member: str
    email: str
    locale: str
    # How many mails about this approval they have had.
    mails: int


class Approvals:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._reads = GroupedLookup(session, _SQL["read"])
        self._changes = GroupedStatement(session, _SQL["change"])
        self._withdrawals = GroupedStatement(session, _SQL["withdraw_all_of"])
        self._addressees = GroupedLookup(session, _SQL["to_mail"])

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

    async def to_mail(self, id: str, mails: int) -> list[Addressee]:
        """Those who can still decide, and have had fewer mails about it than this."""
        row = await self._addressees.submit({"id": id, "mails": mails})
        return [Addressee(**each) for each in (row and row.addressees) or ()]

    async def mailed(self, id: str, member: str, mails: int) -> bool:
        """Notes a mail, and returns whether the approval is still pending."""
        return bool(await self._session.one(_SQL["mailed"], id=id, member=member, mails=mails))

    async def page(
        self, organisation_id: int, wanted: ApprovalFilter, count: int
    ) -> list[tuple[str, ApprovalRecord]]:
        """Each with the id that the next page starts below."""
        filters = msgspec.structs.asdict(wanted)
        rows = await self._session.search(
            _SQL["list"], organisation_id=organisation_id, count=count, **filters
        )
        return [(row.position, read_approval(row)) for row in rows]


def no_approval(id: str) -> Fault:
    return Fault(Reason.REASON_APPROVAL_NOT_FOUND, f"no approval {quote(id)}")
