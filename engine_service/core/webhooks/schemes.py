"""How each kind of sender signs a delivery, and where it puts the event's type and id."""

import base64
import hashlib
import hmac
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from engine_service.core.events import as_label, text_at
from engine_service.core.faults import Fault
from engine_service.core.values import Json
from ripresa.v1.reason_pb2 import Reason

# By their names in lower case.
Headers = Mapping[str, str]

# How far a signed time may be from now. The senders who sign one all advise five minutes.
TOLERANCE_SECONDS = 300
# How Slack checks the certificate of a slash command's URL.
_SSL_CHECK = re.compile(rb"(?:token=\w{0,99}&)?ssl_check=1(?:&token=\w{0,99})?")


class Proof(NamedTuple):
    """What a delivery offers. One good signature is enough."""

    signatures: list[str]
    # What is signed before the body.
    prefix: str = ""
    # Unix seconds, if the scheme signs a time.
    time: str | None = None


class Scheme(ABC):
    may_wrap_json = False

    def verify(self, secrets: Sequence[str], headers: Headers, body: bytes, now: datetime) -> None:
        proof = self.proof(headers)
        signed = proof.prefix.encode() + body
        expected = [self.sign(self.key(secret), signed) for secret in secrets]
        offered = (signature.encode() for signature in proof.signatures)
        if not any(hmac.compare_digest(each, good) for each in offered for good in expected):
            raise _invalid("the signature fits no secret of this webhook")
        if proof.time is None:
            return
        if not re.fullmatch("[0-9]{1,15}", proof.time):
            raise _invalid("the signed time is no number of seconds")
        if abs(age := now.timestamp() - int(proof.time)) > TOLERANCE_SECONDS:
            when = f"{abs(age):,.0f} seconds {'ago' if age > 0 else 'from now'}"
            message = f"it was signed {when}, and the limit is {TOLERANCE_SECONDS}"
            raise Fault(Reason.REASON_SIGNATURE_STALE, message)

    @abstractmethod
    def proof(self, headers: Headers) -> Proof: ...

    def key(self, secret: str) -> bytes:
        """Raises `ValueError`, with what is wanted, for a secret of the wrong form."""
        return secret.encode()

    def sign(self, key: bytes, signed: bytes) -> bytes:
        return _mac(key, signed).hex().encode()

    @abstractmethod
    def type_and_id(self, headers: Headers, payload: Json) -> tuple[str, str]: ...

    def fingerprints(self, type: str, id: str, body: bytes) -> list[str]:
        """What a repeat is known by. The first cannot be changed without the secret."""
        return _of_id(id) or [_of_body(body)]

    def is_probe(self, body: bytes) -> bool:
        """Whether it is a request that the sender does not sign, and that only wants a 200."""
        return False

    def handshake(self, payload: Json) -> str | None:
        """The answer to a request that only checks the URL, and is no event."""
        return None

    def reply(self, outcome: str) -> str:
        """Senders show it in their log of deliveries."""
        return outcome


class Standard(Scheme):
    def proof(self, headers: Headers) -> Proof:
        id, time, offered = (
            _required(headers, self._name(headers, part))
            for part in ("id", "timestamp", "signature")
        )
        signatures = [each[3:] for each in offered.split() if each.startswith("v1,")]
        return Proof(signatures, f"{id}.{time}.", time)

    def key(self, secret: str) -> bytes:
        try:
            return base64.b64decode(_padded(secret.removeprefix("whsec_")), validate=True)
        except ValueError:
            raise ValueError("must be `whsec_` and then Base64") from None

    def sign(self, key: bytes, signed: bytes) -> bytes:
        return base64.b64encode(_mac(key, signed))

    def type_and_id(self, headers: Headers, payload: Json) -> tuple[str, str]:
        return text_at(payload, "type"), _as_id(headers[self._name(headers, "id")])

    @staticmethod
    def _name(headers: Headers, part: str) -> str:
        """Svix, which the standard came from, still sends these headers under its own name."""
        is_svix = "svix-signature" in headers and "webhook-signature" not in headers
        return f"{'svix' if is_svix else 'webhook'}-{part}"


