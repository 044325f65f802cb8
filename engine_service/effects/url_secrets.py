"""Which parts of a connection's URL are secrets, and how the short and plain ones are found.

Any segment of a path may be the key, even `ab12` or `alerts`. But such a one also turns up inside
other words and in binary files by chance, so it is masked only where it stands as a word.
"""

import re
import urllib.parse
from collections.abc import Iterable
from functools import lru_cache

from engine_service.core.connections import MASK
from engine_service.core.paced import paced
from engine_service.core.values import encode

# Anything shorter turns up in replies by chance, and masking it everywhere would spoil them.
SHORTEST = 7
# Anything shorter turns up even as a word, between the slashes of Base64 for one.
_SHORTEST_WORD = 4
_LOWER_CASE = re.compile(r"[a-z_-]{,15}")
# What a great many URLs hold, and nobody chooses for a key.
_STOCK = re.compile(r"|v?[0-9]{1,2}|v[0-9]\.[0-9]|api|rest|(?:web)?hooks?|services?")
_NAMES_A_SECRET = re.compile("key|token|secret|sig|code|pass|auth", re.IGNORECASE)
# A word also begins after an escape, such as `%2F` or `\n`.
_WORD = r"(?:(?<![0-9A-Za-z])|(?<=%[0-9A-Fa-f]{{2}})|(?<=\\[nrt])|(?=/))(?:{})(?![0-9A-Za-z])"


class Words:
    def __init__(self, words: Iterable[str], *, are_the_only_secret: bool = False) -> None:
        self.all, self._are_the_only_secret = frozenset(words), are_the_only_secret
        self._in_json = [encode(word)[1:-1] for word in self.all]
        # Longest first, so that a whole path wins over its first segment.
        found = sorted((word for word in self.all if len(word) >= _SHORTEST_WORD), key=len)[::-1]
        pattern = _WORD.format("|".join(map(re.escape, found)) or "(?!)")
        self._in_text, self._in_bytes = re.compile(pattern), re.compile(pattern.encode())

    def may_be_in(self, json: bytes) -> bool:
        return any(word in json for word in paced(self._in_json))

    def in_name(self, name: str) -> "Words":
        """Those to mask in a field's name. Flows read `body.orders` from `/orders?key=…`."""
        return self if self._are_the_only_secret or "/" in name else NO_WORDS

    def mask(self, text: str) -> str:
        if text in self.all:
            return MASK
        is_there = any(word in text for word in paced(self.all))
        return self._in_text.sub(MASK, text) if is_there else text

    def mask_bytes(self, content: bytes) -> bytes:
        if not self.all:
            return content
        if b"\0" not in content:
            is_there = any(word.encode() in content for word in paced(self.all))
            return self._in_bytes.sub(MASK.encode(), content) if is_there else content
        # It is binary or UTF-16, where no word's edges can be told.
        for word in paced([word for word in self.all if len(word) >= SHORTEST]):
            for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
                content = content.replace(word.encode(encoding), MASK.encode(encoding))
        return content


NO_WORDS = Words(())


@lru_cache(maxsize=64)
def secrets_of_url(path: str, query: str, has_login: bool) -> tuple[tuple[str, ...], Words]:
    """Those to mask wherever they stand, and those to mask as words."""
    if not (path or query):
        return (), NO_WORDS
    segments = _readings(path.split("/"))
    pairs = [pair.partition("=") for pair in query.split("&")]
    values = _readings(value or name for name, _, value in pairs)
    keys = _long(values) | {each for each in _long(segments) if not _LOWER_CASE.fullmatch(each)}
    whole_path = _readings([path.rstrip("/")])
    anywhere = keys | _long(whole_path | _readings([query]))

    short_keys = _readings(value for name, _, value in pairs if _NAMES_A_SECRET.search(name))
    words = {
        form
        for word in (segments | whole_path | short_keys) - anywhere
        if not all(map(_STOCK.fullmatch, word.split("/")))
        for form in (word, urllib.parse.quote(word, safe=""))
    }
    return tuple(sorted(anywhere)), Words(words, are_the_only_secret=not (keys or has_login))


def _readings(parts: Iterable[str]) -> set[str]:
    """Each part, escaped and not."""
    ways = (str, urllib.parse.unquote, urllib.parse.unquote_plus)
    return {read(part) for part in parts for read in ways}


def _long(parts: set[str]) -> set[str]:
    return {part for part in parts if len(part) >= SHORTEST}
