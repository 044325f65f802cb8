"""One HTTP/1.1 connection: writes a request, and reads its reply in bounded memory.

The reading is llhttp's, as in aiohttp and Node.js. A whole client library would decide what only
the flow may decide: whether to send a request again, or to follow a redirect. aiohttp, held back
from both, also made an attempt cost 120 µs of CPU, where it now costs 32.
"""

import asyncio
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser
from yarl import URL

from engine_service.core.faults import Fault
from engine_service.core.limits import KIB
from engine_service.core.statuses import is_success
from engine_service.core.urls import CONTROL
from ripresa.v1.reason_pb2 import Reason

HEADERS = 256
HEADER_BYTES = 64 * KIB
HEADERS_TOO_LARGE = f"its headers are over the limit of {HEADERS}, or of 64 KiB together"
READ_ONLY = ("GET", "HEAD", "OPTIONS")

# For a server that has answered before it has read the whole request.
_CLOSING_SECONDS = 5
# A server may refuse a longer request without reading the rest of it.
_SHORT_REQUEST = 16 * KIB


def write_request(method: str, url: URL, headers: dict[str, str], body: bytes | None) -> bytes:
    """The headers' names are in lower case."""
    host = headers.get("host") or url.host_port_subcomponent
    lines = [f"{method} {url.raw_path_qs} HTTP/1.1", f"Host: {host}"]
    lines += [f"{name}: {value}" for name, value in headers.items() if name != "host"]
    if body is not None or method not in READ_ONLY:
        lines.append(f"Content-Length: {len(body or b'')}")
    # Each source of a header checks it too, but one line break here would forge a request.
    if CONTROL.search("".join(lines)):
        raise Fault(Reason.REASON_FIELD_INVALID, "a header holds a control character")
    return "\r\n".join([*lines, "\r\n"]).encode() + (body or b"")


class Connection(asyncio.Protocol):
    """After `send`, its `status`, `headers` and `body` are those of the reply so far."""

    def __init__(self) -> None:
        self.is_open = True
        self._request_bytes = 0
        self._transport: Any = None
        self._parser: Any = None
        self._news: asyncio.Future[None] | None = None
        self._closing: asyncio.TimerHandle | None = None
        self._expect_reply(most=0)
        self._is_whole = True  # So that anything which comes unasked closes it.

    def _expect_reply(self, most: int, *, has_body: bool = True) -> None:
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self.body = bytearray()
        self.has_received = False
        self._most, self._has_body = most, has_body
        self._is_whole = self._may_be_kept = False
        self._error: Exception | None = None
        self._header_bytes = 0
        # How much has arrived since the reply last got further: a head, or the trailers after it.
        self._bytes_without_progress = 0

    # For the sender

    def send(self, request: bytes, most: int) -> None:
        """It must be open. No more of the reply is read once its body is over `most` bytes."""
        self._request_bytes = len(request)
        self._expect_reply(most, has_body=not request.startswith(b"HEAD "))
        self._parser = HttpResponseParser(self)
        # As browsers are, towards servers that are sloppy in ways that leave no doubt.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self._transport.write(request)

    async def read_head(self) -> None:
        while not self.status:
            await self._wait()

    async def read_body(self, most: int) -> None:
        """Returns once it is whole, or over `most` bytes."""
        if most > self._most and self.is_open:
            self._most = most
            self._transport.resume_reading()
        while not self._is_whole and len(self.body) <= most:
            await self._wait()

    def header(self, name: bytes) -> bytes | None:
        """The first of this name, which is in lower case."""
        return next((value for its_name, value in self.headers if its_name.lower() == name), None)

    def finish(self, *, keep: bool) -> bool:
        """Closes it, unless it is to be kept and can carry another request. True if it is open."""
        if not self._is_whole:
            self._abort()
        elif not (keep and self._may_be_kept and self.is_open) or self._request_may_be_unread:
            self.close()
        elif len(self.body) > self._most:
            self._transport.resume_reading()
        self.body, self._parser = bytearray(), None
        return self.is_open

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._transport.close()
            self._closing = asyncio.get_running_loop().call_later(_CLOSING_SECONDS, self._abort)

    @property
    def _request_may_be_unread(self) -> bool:
        """The server would then never get to the next request, or take this one's end for it."""
        was_refused = self._request_bytes > _SHORT_REQUEST and not is_success(self.status)
        return was_refused or self._transport.get_write_buffer_size() > 0

    def _wait(self) -> asyncio.Future[None]:
        if self._error:
            raise self._error
        self._news = asyncio.Future()
        return self._news

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)

    def _abort(self) -> None:
        self.is_open = False
        self._transport.abort()

    def _fail(self, fault: Fault) -> None:
        # Once there is a status, all that can be wrong is that the body has not come.
        self._error = self._error or (ConnectionResetError() if self.status else fault)
        self._abort()

    # What the event loop calls

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        if hasattr(transport, "set_read_buffer_limits"):
            # While the reader is behind, TLS would read ahead, and on meeting the end of the
            # connection uvloop would throw away all that it had not yet decrypted.
            transport.set_read_buffer_limits(high=1, low=0)

    def data_received(self, data: bytes) -> None:
        if self._is_whole or not self.is_open:
            return self._abort()
        self.has_received, before = True, (self.status, len(self.body))
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            own = error.__context__  # What one of the methods below has raised.
            self._fail(own if isinstance(own, Fault) else _not_http())
        if (self.status, len(self.body)) != before:
            self._bytes_without_progress = 0
        else:
            self._bytes_without_progress += len(data)
            if self._bytes_without_progress > HEADER_BYTES:
                self._fail(_head_too_large())
        if len(self.body) > self._most and self.is_open:
            self._transport.pause_reading()
        return self._wake()

    def eof_received(self) -> None:
        # `connection_lost` comes later, and only once all of the request has been written.
        self._nothing_more_comes(is_broken=False)
        self.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._nothing_more_comes(is_broken=exc is not None)
        self.is_open = False
        if self._closing:
            self._closing.cancel()

    def _nothing_more_comes(self, *, is_broken: bool) -> None:
        # A body of no stated length ends with its connection, but not with one that breaks.
        if self.status and self.is_open and not is_broken:
            self._is_whole |= not (self._is_chunked or self.header(b"content-length"))
        self._error = self._error or ConnectionResetError()
        self._wake()

    @property
    def _is_chunked(self) -> bool:
        codings = (value for name, value in self.headers if name.lower() == b"transfer-encoding")
        return b"chunked" in b"".join(codings).lower()

    # What the parser calls

    def on_message_begin(self) -> None:
        if self._is_whole:
            raise _not_http()

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.status:
            return  # A trailer.
        self.headers.append((name, value))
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
        self.status, self._may_be_kept = status, status != 101 and self._parser.should_keep_alive()
        # The parser cannot know that the request was a HEAD.
        self._is_whole = status == 101 or not self._has_body

    def on_body(self, piece: bytes) -> None:
        if self._is_whole or not self.status:
            raise _not_http()
        self.body += piece

    def on_message_complete(self) -> None:
        self._is_whole = bool(self.status)


def _not_http() -> Fault:
    return Fault(Reason.REASON_PAYLOAD_INVALID, "its answer is not valid HTTP")


def _head_too_large() -> Fault:
    return Fault(Reason.REASON_PAYLOAD_TOO_LARGE, f"it answered, but {HEADERS_TOO_LARGE}")
