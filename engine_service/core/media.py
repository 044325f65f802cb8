"""Content types, and the two ways in which a flow holds bytes: as text, or as Base64."""

import binascii
import codecs
import re
from functools import lru_cache
from typing import NamedTuple

import webencodings

from engine_service.core.faults import Fault
from engine_service.core.values import Json, describe
from ripresa.v1.reason_pb2 import Reason

_CHARSET = re.compile(r""";\s*+charset\s*+=\s*+["']?([\w.:-]+)""", re.ASCII | re.IGNORECASE)
_TEXT = re.compile(r"text/|.*[/+-](?:json|xml|yaml|javascript|ndjson|urlencoded)$")
# A browser reads these as other charsets, with more characters or another byte order. A server
# takes them at their word.
_SENT_AS_NAMED = ("us-ascii", "ascii", "iso-8859-1", "latin1", "iso-8859-9", "utf-16")
# How the web reads ISO-8859-1 too. Python's own codec refuses five of the bytes.
_WINDOWS_1252 = "".join(
    bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256)
)
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")


class ContentType(NamedTuple):
    # Such as `text/plain`, in lower case. Empty if none is stated.
    kind: str
    encoding: webencodings.Encoding
    # As it is stated, in lower case.
    charset: str

    @staticmethod
    @lru_cache(maxsize=32)
    def read(header: str) -> "ContentType":
        """Takes any header at all. As in a browser, a charset that is not the web's is ignored."""
        kind = header.partition(";")[0].partition(",")[0].strip().lower()
        charset = found[1].lower() if (found := _CHARSET.search(header)) else ""
        return ContentType(kind, webencodings.lookup(charset) or webencodings.UTF8, charset)

    @property
    def is_json(self) -> bool:
        return self.kind == "application/json" or self.kind.endswith("+json")

    @property
    def is_text(self) -> bool:
        return bool(_TEXT.match(self.kind))

    def decode(self, content: bytes) -> str:
        try:
            return webencodings.decode(content, self.encoding, "strict")[0]
        except UnicodeDecodeError as error:
            if error.encoding == "charmap" and self.encoding.name == "windows-1252":
                return codecs.charmap_decode(content, "strict", _WINDOWS_1252)[0]
            message = f"the reply is not text in {self.encoding.name}"
            raise Fault(Reason.REASON_PAYLOAD_INVALID, message) from None

    def encode(self, text: str) -> bytes:
        try:
            if self.charset in _SENT_AS_NAMED:
                return text.encode(self.charset)
            return webencodings.encode(text, self.encoding)
        except UnicodeError:
            message = f"it has a character that the charset {self.charset or 'utf-8'} cannot hold"
            raise Fault(Reason.REASON_FIELD_INVALID, message) from None


def write_base64(content: bytes) -> str:
    return binascii.b2a_base64(content, newline=False).decode()


def read_base64(value: Json) -> bytes:
    """Takes either alphabet, with or without padding and line breaks."""
    if type(value) is not str:
        raise Fault(Reason.REASON_FIELD_INVALID, f"it is {describe(value)}, not text in Base64")
    letters = value.encode().translate(_FROM_URL_SAFE, b" \t\r\n").rstrip(b"=")
    try:
        return binascii.a2b_base64(letters + b"=" * (-len(letters) % 4), strict_mode=True)
    except binascii.Error:
        raise Fault(Reason.REASON_FIELD_INVALID, "it is not Base64") from None
