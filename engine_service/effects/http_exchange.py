"""One HTTP/1.1 connection: writes a request, and reads its reply in bounded memory.

A whole client library would decide what only the flow may decide: whether to send a request again,
or to follow a redirect. aiohttp, held back from both, also made an attempt cost 120 µs of CPU,
where this costs 32.
"""

import asyncio
from typing import Any

from yarl import URL

from engine_service.core.faults import Fault
from engine_service.core.limits import KIB
from engine_service.core.statuses import is_success
from engine_service.core.urls import CONTROL
from engine_service.effects.http_parsing import IncomingReply
from ripresa.v1.reason_pb2 import Reason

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
    # After `send`, the reply so far.
    reply: IncomingReply

    def __init__(self) -> None:
        self.is_open = True
        self._awaits_reply = False
        self._request_bytes = self._most = 0
        self._transport: Any = None
        self._error: Exception | None = None
        self._news: asyncio.Future[None] | None = None
        self._closing: asyncio.TimerHandle | None = None

    # For the sender

    def send(self, request: bytes, most: int) -> None:
        """It must be open. No more of the reply is read once its body is over `most` bytes."""
        self.reply = IncomingReply(has_body=not request.startswith(b"HEAD "))
        self._awaits_reply, self._request_bytes, self._most = True, len(request), most
        self._transport.write(request)

    async def read_head(self) -> None:
        while not self.reply.status:
            await self._wait()

    async def read_body(self, most: int) -> None:
        """Returns once it is whole, or over `most` bytes."""
        if most > self._most and self.is_open:
            self._most = most
            self._transport.resume_reading()
        while not self.reply.is_whole and len(self.reply.body) <= most:
            await self._wait()

    def finish(self, *, keep: bool) -> bool:
        """Closes it, unless it is to be kept and can carry another request. True if it is open."""
        reply, self._awaits_reply = self.reply, False
        if not reply.is_whole:
            self._abort()
        elif not (keep and reply.keeps_alive and self.is_open) or self._request_may_be_unread:
            self.close()
        elif len(reply.body) > self._most:
            self._transport.resume_reading()
        reply.release()
        return self.is_open

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._transport.close()
            self._closing = asyncio.get_running_loop().call_later(_CLOSING_SECONDS, self._abort)

    @property
    def _request_may_be_unread(self) -> bool:
        """The server would then never get to the next request, or take this one's end for it."""
        was_refused = self._request_bytes > _SHORT_REQUEST and not is_success(self.reply.status)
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

    # What the event loop calls

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        if hasattr(transport, "set_read_buffer_limits"):
            # While the reader is behind, TLS would read ahead, and on meeting the end of the
            # connection uvloop would throw away all that it had not yet decrypted.
            transport.set_read_buffer_limits(high=1, low=0)

    def data_received(self, data: bytes) -> None:
        if not (self.is_open and self._awaits_reply) or self.reply.is_whole:
            return self._abort()  # Nobody has asked for this.
        try:
            self.reply.feed(data)
        except Fault as fault:
            # Once there is a status, all that can be wrong is that the body has not come.
            self._error = self._error or (ConnectionResetError() if self.reply.status else fault)
            self._abort()
        if len(self.reply.body) > self._most and self.is_open:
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
        if self._awaits_reply and self.is_open and not is_broken:
            self.reply.feed_end()
        self._error = self._error or ConnectionResetError()
        self._wake()
