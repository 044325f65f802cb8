"""Takes a webhook's delivery: verify it, fire its event, and only then write down that it came.

A receipt says that one flow has had the delivery, so a resend reaches just the flows that refused
it or did not listen then. Until the receipts are written, the request id keeps a resend harmless.
"""

import asyncio
import hashlib

from async_lru import alru_cache

from engine_service.capacity.slices import compute
from engine_service.core import limits
from engine_service.core.events import Event
from engine_service.core.faults import Fault, quote, short_name
from engine_service.core.nodes.trigger import key_in_use
from engine_service.core.values import encode
from engine_service.core.webhooks.bodies import read_body
from engine_service.core.webhooks.schemes import SCHEMES, Scheme
from engine_service.runtime.operations.events import Fired, Firing, Target
from engine_service.runtime.services import Services
from engine_service.store.deliveries import MissedDelivery
from engine_service.store.ids import new_id
from engine_service.store.tokens import Caller
from engine_service.store.vault import KeyMissing
from engine_service.store.webhooks import CALLER_PREFIX
from ripresa import options
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.webhook_service_pb2 import DeliverRequest

# Short enough that a secret which is withdrawn stops within a second.
_CACHE_SECONDS = 0.5


class Receiver:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._open = alru_cache(maxsize=4_096, ttl=_CACHE_SECONDS)(services.store.webhooks.open)

    async def receive(self, caller: Caller, request: DeliverRequest) -> tuple[str, str]:
        """Gives the short name of the outcome, and the reply to the sender."""
        delivery = _Delivery(self._services, caller, request)
        try:
            found = await self._open(caller.organisation_id, delivery.webhook, self._services.vault)
        except KeyMissing:
            message = "no key in RIPRESA_SECRET_KEYS can decrypt the webhook's secrets"
            fault = Fault(Reason.REASON_SECRET_KEY_MISSING, message)
            await delivery.list_as("unverified", fault)
            raise fault from None
        if found is None:
            raise no_webhook(delivery.webhook)
        scheme, secrets = found
        return await delivery.take(SCHEMES[scheme], secrets)


class _Delivery:
    def __init__(self, services: Services, caller: Caller, request: DeliverRequest) -> None:
        self._services, self._caller, self._request = services, caller, request
        self._store = services.store.deliveries
        self.webhook = caller.name.removeprefix(CALLER_PREFIX)
        # Filled in once the delivery is known to be the sender's.
        self._event = Event(self.webhook, None)

    async def take(self, scheme: Scheme, secrets: list[str]) -> tuple[str, str]:
        headers, body, event = self._request.headers, self._request.body, self._event
        if scheme.is_probe(body):
            return "unspecified", ""
        outcome_on_fault = "unverified"
        try:
            if self._request.is_too_large or len(body) > limits.PAYLOAD_BYTES:
                raise Fault(Reason.REASON_PAYLOAD_TOO_LARGE, "the body is over the limit of 1 MiB")
            scheme.verify(secrets, headers, body, self._services.clock.now())
            outcome_on_fault = "refused"
            event.payload, payload = await compute(
                read_body, body, headers.get("content-type", ""), scheme.may_wrap_json
            )
        except Fault as fault:
            await self.list_as(outcome_on_fault, fault)
            raise
        if (reply := scheme.handshake(event.payload)) is not None:
            return "unspecified", reply
        event.type, event.id = scheme.type_and_id(headers, event.payload)
        outcome = await self._fire(payload, scheme.fingerprints(event.type, event.id, body))
        return outcome, scheme.reply(outcome)

    async def _fire(self, payload: bytes, fingerprints: list[str]) -> str:
        # No caller's request id can hold a control character, so none can clash with this.
        request_id = "\x1f" + self._digest(fingerprints[0]).hex()
        firing = Firing(self._services, self._caller, self._event, payload, request_id)
        receipts = {
            target: [self._digest(each, target.flow, target.signal) for each in fingerprints]
            for target in await firing.find_targets()
        }
        had_it = await asyncio.gather(*map(self._store.has_receipt, receipts.values()))
        fired = await firing.reach([t for t, had in zip(receipts, had_it, strict=True) if not had])
        # Stripe changes a field of the body when it resends, so this too is a repeat.
        resent = _take_out(fired, Reason.REASON_REQUEST_ID_REUSED)
        if reached := [*fired.runs, *fired.signals, *resent]:
            await self._store.add_receipts([each for t in reached for each in receipts[t]])
        if fired.signals or fired.runs.keys() - fired.key_holders - fired.started_earlier:
            outcome = "accepted"
        else:
            outcome = "repeated" if resent or fired.started_earlier or any(had_it) else "unmatched"
        await self._account_for_the_rest(fired, is_taken=outcome != "unmatched")
        return outcome

    async def _account_for_the_rest(self, fired: Fired, *, is_taken: bool) -> None:
        """Lists what came to nothing, and raises the refusal that the sender should hear of."""
        unwanted = _named(_take_out(fired, Reason.REASON_RUN_ENDED) | _turned_away(fired))
        refusals = _named(fired.refusals)
        await asyncio.gather(
            *(self.list_as("unmatched", fault) for fault in unwanted),
            *(self.list_as("refused", fault) for fault in refusals),
        )
        for fault in refusals:
            if _may_pass(fault):
                raise fault
        if refusals and not is_taken:
            raise refusals[0]
        if not (is_taken or unwanted):
            await self.list_as("unmatched", None)

    async def list_as(self, outcome: str, fault: Fault | None) -> None:
        now, event = self._services.clock.now(), self._event
        message = clip(fault.message, 1_000) if fault else "no flow's trigger matches it"
        missed = MissedDelivery(
            self._caller.organisation_id,
            self.webhook,
            outcome,
            new_id(now),
            now,
            event.type,
            event.id,
            short_name(fault.reason) if fault else "",
            message.encode(),
        )
        await self._store.add_missed(missed)

    def _digest(self, *parts: object) -> bytes:
        whole = encode([self._caller.organisation_id, self.webhook, *parts])
        return hashlib.sha256(whole).digest()[:16]


def _take_out(fired: Fired, reason: Reason.ValueType) -> dict[Target, Fault]:
    targets = [target for target, fault in fired.refusals.items() if fault.reason == reason]
    return {target: fired.refusals.pop(target) for target in targets}


def _turned_away(fired: Fired) -> dict[Target, Fault]:
    """The starts whose key was in use. An event that also signals the flow has not been lost."""
    signalled = {target.flow for target in fired.signals}
    return {
        target: key_in_use(fired.runs[target].origin.key)
        for target in fired.key_holders
        if target.flow not in signalled
    }


def _named(refusals: dict[Target, Fault]) -> list[Fault]:
    return [fault.within(f"flow {target.flow}") for target, fault in refusals.items()]


def _may_pass(fault: Fault) -> bool:
    """Whether the same delivery might be taken later, as by a mailbox that has room again."""
    status = options.status_of(Reason.DESCRIPTOR.values_by_number[fault.reason])
    return status.name != "INVALID_ARGUMENT"


def no_webhook(name: str) -> Fault:
    return Fault(Reason.REASON_WEBHOOK_NOT_FOUND, f"no webhook {quote(name)}")
