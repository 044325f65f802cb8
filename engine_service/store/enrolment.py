"""Members and tokens made straight in the database, for when there is no token yet to call with."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

import uvloop

from engine_service.store import Store, schema
from engine_service.store.database import Database
from engine_service.store.members import Member
from engine_service.store.tokens import Caller, Grant

T = TypeVar("T")


def directly(url: str, work: Callable[[Store], Awaitable[T]], *, atomically: bool = True) -> T:
    async def main() -> T:
        async with Database(url) as database:
            store = Store(database)
            return await (store.transaction(work) if atomically else work(store))

    return uvloop.run(main())


def enrol(
    url: str, organisation: str, members: Mapping[str, Member], outsiders: Mapping[str, str]
) -> None:
    """Creates the members, each with the token whose secret is its key in `members`.

    A member that exists keeps its roles and address. `outsiders` has the secrets of the `worker`
    and `owner` tokens, which belong to no organisation.
    """

    async def work(store: Store) -> None:
        id = await store.members.add_organisation(organisation)
        id = id or await store.members.organisation(organisation)
        existing = await store.members.named(id, [member.name for member in members.values()])
        grants = {secret: Grant(None, kind) for kind, secret in outsiders.items()}
        for secret, member in members.items():
            kept = existing.get(member.name, member)
            roles = list(dict.fromkeys([*kept.roles, *member.roles]))
            await store.members.save(id, Member(member.name, roles, kept.email, kept.locale))
            grants[secret] = Grant(id, member.name)
        for secret, grant in grants.items():
            if await store.tokens.bearer_of(secret) is None:
                token = await store.tokens.add(grant, secret)
                actor = Caller(grant.organisation_id, "(database)", frozenset())
                await store.audit.record(actor, "CreateToken", token.id, token)

    directly(url, work)


def other_user(url: str, secret: str) -> str | None:
    """Says who else uses the database. `None` if nobody does, or this token set it up."""
    with schema.transaction(url) as connection:
        if connection.execute("SELECT to_regclass('ripresa.tokens')").fetchone() == (None,):
            return None
        [(is_first, has_owner, is_in_use)] = connection.execute(
            """SELECT
            -- It must be the first token: a later one may have been added to another's database.
            (SELECT created_at FROM ripresa.tokens WHERE hash = sha256(%s))
                = (SELECT min(created_at) FROM ripresa.tokens),
            EXISTS (SELECT FROM ripresa.tokens WHERE organisation_id IS NULL AND member = 'owner'),
            EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database()
                AND application_name IN ('ripresa engine', 'ripresa worker'))""",
            [secret.encode()],
        )
    if is_first and not (has_owner and is_in_use):
        return None
    if has_owner:
        return "an installation that `ripresa admin init` set up"
    return "an engine or worker that is running" if is_in_use else None
