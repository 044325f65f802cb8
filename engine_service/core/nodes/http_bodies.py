"""What an `http` node sends: JSON, text, bytes, a form, or a form with files.

The same values always give the same bytes, since every attempt under one key builds them afresh.
"""

import hashlib
import re
import urllib.parse
from collections.abc import Iterator

from msgspec import Struct

from engine_service.core import limits
from engine_service.core.faults import Fault, quote
from engine_service.core.media import ContentType, read_base64
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from engine_service.core.urls import CONTROL
from engine_service.core.values import CONTAINERS, Json, as_text, describe, write_value
from ripresa.text import did_you_mean
from ripresa.v1.reason_pb2 import Reason

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
BYTES = "application/octet-stream"

_FILE_KEYS = ("filename", "content_type", "body", "body_base64")
_BOUNDARY = re.compile(r""";\s*+boundary=(?:"[^"]*"|[^;]*)""", re.IGNORECASE)
# As browsers do it. A backslash could undo the closing quote.
_IN_QUOTES = re.compile(r'["\\\x00-\x1f\x7f]')
_SLICE = 32 * limits.KIB


class Body(Struct):
    content_type: str
    content: bytes | None
    # A form's fields and files, by the names that they are sent under.
    form: list[tuple[str, Json]] | None = None


def read_header(value: Json) -> str | None:
    """Gives `None` for a header that is left out."""
    if value is None:
        return None
    if CONTROL.search(text := as_text(value)):
        raise _invalid("a header cannot hold a line break or another control character")
    return text


def from_value(value: Json, content_type: str) -> Body:
    """For `body`. Text is sent as it is. Anything else is JSON, unless the header says a form."""
    kind = ContentType.read(content_type).kind
    is_multipart = kind.startswith("multipart/")
    if type(value) is str:
        if is_multipart and not _BOUNDARY.search(content_type):
            raise _invalid(f"text cannot be sent as {quote(kind)}; give `form` and `files`")
    elif is_multipart or kind == FORM:
        if type(value) is not dict:
            raise _invalid(f"{quote(kind)} takes an object, and this is {describe(value)}")
        return from_form(value, None, content_type)
    return _plain(value, content_type)


def from_base64(value: Json, content_type: str) -> Body:
    return Body(content_type or BYTES, read_base64(value))


def _plain(value: Json, content_type: str) -> Body:
    if type(value) is not str:
        content = write_value("the body", value)
        if (stated := ContentType.read(content_type)).charset:
            content = stated.encode(content.decode())
        return Body(content_type or "application/json", content)
    content_type = content_type or "text/plain; charset=utf-8"
    return Body(content_type, ContentType.read(content_type).encode(value))


# Forms


def from_form(values: dict[str, Json], files: dict[str, Json] | None, content_type: str) -> Body:
    content_type = content_type or (FORM if files is None else MULTIPART)
    stated, fields = ContentType.read(content_type), flatten("the form", values, limits.STATE_BYTES)
    if stated.kind.startswith("multipart/"):
        return _multipart(fields, files or {}, content_type)
    if files is not None:
        raise _invalid(f"files cannot be sent as {quote(stated.kind)}; leave `content-type` out")
    pairs = ("=".join(_url_encode(stated.encode(half)) for half in pair) for pair in paced(fields))
    return Body(content_type, "&".join(pairs).encode(), list(fields))


def flatten(what: str, values: dict[str, Json], limit: int) -> list[tuple[str, str]]:
    """The fields of a query or a form: `{meta: {order: 7}}` gives `meta[order]` and `7`."""
    fields, size = [], 0
    for name, value in values.items():
        for field in _fields(name, value, is_top=True):
            # Each field repeats the names above it, so a small value can give a large form.
            size += len(field[0].encode()) + len(field[1].encode()) + len("=&")
            limits.check_size(what, size, limit)
            fields.append(field)
    return fields


