"""Who is signed in. The session is a sealed cookie that holds their token; nothing is kept here."""

import base64
import hashlib
import secrets
from typing import NamedTuple

from aiohttp import web
from cryptography.fernet import Fernet, InvalidToken

_COOKIE = "ripresa_session"
_LIFETIME_SECONDS = 12 * 3_600


class Session(NamedTuple):
    # Every form carries this back, which a page on another site cannot.
    form_key: str
    token: str


class Sessions:
    def __init__(self, key: str, *, is_https: bool) -> None:
        """With no key, sessions end with this process and are good for no other."""
        digest = hashlib.sha256(key.encode() or secrets.token_bytes(32)).digest()
        self._seal = Fernet(base64.urlsafe_b64encode(digest))
        self._is_https = is_https

    def read(self, request: web.Request) -> Session | None:
        try:
            sealed = request.cookies.get(_COOKIE, "").encode("ascii")
            return Session(*self._seal.decrypt(sealed, _LIFETIME_SECONDS).decode().split(" ", 1))
        except (InvalidToken, UnicodeError):
            return None

    def begin(self, response: web.StreamResponse, token: str) -> None:
        sealed = self._seal.encrypt(f"{secrets.token_urlsafe(16)} {token}".encode())
        self.remember(response, _COOKIE, sealed.decode(), _LIFETIME_SECONDS)

    def end(self, response: web.StreamResponse) -> None:
        self.remember(response, _COOKIE, "", 0)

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
