"""Sends a request with an OAuth2 token, which it fetches by client credentials and keeps."""

import asyncio
import math
import re
import time
import urllib.parse
import uuid
from dataclasses import dataclass, field
from datetime import timedelta

from cachetools import LRUCache

from engine_service.core import urls
from engine_service.core.connections import OAuth2
from engine_service.core.faults import Fault
from engine_service.core.media import write_base64
from engine_service.core.needs import Effect, HttpRequest, Reply
from engine_service.core.outcomes import FailedAttempt, Outcome, Postponed, unsent
from engine_service.core.rates import MOST_PERMITS
from engine_service.core.times import ZERO
from engine_service.core.values import Json
from engine_service.effects.credentials import Credentials
from engine_service.effects.http import HttpClient
from ripresa.text import clip, write_duration
from ripresa.v1.reason_pb2 import Reason

_MOST_TOKENS = 4_096
# A token is renewed this long before it expires, or half-way if it is short-lived.
_RENEW_EARLY_SECONDS = 60
# For a token whose server does not say how long it lasts.
_USUAL_SECONDS = 600
_TOKEN = re.compile(r"[!-~]{1,16384}")


@dataclass
class _Token:
    value: str = ""
    renew_at: float = -math.inf
    # So that the runs which need a token at the same moment fetch one between them.
    fetching: asyncio.Lock = field(default_factory=asyncio.Lock)


class OAuth2Client:
    def __init__(self, http: HttpClient) -> None:
        self._http = http
        # By organisation and settings, so a connection that is saved anew needs no telling.
        self._tokens = LRUCache[tuple[int, OAuth2], _Token](_MOST_TOKENS)
        # The idempotency keys of the requests that were postponed after a 401.
        self._postponed = LRUCache[str, bool](MOST_PERMITS)

    async def send(
        self,
        effect: Effect,
        request: HttpRequest,
        credentials: Credentials,
        organisation_id: int,
        settings: OAuth2,
        *,
        needs_permit: bool,
    ) -> Reply | Fault:
        """Asks once more if a kept token is refused: later, if each request `needs_permit`."""
        token = self._kept(organisation_id, settings)
        is_second_try = self._postponed.pop(effect.idempotency_key, False)
        may_be_revoked = not is_second_try and time.monotonic() < token.renew_at
        while True:
            value = await self._current(token, settings, effect.timeout)
            answer = await self._http.send(effect, request, credentials.with_bearer(value))
            if not _is_unauthorised(answer):
                return answer
            if token.value == value:
                token.renew_at = -math.inf
            if not may_be_revoked:
                return answer
            # Safe even under `at_most_once`, which follows no redirect that leaves a doubt.
            if needs_permit:
                self._postponed[effect.idempotency_key] = True
                return Postponed("the server refused the OAuth2 token that was kept", ZERO)
            may_be_revoked = False

    async def fetch_ahead(self, organisation_id: int, settings: OAuth2, limit: timedelta) -> None:
        """So that a `send` which follows at once has no token to wait for."""
        await self._current(self._kept(organisation_id, settings), settings, limit)

    def _kept(self, organisation_id: int, settings: OAuth2) -> _Token:
        return self._tokens.setdefault((organisation_id, settings), _Token())

    async def _current(self, token: _Token, settings: OAuth2, limit: timedelta) -> str:
        try:
            async with asyncio.timeout(limit.total_seconds()), token.fetching:
                if (now := time.monotonic()) >= token.renew_at:
                    token.value, seconds = await self._fetch(settings, limit)
                    token.renew_at = now + max(seconds - _RENEW_EARLY_SECONDS, seconds / 2)
                return token.value
        except TimeoutError:
            raise _no_token(f"none came within {write_duration(limit)}", final=False) from None

    async def _fetch(self, settings: OAuth2, limit: timedelta) -> tuple[str, float]:
        """A token, and how many seconds it lasts."""
        request, credentials = _token_request(settings)
        effect = Effect(request, limit, str(uuid.uuid4()), at_most_once=False)
        answer = await self._http.send(effect, request, credentials)
        if isinstance(answer, Reply):
            return _read_token(answer.output.get("body"))
        assert isinstance(answer, FailedAttempt)
        body, cause = answer.output.get("body"), answer.message
        if isinstance(body, dict) and isinstance(body.get("error"), str):
            cause += f" ({clip(body['error'], 100)})"
        failure = _no_token(cause, final=answer.final)
        failure.retry_after = answer.retry_after
        if answer.reason == Reason.REASON_ADDRESS_REFUSED:
            failure.reason = answer.reason
        raise failure


def basic_login(client_id: str, client_secret: str) -> str:
    """As in RFC 6749, section 2.3.1, which has both percent-encoded first."""
    login = ":".join(map(urllib.parse.quote_plus, (client_id, client_secret)))
    return f"Basic {write_base64(login.encode())}"


def _token_request(settings: OAuth2) -> tuple[HttpRequest, Credentials]:
    """As in RFC 6749, sections 2.3.1 and 4.4.2."""
    form, headers = {**dict(settings.parameters), "grant_type": "client_credentials"}, {}
    if settings.scopes:
        form["scope"] = " ".join(settings.scopes)
    if settings.secret_in_body:
        form |= {"client_id": settings.client_id, "client_secret": settings.client_secret}
    else:
        headers["authorization"] = basic_login(settings.client_id, settings.client_secret)
    request = HttpRequest(
        "POST",
        urls.read_url(settings.token_url, may_be_path=False),
        {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"},
        urllib.parse.urlencode(form).encode(),
        connection="",
    )
    return request, Credentials(headers, (settings.client_secret,), stays_at_origin=True)


def _read_token(body: Json) -> tuple[str, float]:
    fields = body if isinstance(body, dict) else {}
    if not (isinstance(value := fields.get("access_token"), str) and _TOKEN.fullmatch(value)):
        raise _no_token("the token server's answer is no JSON with an `access_token`", final=True)
    # Some servers write the number as text.
    stated = str(fields.get("expires_in")).partition(".")[0]
    return value, int(stated) if re.fullmatch("[0-9]{1,12}", stated) else _USUAL_SECONDS


def _is_unauthorised(answer: Reply | Fault) -> bool:
    return (
        isinstance(answer, FailedAttempt)
        and answer.outcome != Outcome.HAPPENED
        and answer.output.get("status") == 401
    )


def _no_token(cause: str, *, final: bool) -> FailedAttempt:
    """Whatever became of the request for a token, the node's own was not sent."""
    return unsent(Reason.REASON_CONNECTION_FAILED, f"no OAuth2 token: {cause}", final=final)
