"""Encodings and hashes"""

import base64
import hashlib
import re
import urllib.parse
from collections.abc import Iterator
from functools import partial
from typing import Annotated

import markupsafe

from engine_service.core.expressions.filters.registry import BY_HAND, one_of, register
from engine_service.core.expressions.filters.text import piece_by_piece
from engine_service.core.expressions.scope import Items, Scope, check_room, failed
from engine_service.core.faults import quote
from engine_service.core.media import read_base64
from engine_service.core.paced import paced
from engine_service.core.values import CONTAINERS, Json, as_text, paced_encode, read_payload

# Pieces that end where no escape is cut in two.
_WHOLE_ESCAPES = re.compile(r"(?:%?[^%]{1,32}+|%){1,32}+")
_ALGORITHMS = {name: name for name in ("sha256", "sha512", "sha1", "md5")}


@register("tojson")
def _tojson(value: Json) -> str:
    """As JSON text."""
    return paced_encode(value).decode()


@register("fromjson", cost=BY_HAND)
def _fromjson(value: str) -> Json:
    """The value that JSON text spells."""
    return read_payload("the text", value.encode())


@register("urlencode", cost=BY_HAND)
def _urlencode(scope: Scope, value: Json) -> str:
    """Percent-encoded, `/` included. An object becomes a query, `a=1&b=2`, in which a list repeats
    its key and `null` is left out."""
    if type(value) is not dict:
        return piece_by_piece(partial(urllib.parse.quote, safe=""), as_text(value))
    fields, size = [], 0
    for pair in _pairs(scope, value):
        fields.append("=".join(piece_by_piece(urllib.parse.quote_plus, each) for each in pair))
        check_room(size := size + scope.weigh(fields[-1], BY_HAND))
    return "&".join(fields)


def _pairs(scope: Scope, query: dict[str, Json]) -> Iterator[tuple[str, str]]:
    for key in Items(scope, list(query)):
        for item in Items(scope, query[key] if type(query[key]) is list else [query[key]]):
            if type(item) in CONTAINERS:
                raise failed(f"{quote(key)} is nested; an `http` node's `query` can write that")
            if item is not None:
                yield key, as_text(item)


@register("urldecode", cost=BY_HAND)
def _urldecode(value: str) -> str:
    """The text that a part of a query spells, with `+` as a space."""
    spelt = bytearray()
    for piece in paced(_WHOLE_ESCAPES.finditer(value.replace("+", " "))):
        spelt += urllib.parse.unquote_to_bytes(piece[0])
    return _as_utf8(bytes(spelt))


@register("escape", "e")
def _escape(value: Json) -> str:
    """With `&`, `<`, `>` and quotes escaped for HTML or XML, each time that it is applied."""
    return piece_by_piece(lambda piece: str(markupsafe.escape(piece)), as_text(value))


@register("b64encode")
def _b64encode(value: str) -> str:
    """The Base64 of its UTF-8."""
    return base64.b64encode(value.encode()).decode()


@register("b64decode")
def _b64decode(value: str) -> str:
    """The UTF-8 text that Base64 spells. The URL-safe alphabet, line breaks and a lack of padding
    are all read."""
    return _as_utf8(read_base64(value))


@register("hash")
def _hash(value: str, algorithm: Annotated[str, one_of(_ALGORITHMS)] = "sha256") -> str:
    """The digest of its UTF-8, in hexadecimal. Also `sha512`, `sha1` and `md5`."""
    return hashlib.new(algorithm, value.encode(), usedforsecurity=False).hexdigest()


def _as_utf8(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise failed(f"what it spells is not UTF-8 text, from byte {error.start}") from None
