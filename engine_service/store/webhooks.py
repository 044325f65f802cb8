"""Webhooks, and their secrets."""

from secrets import token_urlsafe

import msgspec

from engine_service.core.values import decode, encode
from engine_service.store.database import Session
from engine_service.store.grouping import GroupedLookup
from engine_service.store.rows import Row, reader
from engine_service.store.statements import statements
from engine_service.store.tokens import Caller
from engine_service.store.vault import Vault

_SQL = statements("webhooks")

# The one role of whoever knows a webhook's URL: to have a delivery verified.
WEBHOOK = "webhook"
# Such a caller is named this, and then the webhook's name. No member's name has a colon.
CALLER_PREFIX = "webhook:"
SLUG_PREFIX = "hook_"


class WebhookRow(msgspec.Struct):
    """What may be shown of a webhook."""

    name: str
    slug: str
    scheme: str
    secret_count: int


_read_webhook = reader(WebhookRow)


class Webhooks:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._slugs = GroupedLookup(session, _SQL["by_slug"])
        self._reads = GroupedLookup(session, _SQL["read"])

    async def save(
        self, organisation_id: int, name: str, scheme: str, secrets: list[str], vault: Vault
    ) -> WebhookRow:
        [row] = await self._session.fetch(
            _SQL["save"],
            organisation_id=organisation_id,
            name=name,
            slug=SLUG_PREFIX + token_urlsafe(18),
            scheme=scheme,
            secret_count=len(secrets),
            secrets=vault.seal(encode(secrets), _owner(organisation_id, name, scheme)),
        )
        return _read_webhook(row)

    async def caller_at(self, slug: str) -> Caller | None:
        if (row := await self._slugs.submit(slug)) is None:
            return None
        return Caller(row.organisation_id, CALLER_PREFIX + row.name, frozenset({WEBHOOK}))

    async def open(
        self, organisation_id: int, name: str, vault: Vault
    ) -> tuple[str, list[str]] | None:
        """The scheme and the secrets."""
        row = await self._reads.submit({"organisation_id": organisation_id, "name": name})
        return (row.scheme, _unseal(row, vault)) if row else None

    async def page(self, organisation_id: int, after: str, count: int) -> list[WebhookRow]:
        rows = await self._session.fetch(
            _SQL["list"], organisation_id=organisation_id, after=after, count=count
        )
        return [_read_webhook(row) for row in rows]

    async def delete(self, organisation_id: int, name: str) -> bool:
        return bool(
            await self._session.one(_SQL["delete"], organisation_id=organisation_id, name=name)
        )

    async def rotate(self, vault: Vault) -> int:
        """Encrypts every secret afresh under the first key. Call it in a transaction."""
        rows = await self._session.fetch(_SQL["lock_all"])
        for row in rows:
            await self.save(row.organisation_id, row.name, row.scheme, _unseal(row, vault), vault)
        return len(rows)


def _owner(organisation_id: int, name: str, scheme: str) -> bytes:
    return encode([WEBHOOK, organisation_id, name, scheme])


def _unseal(row: Row, vault: Vault) -> list[str]:
    return list(decode(vault.open(row.secrets, _owner(row.organisation_id, row.name, row.scheme))))
