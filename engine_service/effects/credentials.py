"""Keeps a connection's credentials out of whatever its server says back."""

import base64
import contextlib
import re
import urllib.parse
from functools import lru_cache

from engine_service.core.connections import MASK, Secrets
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from engine_service.core.values import NUMBERS, Json, encode, paced_encode
from engine_service.effects.url_secrets import NO_WORDS, SHORTEST, Words, secrets_of_url

# Some servers take their key as a login's user name, with one of these words for a password.
_STAND_IN_PASSWORDS = ("x-oauth-basic", "api_token")
_SHORTEST_KEY = 16
_PERCENT_ESCAPE = re.compile("%[0-9A-F]{2}")
# What the usual JSON writers of Go, Java and .NET escape, though JSON does not ask it.
_JSON_ESCAPES = [
    {ord(character): f"\\u{ord(character):{digits}}" for character in characters}
    for characters, digits in (("<>&", "04x"), ("<>&'=", "04x"), ("<>&'+`", "04X"))
]


class Credentials:
    def __init__(
        self,
        headers: dict[str, str],
        others: tuple[str, ...] = (),
        *,
        words: Words = NO_WORDS,
        has_secret_url: bool = False,
        stays_at_origin: bool = False,
    ) -> None:
        """`others` are the secrets that no header carries.

        `stays_at_origin` is for a request whose body may hold one, and so cannot be redirected
        elsewhere.
        """
        self.headers, self._others, self._words = headers, others, words
        self.has_secret_url, self.stays_at_origin = has_secret_url, stays_at_origin

    @classmethod
    def of(cls, secrets: Secrets) -> "Credentials":
        has_login = bool(secrets.headers or secrets.oauth2)
        others, words = secrets_of_url(secrets.path, secrets.query, has_login)
        if secrets.oauth2:
            others += (secrets.oauth2.client_secret,)
        return cls(secrets.headers, others, words=words, has_secret_url=secrets.has_secret_url)

    def with_bearer(self, token: str) -> "Credentials":
        headers = self.headers | {"authorization": f"Bearer {token}"}
        return Credentials(
            headers, self._others, words=self._words, has_secret_url=self.has_secret_url
        )

    def redact(self, value: Json) -> Json:
        """Gives the very same value if there is nothing to redact in it."""
        if not (self.headers or self._others or self._words.all):
            return value
        # Replies seldom hold a secret, and searching their JSON is far quicker than walking them.
        text, found = paced_encode(value), []
        for form, in_json in self._forms():
            pace()
            if in_json in text:
                found.append(form)
        words = self._words if self._words.may_be_in(text) else NO_WORDS
        masked = _masked(value, found, words) if found or words.all else value
        return masked if found or masked != value else value

    def redact_bytes(self, content: bytes) -> bytes:
        # Credentials are ASCII, which the web's other encodings spell as UTF-8 does.
        for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
            for form, _ in self._forms():
                pace()
                content = content.replace(form.encode(encoding), MASK.encode(encoding))
        return self._words.mask_bytes(content)

    def _forms(self) -> list[tuple[str, bytes]]:
        return _all_forms(tuple(self.headers.values()), self._others)


NO_CREDENTIALS = Credentials({})


def _masked(value: Json, forms: list[str], words: Words) -> Json:
    pace()
    if type(value) is str:
        for form in paced(forms):
            value = value.replace(form, MASK)
        return words.mask(value)
    if type(value) is list:
        return [_masked(item, forms, words) for item in value]
    if type(value) is dict:
        return {
            _masked(key, forms, words.in_name(key)): _masked(item, forms, words)
            for key, item in value.items()
        }
    is_secret = type(value) in NUMBERS and (str(value) in forms or str(value) in words.all)
    return MASK if is_secret else value


@lru_cache(maxsize=64)
def _all_forms(values: tuple[str, ...], others: tuple[str, ...]) -> list[tuple[str, bytes]]:
    """Each way in which a secret may be echoed, with how that looks inside a JSON string."""
    secrets = {secret for value in values for secret in _secrets_in(value) if secret}
    secrets.update(others)
    # A key in Base64 is as good without its padding.
    secrets |= {bare for secret in secrets if len(bare := secret.rstrip("=")) >= SHORTEST}
    forms = {form for secret in paced(secrets) for form in _forms(secret)}
    # Longest first, or masking a short form could leave the rest of a longer one showing.
    ordered = sorted(forms, key=lambda form: (-len(form), form))
    return [(form, encode(form)[1:-1]) for form in ordered]


def _secrets_in(value: str) -> list[str]:
    """The value, and what a server may echo of it: a token, a cookie or a login's password."""
    scheme, _, rest = value.partition(" ")
    cookies = [cookie.partition("=")[2].strip('" ') for cookie in value.split(";")]
    parts = [rest.strip(), *cookies, *map(urllib.parse.unquote, cookies)]
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            login = base64.b64decode(rest).decode()
            parts += [login, *_secrets_of_login(login)]
    return [value, *(part for part in parts if len(part) >= SHORTEST)]


def _secrets_of_login(login: str) -> list[str]:
    """The password, or the user name if that looks like the key.

    An ordinary name, such as `ops@acme-shop.test`, is no secret and is all over replies.
    """
    user, _, password = login.partition(":")
    if len(password) <= 1 or password in _STAND_IN_PASSWORDS:
        return [user]
    may_be_key = len(password) < SHORTEST and len(user) >= _SHORTEST_KEY and "@" not in user
    return [user] if may_be_key else [password]


def _forms(secret: str) -> list[str]:
    in_json = encode(secret)[1:-1].decode()
    in_urls = [urllib.parse.quote(secret, safe) for safe in ("", "/", "!'()*")]
    in_urls.append(urllib.parse.quote_plus(secret))
    return [
        secret,
        in_json,
        in_json.replace("/", "\\/"),
        *map(in_json.translate, _JSON_ESCAPES),
        *in_urls,
        *(_PERCENT_ESCAPE.sub(lambda found: found[0].lower(), each) for each in in_urls),
        base64.b64encode(secret.encode()).decode().rstrip("="),
    ]