class GitHub(Scheme):
    may_wrap_json = True

    def proof(self, headers: Headers) -> Proof:
        return Proof([_required(headers, "x-hub-signature-256").removeprefix("sha256=")])

    def type_and_id(self, headers: Headers, payload: Json) -> tuple[str, str]:
        return as_label(headers.get("x-github-event")), as_label(headers.get("x-github-delivery"))

    def fingerprints(self, type: str, id: str, body: bytes) -> list[str]:
        return [_of_body(body), *_of_id(id)]


class Stripe(Scheme):
    """Its secret looks like the standard's, but is the key as it is written."""

    def proof(self, headers: Headers) -> Proof:
        parts = _required(headers, "stripe-signature").split(",")
        pairs = [part.strip().partition("=")[::2] for part in parts]
        time = dict(pairs).get("t", "")
        return Proof([value for name, value in pairs if name == "v1"], f"{time}.", time)

    def type_and_id(self, headers: Headers, payload: Json) -> tuple[str, str]:
        return text_at(payload, "type"), text_at(payload, "id")


class Slack(Scheme):
    may_wrap_json = True

    def proof(self, headers: Headers) -> Proof:
        signature = _required(headers, "x-slack-signature").removeprefix("v0=")
        time = _required(headers, "x-slack-request-timestamp")
        return Proof([signature], f"v0:{time}:", time)

    def type_and_id(self, headers: Headers, payload: Json) -> tuple[str, str]:
        """Of an event, a slash command or an interaction."""
        type = text_at(payload, "event", "type") or text_at(payload, "command")
        id = text_at(payload, "event_id") or text_at(payload, "trigger_id")
        return type or text_at(payload, "type"), id

    def is_probe(self, body: bytes) -> bool:
        return bool(_SSL_CHECK.fullmatch(body))

    def handshake(self, payload: Json) -> str | None:
        if text_at(payload, "type") == "url_verification":
            return text_at(payload, "challenge")
        return None

    def reply(self, outcome: str) -> str:
        return ""  # Slack would show any text to whoever typed the command.


class Shopify(Scheme):
    def proof(self, headers: Headers) -> Proof:
        return Proof([_required(headers, "x-shopify-hmac-sha256")])

    def sign(self, key: bytes, signed: bytes) -> bytes:
        return base64.b64encode(_mac(key, signed))

    def type_and_id(self, headers: Headers, payload: Json) -> tuple[str, str]:
        type, id = headers.get("x-shopify-topic"), headers.get("x-shopify-webhook-id")
        return as_label(type), as_label(id)

    def fingerprints(self, type: str, id: str, body: bytes) -> list[str]:
        # The body is the resource alone, so `orders/create` and `orders/paid` may have the same.
        return [f"{_of_body(body)} {type}", *_of_id(id)]


class Token(Scheme):
    def proof(self, headers: Headers) -> Proof:
        kind, _, token = _required(headers, "authorization").partition(" ")
        return Proof([token.strip()] if kind.lower() == "bearer" else [])

    def sign(self, key: bytes, signed: bytes) -> bytes:
        return key

    def type_and_id(self, headers: Headers, payload: Json) -> tuple[str, str]:
        return text_at(payload, "type"), _as_id(headers.get("idempotency-key", ""))


# By the short names of `WebhookScheme`.
SCHEMES: dict[str, Scheme] = {
    "standard": Standard(),
    "github": GitHub(),
    "stripe": Stripe(),
    "slack": Slack(),
    "shopify": Shopify(),
    "token": Token(),
}


def _mac(key: bytes, signed: bytes) -> bytes:
    return hmac.digest(key, signed, "sha256")


def _as_id(header: str) -> str:
    """One that is unfit to show is hashed, as it must still tell deliveries apart."""
    return header and (as_label(header) or hashlib.sha256(header.encode()).hexdigest())


def _of_id(id: str) -> list[str]:
    return [f"id {id}"] if id else []


def _of_body(body: bytes) -> str:
    return f"body {hashlib.sha256(body).hexdigest()}"


def _padded(text: str) -> str:
    return text + "=" * (-len(text) % 4)


def _required(headers: Headers, name: str) -> str:
    if not (value := headers.get(name)):
        raise _invalid(f"it has no `{name}` header")
    return value


def _invalid(message: str) -> Fault:
    return Fault(Reason.REASON_SIGNATURE_INVALID, message)
