"""Tokens, and the callers who bear them."""

import hashlib
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

import msgspec

from engine_service.store.commands import PULL, AgentPool
from engine_service.store.database import Session
from engine_service.store.grouping import GroupedLookup, GroupedStatement
from engine_service.store.ids import new_id
from engine_service.store.rows import reader
from engine_service.store.statements import statements

_SQL = statements("tokens")

# The one role of the token in a mail's link.
LINK = "link"
# The one role of an agent's token. Its secret has a prefix of its own, which says where to look.
AGENT, _AGENT_PREFIX = "agent", "ripa_"


class Caller(msgspec.Struct, frozen=True):
    # The organisation whose things it may touch. The worker and the owner have none.
    scope: int | None
    name: str
    roles: frozenset[str]
    may_act_for: bool = False
    may_decide_for: bool = False
    # Set for a mail's link, which opens nothing else.
    only_approval: str | None = None
    # If the call acts for `name` with another member's token, that other member.
    via: str = ""
    language: str = "en"
    # The W3C headers that came with the call.
    trace: dict[str, str] | None = None
    # Set for an agent's token, which opens only that connection's commands.
    only_connection: str = ""
    # Of the token that it bears. Empty in a session, and when acting for a member.
    token_hash: bytes = b""

    @property
    def organisation_id(self) -> int:
        assert self.scope is not None, "a handler for members was reached by another kind of token"
        return self.scope


class Grant(msgspec.Struct):
    """What a new token is to allow."""

    organisation_id: int | None
    member: str
    description: str = ""
    lifetime: timedelta | None = None
    may_act_for: bool = False
    may_decide_for: bool = False


class Link(msgspec.Struct):
    """What the token in a mail allows: one approval, to one member while they keep this address."""

    organisation_id: int
    member: str
    email: str
    approval_id: str
    expires_at: datetime


class Token(msgspec.Struct):
    id: str
    member: str
    description: str
    may_act_for: bool
    may_decide_for: bool
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None
    agent: str


_read_token = reader(Token)


class Tokens:
    def __init__(self, session: Session) -> None:
        self._session = session
        # Grouped, so that a flood of made-up tokens takes one connection and no more.
        self._bearers = GroupedLookup(session, _SQL["bearer"])
        self._agents = GroupedLookup(session, _SQL["agent"])
        self._new_links = GroupedStatement(session, _SQL["add_links"])

    async def bearer_of(self, secret: str) -> Caller | None:
        if secret.startswith(_AGENT_PREFIX):
            return await self._agent_with(secret)
        if (row := await self._bearers.submit(digest := hash_of(secret))) is None:
            return None
        caller = Caller(
            scope=row.organisation_id,
            name=row.member,
            roles=frozenset(row.roles),
            may_act_for=row.may_act_for,
            may_decide_for=row.may_decide_for,
            only_approval=row.approval_id,
            token_hash=digest,
        )
        if caller.only_approval is None:
            return caller
        return msgspec.structs.replace(caller, roles=frozenset({LINK}), via="(mail link)")

    async def _agent_with(self, secret: str) -> Caller | None:
        if (row := await self._agents.submit(digest := hash_of(secret))) is None:
            return None
        name, roles = f"agent:{row.connection}", frozenset({AGENT})
        return Caller(
            row.organisation_id, name, roles, only_connection=row.connection, token_hash=digest
        )

    async def is_still_good(self, agent: Caller) -> bool:
        return await self._agents.submit(agent.token_hash) is not None

    async def add(self, grant: Grant, secret: str) -> Token:
        """Raises `MemberDeleted` if there is no such member."""
        fields, id = msgspec.structs.asdict(grant), new_id(datetime.now(UTC))
        [row] = await self._session.fetch(_SQL["add"], id=id, hash=hash_of(secret), **fields)
        return _read_token(row)

    async def add_links(self, links: Mapping[str, Link]) -> dict[str, str]:
        """Takes them by their secrets, and gives the secret of each member who still exists."""
        now = datetime.now(UTC)
        items = [
            msgspec.structs.asdict(link) | {"id": new_id(now), "hash": hash_of(secret)}
            for secret, link in links.items()
        ]
        rows = await self._new_links.submit_together(items, 0)
        return {
            links[secret].member: secret for secret, row in zip(links, rows, strict=True) if row
        }

    async def add_for_agent(
        self, pool: AgentPool, description: str, lifetime: timedelta | None, secret: str
    ) -> Token | None:
        """`None` unless there is such a connection, and its agents call in."""
        row = await self._session.one(
            _SQL["add_for_agent"],
            id=new_id(datetime.now(UTC)),
            hash=hash_of(secret),
            **pool._asdict(),
            origin=PULL,
            description=description,
            lifetime=lifetime,
        )
        return _read_token(row) if row else None

    async def page(self, organisation_id: int | None, past_id: str, count: int) -> list[Token]:
        rows = await self._session.search(
            _SQL["list"], organisation_id=organisation_id, past_id=past_id, count=count
        )
        return [_read_token(row) for row in rows]

    async def revoke(self, organisation_id: int | None, id: str) -> Token | None:
        row = await self._session.one(_SQL["revoke"], organisation_id=organisation_id, id=id)
        return _read_token(row) if row else None

    async def forget_expired_links(self) -> None:
        await self._session.fetch(_SQL["forget_expired_links"])


def new_secret() -> str:
    return "rip_" + secrets.token_urlsafe(32)


def new_agent_secret() -> str:
    return _AGENT_PREFIX + secrets.token_urlsafe(32)


def hash_of(secret: str) -> bytes:
    # 256 random bits cannot be guessed from their hash, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).digest()
