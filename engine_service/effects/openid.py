"""The engine's side of OpenID Connect: the authorization code flow, with PKCE.

An ID token is taken only from the provider's own answer to a code, never from a caller. The
operator chose the provider, so the address guard does not apply to it.
"""

import base64
import hashlib
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import aiohttp
import msgspec
from async_lru import alru_cache
from joserfc.errors import JoseError
from joserfc.jwk import KeySet, import_key
from yarl import URL

from engine_service.core.faults import Fault, quote
from engine_service.effects import id_tokens
from engine_service.effects.id_tokens import Account
from engine_service.effects.oauth2 import basic_login
from ripresa.text import clip, safe
from ripresa.tls import is_loopback
from ripresa.v1.reason_pb2 import Reason

T = TypeVar("T")

# A sign-in makes up to three requests, and the console waits 15 seconds for it.
_TIMEOUT = aiohttp.ClientTimeout(total=4)
_LARGEST_ANSWER = 1 << 20
# Anyone can begin or finish a sign-in. These two keep a flood of that from reaching the provider.
_AT_ONCE = 16
_DISCOVERY_SECONDS = 2


@dataclass(frozen=True)
class Registration:
    """How the engine is registered with the provider."""

    issuer: str
    client_id: str
    # Empty for a public client.
    client_secret: str = field(repr=False)
    redirect_uri: str
    # What people call the provider.
    name: str


class Attempt(NamedTuple):
    url: str
    state: str
    nonce: str
    code_verifier: str


