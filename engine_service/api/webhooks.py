"""`WebhookService`."""

from collections.abc import Sequence

from engine_service.api import requests
from engine_service.api.requests import Paging
from engine_service.core.times import put_time
from engine_service.core.webhooks.schemes import SCHEMES
from engine_service.runtime.operations.deliveries import Receiver, no_webhook
from engine_service.runtime.services import Services
from engine_service.store import Store, ids
from engine_service.store.deliveries import MissedDelivery
from engine_service.store.tokens import Caller
from engine_service.store.webhooks import WebhookRow
from ripresa.names import word
from ripresa.v1 import webhook_service_pb2 as pb
from ripresa.v1.reason_pb2 import Reason

_SHORTEST_SECRET, _LONGEST_SECRET = 8, 1_024


class WebhookHandlers:
    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store
        self._receiver = Receiver(services)

    async def deliver(self, caller: Caller, request: pb.DeliverRequest) -> pb.DeliverResponse:
        outcome, reply = await self._receiver.receive(caller, request)
        return pb.DeliverResponse(outcome=_outcome(outcome), reply=reply)

    async def save_webhook(
        self, caller: Caller, request: pb.SaveWebhookRequest
    ) -> pb.SaveWebhookResponse:
        name, scheme = requests.new_name("name", request.name), word(request, "scheme")
        if scheme not in SCHEMES:
            raise requests.invalid(f"`scheme` must be one of: {', '.join(SCHEMES)}")
        secrets = _secrets(scheme, request.secrets)

        async def work(store: Store) -> WebhookRow:
            detail = {"scheme": scheme, "secret_count": len(secrets)}
            await store.audit.record(caller, "SaveWebhook", name, detail)
            return await store.webhooks.save(
                caller.organisation_id, name, scheme, secrets, self._services.vault
            )

        return pb.SaveWebhookResponse(webhook=self._describe(await self._store.transaction(work)))

    async def list_webhooks(
        self, caller: Caller, request: pb.ListWebhooksRequest
    ) -> pb.ListWebhooksResponse:
        paging = Paging(request, requests.NAME)
        found = await self._store.webhooks.page(caller.organisation_id, paging.token, paging.count)
        page, token = paging.cut(found, lambda each: each.name)
        return pb.ListWebhooksResponse(webhooks=map(self._describe, page), next_page_token=token)

    async def delete_webhook(
        self, caller: Caller, request: pb.DeleteWebhookRequest
    ) -> pb.DeleteWebhookResponse:
        name = requests.existing("name", request.name, requests.NAME, no_webhook)

        async def work(store: Store) -> None:
            if not await store.webhooks.delete(caller.organisation_id, name):
                raise no_webhook(name)
            await store.audit.record(caller, "DeleteWebhook", name)

        await self._store.transaction(work)
        return pb.DeleteWebhookResponse()

    async def list_deliveries(
        self, caller: Caller, request: pb.ListDeliveriesRequest
    ) -> pb.ListDeliveriesResponse:
        paging = Paging(request, requests.UUID)
        found = await self._store.deliveries.page_of_missed(
            caller.organisation_id,
            requests.short_text("webhook", request.webhook),
            word(request, "outcome") if request.outcome else "",
            paging.token or ids.PAST_THE_LAST,
            paging.count,
        )
        page, token = paging.cut(found, lambda each: each.id)
        return pb.ListDeliveriesResponse(deliveries=map(_delivery, page), next_page_token=token)

    def _describe(self, row: WebhookRow) -> pb.Webhook:
        return pb.Webhook(
            name=row.name,
            scheme=pb.WebhookScheme.Value(f"WEBHOOK_SCHEME_{row.scheme.upper()}"),
            url=f"{self._services.webhook_url}/hooks/{row.slug}",
            secret_count=row.secret_count,
        )


def _secrets(scheme: str, given: Sequence[str]) -> list[str]:
    """No error repeats a secret."""
    if not requests.in_range("the number of secrets", len(given), 2):
        raise requests.missing("secrets")
    secrets = list(dict.fromkeys(secret.strip() for secret in given))
    for secret in secrets:
        if not (_SHORTEST_SECRET <= len(secret) <= _LONGEST_SECRET and secret.isprintable()):
            raise requests.invalid(
                f"a secret is one line of {_SHORTEST_SECRET} to {_LONGEST_SECRET:,} characters"
            )
        try:
            key = SCHEMES[scheme].key(secret)
        except ValueError as error:
            raise requests.invalid(f"a secret for `{scheme}` {error}") from None
        if len(key) < _SHORTEST_SECRET:
            raise requests.invalid(f"a secret must hold at least {_SHORTEST_SECRET} bytes")
    return secrets


def _outcome(name: str) -> pb.DeliveryOutcome.ValueType:
    return pb.DeliveryOutcome.Value(f"DELIVERY_OUTCOME_{name.upper()}")


def _delivery(row: MissedDelivery) -> pb.Delivery:
    delivery = pb.Delivery(
        webhook=row.webhook,
        outcome=_outcome(row.outcome),
        event_type=row.event_type,
        event_id=row.event_id,
        reason=Reason.Value(f"REASON_{row.reason.upper() or 'UNSPECIFIED'}"),
        message=row.message.decode(),
    )
    put_time(delivery.receive_time, row.received_at)
    return delivery
