"""The sessions of people who have signed in, and the tickets of those who are half-way."""

import secrets
from datetime import datetime, timedelta
from typing import NamedTuple

from engine_service.store.database import Session
from engine_service.store.grouping import GroupedLookup
from engine_service.store.statements import statements
from engine_service.store.tokens import Caller, hash_of

_SQL = statements("sign_ins")

# A session's secret is sent as a token is. Its prefix says where to look.
SESSION_PREFIX = "rips_"
_SESSION_LIFETIME = timedelta(hours=12)
_TICKET_LIFETIME = timedelta(minutes=10)


class SignIn(NamedTuple):
    secret: str
    expires_at: datetime


class SignIns:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._bearers = GroupedLookup(session, _SQL["bearer"])

    async def bearer_of(self, secret: str) -> Caller | None:
        row = await self._bearers.submit(hash_of(secret))
        return Caller(row.organisation_id, row.name, frozenset(row.roles)) if row else None

    async def begin_with_token(self, caller: Caller) -> SignIn | None:
        """`None` unless the caller came with a token of their own."""
        return await self._begin("begin_with_token", token_hash=caller.token_hash)

    async def begin_with_identity(
        self, issuer: str, subject: str, organisation: str
    ) -> SignIn | None:
        """`None` unless that organisation has linked it."""
        return await self._begin(
            "begin_with_identity", issuer=issuer, subject=subject, organisation=organisation
        )

    async def _begin(self, statement: str, **proof: object) -> SignIn | None:
        secret = SESSION_PREFIX + secrets.token_urlsafe(32)
        row = await self._session.one(
            _SQL[statement], hash=hash_of(secret), lifetime=_SESSION_LIFETIME, **proof
        )
        return SignIn(secret, row.expires_at) if row else None

    async def end(self, secret: str) -> None:
        await self._session.fetch(_SQL["end"], hash=hash_of(secret))

    async def add_ticket(self, issuer: str, subject: str) -> str:
        ticket = secrets.token_urlsafe(32)
        await self._session.fetch(
            _SQL["add_ticket"],
            hash=hash_of(ticket),
            issuer=issuer,
            subject=subject,
            lifetime=_TICKET_LIFETIME,
        )
        return ticket

    async def take_ticket(self, ticket: str) -> tuple[str, str] | None:
        """Its issuer and subject, the first time only."""
        row = await self._session.one(_SQL["take_ticket"], hash=hash_of(ticket))
        return (row.issuer, row.subject) if row else None

    async def forget_expired(self) -> None:
        await self._session.fetch(_SQL["forget_expired"])
