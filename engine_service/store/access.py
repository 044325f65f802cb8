"""Organisations, members and tokens."""

import secrets
from collections.abc import Iterable

import msgspec
import psycopg

from engine_service.store.database import Database, statements

_SQL = statements("access")


class Caller(msgspec.Struct, frozen=True):
    # The organisation whose things it may touch. The worker has none: it serves them all.
    scope: int | None
    name: str
    roles: frozenset[str]

    @property
    def organisation_id(self) -> int:
        assert self.scope is not None, "the worker reached a handler that is for members"
        return self.scope


class Access:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def bearer_of(self, token: str) -> Caller | None:
        rows = await self._database.fetch(_SQL["bearer"], {"token": token.encode()})
        return next((Caller(org, name, frozenset(roles)) for org, name, roles in rows), None)


def new_token() -> str:
    # 256 random bits cannot be guessed from their hash, so a slow hash would add nothing.
    return "rip_" + secrets.token_urlsafe(32)


def enrol(url: str, organisation: str, member: str, roles: Iterable[str], token: str) -> None:
    """Makes sure that the member exists with these roles and this token."""
    parameters = {"organisation": organisation, "member": member, "roles": list(roles)}
    with psycopg.connect(url) as connection:
        connection.execute(_SQL["enrol"], {**parameters, "token": token.encode()})


def enrol_worker(url: str, token: str) -> None:
    with psycopg.connect(url) as connection:
        connection.execute(_SQL["enrol_worker"], {"token": token.encode()})
