"""Parses an HTTP/1.1 reply as its bytes arrive. The parser is llhttp, as in aiohttp and Node.js."""

from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from engine_service.core.faults import Fault
from engine_service.core.limits import KIB
from ripresa.v1.reason_pb2 import Reason

HEADERS = 256
HEADER_BYTES = 64 * KIB
HEADERS_TOO_LARGE = f"its headers are over the limit of {HEADERS}, or of 64 KiB together"


class IncomingReply:
    """Its `status` is 0 until all of its head has come."""

    def __init__(self, *, has_body: bool) -> None:
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self.body = bytearray()
        self.has_begun = self.is_whole = self.keeps_alive = False
        self._has_body = has_body
        self._header_bytes = 0
        # How much has arrived since the reply last got further: a head, or the trailers after it.
        self._bytes_without_progress = 0
        self._parser: Any = HttpResponseParser(self)
        # As browsers are, towards servers that are sloppy in ways that leave no doubt.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    def header(self, name: bytes) -> bytes | None:
        """The first of this name, which is in lower case."""
        return next((value for its_name, value in self.headers if its_name.lower() == name), None)

    def feed(self, data: bytes) -> None:
        """Raises `Fault`."""
        self.has_begun, before = True, (self.status, len(self.body))
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            own = error.__context__  # What one of the methods below has raised.
            raise own if isinstance(own, Fault) else _not_http() from None
        if (self.status, len(self.body)) != before:
            self._bytes_without_progress = 0
        else:
            self._bytes_without_progress += len(data)
            if self._bytes_without_progress > HEADER_BYTES:
                raise _head_too_large()

    def feed_end(self) -> None:
        """The server has closed the connection, which ends a body of no stated length."""
        codings = (value for name, value in self.headers if name.lower() == b"transfer-encoding")
        has_length = b"chunked" in b"".join(codings).lower() or self.header(b"content-length")
        self.is_whole |= bool(self.status and not has_length)

    def release(self) -> None:
        """It and its parser refer to each other, so its body would wait for the collector."""
        self.body, self._parser = bytearray(), None

    # What the parser calls

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise _not_http()

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.status:
            return  # A trailer.
        self.headers.append((name.rstrip(), value))
        self._header_bytes += len(name) + len(value)
        if len(self.headers) > HEADERS or self._header_bytes > HEADER_BYTES:
            raise _head_too_large()

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 100:
            raise _not_http()
        if status < 200 and status != 101:
            self.headers = []  # Only a hint that the reply is on its way.
            return
        self.status, self.keeps_alive = status, status != 101 and self._parser.should_keep_alive()
        if status in (204, 304) or not self._has_body:
            # Some servers send the body all the same, and it would spoil the next reply.
            length = int(self.header(b"content-length") or 0)
            self.keeps_alive &= not (length or self.header(b"transfer-encoding"))
        # The parser cannot know that the request was a HEAD.
        self.is_whole = status == 101 or not self._has_body

    def on_body(self, piece: bytes) -> None:
        if self.is_whole or not self.status:
            raise _not_http()
        self.body += piece

    def on_message_complete(self) -> None:
        self.is_whole = bool(self.status)


def _not_http() -> Fault:
    return Fault(Reason.REASON_PAYLOAD_INVALID, "its answer is not valid HTTP")


def _head_too_large() -> Fault:
    return Fault(Reason.REASON_PAYLOAD_TOO_LARGE, f"it answered, but {HEADERS_TOO_LARGE}")
