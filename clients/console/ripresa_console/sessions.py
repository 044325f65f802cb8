"""Who is signed in, and who is away at the provider. Sealed cookies say; nothing is kept here."""

import base64
import hashlib
import secrets
from typing import NamedTuple

import msgspec
from aiohttp import web
from cryptography.fernet import Fernet, InvalidToken

_COOKIE = "ripresa_session"
_LIFETIME_SECONDS = 12 * 3_600
_ATTEMPT_COOKIE = "ripresa_sign_in"
_ATTEMPT_SECONDS = 3_600


class Session(NamedTuple):
    # Every form carries this back, which a page on another site cannot.
    form_key: str
    # The secret of the engine's session, which is sent as a token is.
    token: str


class Attempt(NamedTuple):
    """A sign-in by OpenID Connect that has begun."""

    state: str
    nonce: str
    code_verifier: str
    # The page to go to afterwards.
    back: str


def finish_path(state: str) -> str:
    """An attempt's cookie is sent only here, so that several tabs can each have their own."""
    return f"/sign-in/finish/{state}"


class Sessions:
    def __init__(self, key: str, *, is_https: bool) -> None:
        """With no key, sessions end with this process and are good for no other."""
        secret = key.encode() or secrets.token_bytes(32)
        # Two keys, so that neither cookie can stand in for the other.
        self._seal, self._attempt_seal = _fernet(secret), _fernet(b"attempt " + secret)
        self._is_https = is_https

    def read(self, request: web.Request) -> Session | None:
        opened = _open(self._seal, request.cookies.get(_COOKIE, ""), _LIFETIME_SECONDS)
        return Session(*opened.decode().split(" ", 1)) if opened else None

    def begin(self, response: web.StreamResponse, token: str) -> None:
        sealed = self._seal.encrypt(f"{secrets.token_urlsafe(16)} {token}".encode())
        self.remember(response, _COOKIE, sealed.decode(), _LIFETIME_SECONDS)

    def end(self, response: web.StreamResponse) -> None:
        self.remember(response, _COOKIE, "", 0)

    def read_attempt(self, request: web.Request, state: str) -> Attempt | None:
        """`None` unless it was this browser that began the attempt with this state."""
        sealed = request.cookies.get(_ATTEMPT_COOKIE, "")
        opened = _open(self._attempt_seal, sealed, _ATTEMPT_SECONDS)
        attempt = msgspec.json.decode(opened, type=Attempt) if opened else None
        return attempt if attempt and attempt.state == state else None

    def begin_attempt(self, response: web.StreamResponse, attempt: Attempt) -> None:
        sealed = self._attempt_seal.encrypt(msgspec.json.encode(attempt)).decode()
        path = finish_path(attempt.state)
        self.remember(response, _ATTEMPT_COOKIE, sealed, _ATTEMPT_SECONDS, path)

    def end_attempt(self, response: web.StreamResponse, attempt: Attempt) -> None:
        self.remember(response, _ATTEMPT_COOKIE, "", 0, finish_path(attempt.state))

    def remember(
        self, response: web.StreamResponse, name: str, value: str, seconds: int, path: str = "/"
    ) -> None:
        response.set_cookie(
            name,
            value,
            max_age=seconds,
            path=path,
            httponly=True,
            samesite="Strict",
            secure=self._is_https,
        )


def _fernet(secret: bytes) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(secret).digest()))


def _open(seal: Fernet, cookie: str, seconds: int) -> bytes | None:
    try:
        return seal.decrypt(cookie.encode("ascii"), seconds)
    except (InvalidToken, UnicodeError):
        return None
