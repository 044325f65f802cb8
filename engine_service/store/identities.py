"""Which account at an OpenID Connect provider signs in as which member."""

import msgspec

from engine_service.core.faults import Fault, quote
from engine_service.store.database import Session
from engine_service.store.members import no_member
from engine_service.store.rows import reader
from engine_service.store.statements import statements
from ripresa.v1.reason_pb2 import Reason

_SQL = statements("identities")


class Identity(msgspec.Struct):
    member: str
    issuer: str
    subject: str


_read_identity = reader(Identity)


class Identities:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def link(self, organisation_id: int, identity: Identity) -> None:
        fields = msgspec.structs.asdict(identity)
        row = await self._session.one(_SQL["link"], organisation_id=organisation_id, **fields)
        if row is None:
            raise no_member(identity.member)
        if row.member != identity.member:
            message = f"{quote(identity.subject)} signs in as {row.member}; unlink it first"
            raise Fault(Reason.REASON_IDENTITY_IN_USE, message)

    async def unlink(self, organisation_id: int, identity: Identity) -> None:
        fields = msgspec.structs.asdict(identity)
        if not await self._session.one(_SQL["unlink"], organisation_id=organisation_id, **fields):
            message = f"{identity.member} has no {quote(identity.subject)} at {identity.issuer}"
            raise Fault(Reason.REASON_IDENTITY_NOT_LINKED, message)

    async def page(
        self, organisation_id: int, member: str, after: str, count: int
    ) -> list[tuple[str, Identity]]:
        """Each with its key, `MEMBER/NUMBER`, which can be the `after` of the next page."""
        after_member, _, after_id = after.partition("/")
        rows = await self._session.search(
            _SQL["list"],
            organisation_id=organisation_id,
            member=member,
            after_member=after_member,
            after_id=int(after_id or 0),
            count=count,
        )
        return [(f"{row.member}/{row.id}", _read_identity(row)) for row in rows]

    async def members(self, issuer: str, subject: str) -> dict[str, str]:
        """By the name of each organisation that has linked it, the member that it is there."""
        rows = await self._session.fetch(_SQL["members"], issuer=issuer, subject=subject)
        return {row.organisation: row.member for row in rows}