class _Discovery(msgspec.Struct):
    """What is used of OpenID Connect Discovery's section 3, and of RFC 9207."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    scopes_supported: list[str] = []
    token_endpoint_auth_methods_supported: list[str] = []
    authorization_response_iss_parameter_supported: bool = False


class _Keys(msgspec.Struct):
    keys: list[Any]


class _Tokens(msgspec.Struct):
    id_token: str = ""
    error: str = ""
    error_description: str = ""


def is_secure(url: str) -> bool:
    """Whether it is an HTTPS URL, or an HTTP one that stays on this machine."""
    try:
        parts = URL(url)
        is_local = parts.scheme == "http" and is_loopback(f"{parts.host}:")
        return bool(parts.host) and (parts.scheme == "https" or is_local)
    except ValueError:
        return False


def is_issuer(url: str) -> bool:
    return bool(re.fullmatch(r"[!-~]{1,512}", url)) and not {"?", "#"} & set(url) and is_secure(url)


class Provider:
    def __init__(self, registration: Registration) -> None:
        self.registration = registration
        self._discover = alru_cache(maxsize=1, ttl=_DISCOVERY_SECONDS)(self._read_discovery)
        self._http = aiohttp.ClientSession(
            # Sign-ins are far apart, and a kept connection may have died meanwhile.
            connector=aiohttp.TCPConnector(limit=_AT_ONCE, force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"accept": "application/json"},
            timeout=_TIMEOUT,
        )

    async def __aenter__(self) -> "Provider":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def begin(self, *, ask_again: bool) -> Attempt:
        discovery = await self._discover()
        state, nonce, verifier = (secrets.token_urlsafe(32) for _ in range(3))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        query = {
            "response_type": "code",
            "client_id": self.registration.client_id,
            "redirect_uri": self.registration.redirect_uri,
            "scope": "openid email" if "email" in discovery.scopes_supported else "openid",
            "state": state,
            "nonce": nonce,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        if ask_again:
            query["prompt"] = "login"
        url = URL(discovery.authorization_endpoint).update_query(query)
        return Attempt(str(url), state, nonce, verifier)

    async def finish(self, *, code: str, issuer: str, nonce: str, code_verifier: str) -> Account:
        """`issuer` is the `iss` that came back with the code, if any did."""
        discovery, ours = await self._discover(), self.registration
        is_issuer_told = issuer or discovery.authorization_response_iss_parameter_supported
        if is_issuer_told and issuer != ours.issuer:
            message = f"the code's `iss` is {quote(issuer)}, not {ours.issuer}"
            raise Fault(Reason.REASON_SIGN_IN_REFUSED, message)
        id_token = await self._redeem(discovery, code, code_verifier)
        # Read for each sign-in, so that a new key works and a withdrawn one stops at once.
        keys = await self._read_keys(discovery.jwks_uri)
        return id_tokens.verify(
            id_token, keys, issuer=ours.issuer, client_id=ours.client_id, nonce=nonce
        )

    async def _read_discovery(self) -> _Discovery:
        issuer = self.registration.issuer
        url = f"{issuer.removesuffix('/')}/.well-known/openid-configuration"
        found = await self._ask(url, _Discovery)
        if found.issuer != issuer:
            raise _unusable(url, f"its issuer is {quote(found.issuer)}, not RIPRESA_OIDC_ISSUER")
        for endpoint in (found.authorization_endpoint, found.token_endpoint, found.jwks_uri):
            if not is_secure(endpoint):
                raise _unusable(url, f"{quote(endpoint)} is not an HTTPS URL")
        return found

    async def _redeem(self, discovery: _Discovery, code: str, code_verifier: str) -> str:
        ours, headers = self.registration, {}
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "code_verifier": code_verifier,
            "redirect_uri": ours.redirect_uri,
        }
        methods = discovery.token_endpoint_auth_methods_supported
        if not ours.client_secret:
            form["client_id"] = ours.client_id
        elif "client_secret_post" in methods and "client_secret_basic" not in methods:
            form |= {"client_id": ours.client_id, "client_secret": ours.client_secret}
        else:
            headers["authorization"] = basic_login(ours.client_id, ours.client_secret)
        tokens = await self._ask(discovery.token_endpoint, _Tokens, form, headers)
        if not tokens.id_token:
            said = f"{tokens.error} {tokens.error_description}".strip()
            if ours.client_secret:
                said = said.replace(ours.client_secret, "[redacted]")
            message = f"the provider gave no ID token for the code: {safe(clip(said, 300))}"
            raise Fault(Reason.REASON_SIGN_IN_REFUSED, message)
        return tokens.id_token

    async def _read_keys(self, url: str) -> KeySet:
        keys = []
        for published in (await self._ask(url, _Keys)).keys:
            # RFC 7517 has a key ignored if it is not understood, such as one on another curve.
            with suppress(JoseError, LookupError, TypeError, ValueError):
                keys.append(import_key(published))
        if not keys:
            raise _unusable(url, "its keys cannot be read")
        return KeySet(keys)

    async def _ask(
        self,
        url: str,
        kind: type[T],
        form: dict[str, str] | None = None,
        headers: dict[str, str] | None = None,
    ) -> T:
        # RFC 6749 has a code refused with 400 or 401, and the reason in the body.
        method, statuses = ("POST", (200, 400, 401, 403)) if form else ("GET", (200,))
        try:
            async with self._http.request(
                method, url, data=form, headers=headers, allow_redirects=False
            ) as response:
                if response.status not in statuses:
                    raise _unusable(url, f"it answered {response.status}")
                body = bytearray()
                async for piece in response.content.iter_any():
                    body += piece
                    if len(body) > _LARGEST_ANSWER:
                        raise _unusable(url, "its answer is over 1 MiB")
            return msgspec.json.decode(body, type=kind)
        except TimeoutError:
            raise _unusable(url, "it did not answer in time") from None
        except (aiohttp.ClientError, msgspec.DecodeError, UnicodeError) as error:
            raise _unusable(url, safe(clip(str(error), 200))) from None


def _unusable(url: str, cause: str) -> Fault:
    return Fault(Reason.REASON_PROVIDER_UNAVAILABLE, f"cannot use the provider at {url}: {cause}")
