"""Turns the bytes of a reply into what `steps.<id>` holds."""

import re
import zlib
from collections.abc import Iterable

from engine_service.core import limits
from engine_service.core.faults import Fault, short_name
from engine_service.core.media import ContentType, write_base64
from engine_service.core.pacing import pace
from engine_service.core.values import Json, paced_encode, read_payload
from engine_service.effects.credentials import Credentials
from engine_service.effects.http_parsing import HEADER_BYTES
from ripresa.v1.reason_pb2 import Reason

# How much to read. Compression makes some content a little larger.
RAW_BYTES = limits.PAYLOAD_BYTES + 16 * limits.KIB

# What is left of a run's state beside the headers. Escapes can make text outgrow it.
_MOST_BODY_BYTES = limits.STATE_BYTES - 2 * HEADER_BYTES
# Both `body` and `body_base64` are kept only if that leaves the run some state to work with.
_MOST_BYTES_FOR_BOTH = 3 * limits.STATE_BYTES // 4
# Any other word in `content-encoding`, such as `identity` or a stray `utf-8`, is ignored.
_COMPRESSION = re.compile(r"\b(?:gzip|deflate|br|zstd)\b")
_GZIP_MARK = b"\x1f"
_SLICE = 4 * limits.KIB


class CutShort(Exception):
    """Compressed content stops before its end."""


def read_headers(raw: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    """By their names in lower case. A repeated header's values are joined."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in raw:
        name = raw_name.decode(errors="replace").lower()
        value = raw_value.decode(errors="replace").rstrip(" \t")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def coding_of(headers: dict[str, str]) -> str:
    """How the body is compressed, if it is. Its chunks have been joined already."""
    for_transfer = headers.get("transfer-encoding", "").lower().removesuffix("chunked")
    return f"{headers.get('content-encoding', '')},{for_transfer}".strip(", ")


def as_output(
    status: int, headers: dict[str, str], raw: bytes, credentials: Credentials, wants_bytes: bool
) -> dict[str, Json]:
    """Decompresses, decodes, parses and redacts. Raises nothing but `CutShort`."""
    output = without_body(status, headers, credentials)
    try:
        content = _decompress(raw, coding_of(headers))
    except Fault as fault:
        return output | body_error(fault)
    content_type = ContentType.read(headers.get("content-type", ""))
    try:
        parsed = _parse(content, content_type)
        body = credentials.redact(parsed)
        if body is not parsed and content_type.is_json:
            # JSON has many ways to escape a secret, which a search of the bytes would miss.
            content = paced_encode(body)
        pace()
        # A small body fits however it is escaped, and need not be measured.
        size = len(paced_encode(body)) if len(content) > _MOST_BYTES_FOR_BOTH // 16 else 0
        if size > _MOST_BODY_BYTES:
            raise _too_large("the reply takes too much of the run's state as text")
    except Fault as fault:
        return output | body_error(fault) | _as_bytes(content, credentials)
    output["body"] = body
    is_binary = content and not (content_type.is_json or content_type.is_text)
    if not (wants_bytes or is_binary):
        return output
    as_bytes = _as_bytes(content, credentials)
    if size + len(as_bytes.get("body_base64", "")) <= _MOST_BYTES_FOR_BOTH:
        return output | as_bytes
    if not wants_bytes:
        return output
    del output["body"]
    cause = "the reply is too large to keep both as `body` and as `body_base64`"
    return output | body_error(_too_large(cause)) | as_bytes


def content_of(raw: bytes, coding: str) -> bytes:
    """What `as_output` will parse: nothing, if the body cannot be had."""
    try:
        return _decompress(raw, coding)
    except (Fault, CutShort):
        return b""


def without_body(status: int, headers: dict[str, str], credentials: Credentials) -> dict[str, Json]:
    return {"status": status, "headers": credentials.redact(headers)}


def body_error(fault: Fault) -> dict[str, Json]:
    """Stands in for `body`. An expression that reads `body` fails with it."""
    return {"body_error": {"reason": short_name(fault.reason), "message": fault.message}}


def _parse(content: bytes, content_type: ContentType) -> Json:
    text = content_type.decode(content)
    pace()
    if content_type.is_json:
        return read_payload("the reply", text.encode()) if text else None
    return text


def _as_bytes(content: bytes, credentials: Credentials) -> dict[str, str]:
    text = write_base64(credentials.redact_bytes(content))
    return {"body_base64": text} if len(text) <= _MOST_BODY_BYTES else {}


def inflates_past(size: int, raw: bytes | bytearray, coding: str) -> bool:
    """A few compressed bytes may turn out to need much memory."""
    try:
        return len(_inflate(raw, coding, size)) > size
    except (Fault, CutShort):
        return False


def _decompress(raw: bytes, coding: str) -> bytes:
    content = raw
    if coding and len(raw) <= RAW_BYTES:
        content = _inflate(raw, coding, limits.PAYLOAD_BYTES)
    if len(content) > limits.PAYLOAD_BYTES:
        raise _too_large("the reply is over the limit of 1 MiB")
    return content


def _inflate(raw: bytes | bytearray, coding: str, limit: int) -> bytes:
    """Stops as soon as it is over the limit."""
    match _COMPRESSION.findall(coding.lower()) if raw else []:
        case []:
            return bytes(raw)
        case ["gzip"]:
            window = 16 + zlib.MAX_WBITS
        case ["deflate"]:
            # Some servers leave out the zlib wrapper that `deflate` calls for.
            window = zlib.MAX_WBITS if raw[0] & 0xF == 8 else -zlib.MAX_WBITS
        case names:
            how = "more than once" if names[1:] else f"with {names[0]}"
            message = f"the reply is compressed {how}; only gzip or deflate can be read"
            raise Fault(Reason.REASON_PAYLOAD_INVALID, message)
    content, stream = bytearray(), zlib.decompressobj(window)
    for start in range(0, len(raw), _SLICE):
        rest = bytes(raw[start : start + _SLICE])
        while rest:
            pace()
            if stream.eof:
                # One gzip member may follow another. Anything else is padding.
                if not rest.startswith(_GZIP_MARK):
                    return bytes(content)
                stream = zlib.decompressobj(window)
            try:
                content += stream.decompress(rest, limit + 1 - len(content))
            except zlib.error:
                message = "the reply is not compressed as its headers say"
                raise Fault(Reason.REASON_PAYLOAD_INVALID, message) from None
            if len(content) > limit:
                return bytes(content)
            rest = stream.unused_data
    if not stream.eof:
        raise CutShort
    return bytes(content)


def _too_large(message: str) -> Fault:
    return Fault(Reason.REASON_PAYLOAD_TOO_LARGE, message)