def _fields(name: str, value: Json, *, is_top: bool = False) -> Iterator[tuple[str, str]]:
    pace()
    if type(value) is dict:
        for key, item in value.items():
            if not key or "[" in key or "]" in key:
                # No escape exists, and the server would read it as another field.
                raise _invalid(f"the key {quote(key)} in {quote(name)} is empty or has brackets")
            yield from _fields(f"{name}[{key}]", item)
    elif type(value) is list:
        items = [item for item in paced(value) if item is not None]
        is_flat = not any(type(item) in CONTAINERS for item in paced(items))
        repeats = is_top and (is_flat or name.endswith("[]"))
        for index, item in enumerate(items):
            yield from _fields(name if repeats else f"{name}[{index}]", item)
    elif value is not None:
        yield name, as_text(value)


def _url_encode(content: bytes) -> str:
    slices = []
    for start in range(0, len(content), _SLICE):
        pace()
        slices.append(urllib.parse.quote_plus(content[start : start + _SLICE]))
    return "".join(slices)


# Multipart


def _multipart(fields: list[tuple[str, str]], files: dict[str, Json], content_type: str) -> Body:
    listed = [
        (name, file)
        for name, given in files.items()
        for file in paced(given if type(given) is list else [given])
        if file is not None
    ]
    parts, size, digest = [], 0, hashlib.sha256()
    for part in _parts(fields, listed, ContentType.read(content_type)):
        pace()
        size += len(part)
        limits.check_size("the form", size, limits.STATE_BYTES)
        digest.update(part)
        parts.append(part)
    # No content can hold its own hash, so no value can end its part early.
    boundary = digest.hexdigest()[:40]
    line = f"--{boundary}".encode()
    content = b"".join(b"%b\r\n%b\r\n" % (line, part) for part in paced(parts)) + line + b"--\r\n"
    content_type = f"{_BOUNDARY.sub('', content_type).rstrip('; ')}; boundary={boundary}"
    return Body(content_type, content, [*fields, *listed])


def _parts(
    fields: list[tuple[str, str]], files: list[tuple[str, Json]], stated: ContentType
) -> Iterator[bytes]:
    for name, text in fields:
        yield stated.encode(f"{_disposition(name)}\r\n\r\n{text}")
    # Files come last: S3 and its like ignore the fields after one.
    for name, file in files:
        try:
            head, content = _file(name, file)
        except Fault as fault:
            raise fault.within(f"the file {quote(name)}") from None
        yield stated.encode(head) + content


def _file(name: str, file: Json) -> tuple[str, bytes]:
    check_file(file)
    content_type = read_header(file.get("content_type")) or ""
    if "body" in file:
        if file["body"] is None:
            raise _invalid("its `body` is null")
        body = _plain(file["body"], content_type)
    else:
        body = from_base64(file["body_base64"], content_type)
    head = _disposition(name)
    # Most servers take a part for a file only if it has a file name.
    if (filename := file.get("filename", name)) is not None:
        head += f"; filename={_quoted(as_text(filename))}"
    return f"{head}\r\nContent-Type: {body.content_type}\r\n\r\n", body.content or b""


def check_file(file: Json) -> None:
    if type(file) is not dict:
        raise _invalid(f"it is {describe(file)}; write {{filename: …, body_base64: …}}")
    for key in file:
        if key not in _FILE_KEYS:
            hint = did_you_mean(key, _FILE_KEYS) or f"; it takes {', '.join(_FILE_KEYS)}"
            raise _invalid(f"a file has no {quote(key)}{hint}")
    if ("body" in file) == ("body_base64" in file):
        raise _invalid("a file takes either `body` or `body_base64`")


def _disposition(name: str) -> str:
    return f"Content-Disposition: form-data; name={_quoted(name)}"


def _quoted(text: str) -> str:
    limits.check_size("the name of a part or a file", len(text), 8 * limits.KIB)
    return '"' + _IN_QUOTES.sub(lambda found: f"%{ord(found[0]):02X}", text) + '"'


def _invalid(message: str) -> Fault:
    return Fault(Reason.REASON_FIELD_INVALID, message)
