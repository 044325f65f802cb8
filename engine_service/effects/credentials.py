"""Keeps a connection's credentials out of whatever its server says back."""

import base64
import contextlib
import urllib.parse

from engine_service.core.values import NUMBERS, Json, encode

_MASK = "[redacted]"
# Anything shorter turns up in replies by chance, and masking it would spoil them.
SHORTEST = 7


class Credentials:
    def __init__(self, headers: dict[str, str]) -> None:
        self.headers = headers
        secrets = {secret for value in headers.values() for secret in _secrets_in(value) if secret}
        # Longest first, so that no part of one is left standing.
        self._forms = sorted({form for each in secrets for form in _forms(each)}, key=len)[::-1]

    def redact(self, value: Json) -> Json:
        if not self._forms:
            return value
        if type(value) is str:
            for form in self._forms:
                value = value.replace(form, _MASK)
            return value
        if type(value) is list:
            return [self.redact(item) for item in value]
        if type(value) is dict:
            return {self.redact(key): self.redact(item) for key, item in value.items()}
        return _MASK if type(value) in NUMBERS and str(value) in self._forms else value


NO_CREDENTIALS = Credentials({})


def _secrets_in(value: str) -> list[str]:
    """The value, and what a server may echo of it: a bearer's token, or a login's password."""
    scheme, _, rest = value.partition(" ")
    parts = [rest, *(cookie.partition("=")[2] for cookie in value.split(";"))]
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            login = base64.b64decode(rest).decode()
            parts += [login, *login.split(":", 1)]
    return [value, *(part for part in parts if len(part) >= SHORTEST)]


def _forms(secret: str) -> list[str]:
    in_json = encode(secret)[1:-1].decode()
    return [
        secret,
        in_json,
        in_json.replace("/", "\\/"),
        urllib.parse.quote(secret, safe=""),
        urllib.parse.quote_plus(secret),
        base64.b64encode(secret.encode()).decode().rstrip("="),
    ]
