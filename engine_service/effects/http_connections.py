"""Sets aiohttp up to carry single requests, to permitted addresses, in bounded memory."""

import errno
import socket
from collections.abc import Sequence
from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http_exceptions import LineTooLong

from engine_service.core.limits import KIB
from engine_service.effects.addresses import Network, permitted

HEADERS = 256
HEADER_BYTES = 64 * KIB


class AddressRefused(OSError):
    """An `OSError`, so that a host's other addresses are still tried."""


def open_session(allowed: Sequence[Network], **pooling: Any) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # No limit, or one run's slow server would make the others queue.
        connector=_Connector(limit=0, socket_factory=partial(_socket, allowed), **pooling),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"user-agent": "ripresa", "accept-encoding": "gzip, deflate"},
        timeout=aiohttp.ClientTimeout(),
        # It would take half of a gzip reply for the whole.
        auto_decompress=False,
        read_bufsize=16 * KIB,
        max_field_size=HEADER_BYTES,
        max_headers=HEADERS,
    )


def has_too_many_headers(error: BaseException) -> bool:
    """Tells this from the other causes for which aiohttp cannot read a reply."""
    while error.__cause__:
        error = error.__cause__
    return isinstance(error, LineTooLong) or "Too many headers" in str(error)


def was_stale(request: aiohttp.ClientRequest) -> bool:
    """Whether it broke on a connection that was used before, with no byte of an answer."""
    protocol = request.response and request.response._protocol
    return isinstance(protocol, _Protocol) and protocol.requests > 1 and not protocol.has_received


def _socket(allowed: Sequence[Network], target: aiohttp.AddrInfoType) -> socket.socket:
    """Checks the address here, after DNS and on every redirect, so no name can avoid the check."""
    family, kind, protocol, _, address = target
    if not permitted(str(address[0]), allowed):
        raise AddressRefused(errno.EACCES, "address refused")
    return socket.socket(family, kind, protocol)


class _Connector(aiohttp.TCPConnector):
    _factory: Any

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._factory = partial(_Protocol, loop=self._loop)


class _Protocol(ResponseHandler):
    """Mends what aiohttp has no option for. Each of these has its test on a raw socket."""

    requests = 0
    has_received = False
    # How much has arrived since the body last grew: headers, or the trailers after it.
    _bytes_outside_body = 0
    _is_lost = False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if hasattr(transport, "set_read_buffer_limits"):
            # While the reader is behind, TLS would read ahead, and on meeting the end of the
            # connection uvloop would throw away all that it had not yet decrypted.
            transport.set_read_buffer_limits(high=1, low=0)

    def pause_reading(self) -> None:
        if not self._is_lost:
            super().pause_reading()

    def set_response_params(self, **parameters: Any) -> None:
        """aiohttp calls this before each request."""
        self.requests += 1
        self.has_received, self._bytes_outside_body = False, 0
        super().set_response_params(**parameters)

    def data_received(self, data: bytes) -> None:
        self.has_received |= bool(data)
        body = self._payload
        size = body.total_bytes if body else 0
        super().data_received(data)
        has_grown = self._payload is not body or (body is not None and body.total_bytes > size)
        self._bytes_outside_body = 0 if has_grown else self._bytes_outside_body + len(data)
        if self._bytes_outside_body > HEADER_BYTES:
            # aiohttp bounds each header and their number, which lets them take 16 MiB together.
            self.abort()
            self.set_exception(LineTooLong("the headers", HEADER_BYTES))
        if body and self.exception():
            # After a chunk that it cannot parse, aiohttp leaves the body's reader waiting.
            _cut_short(body)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._is_lost = True
        if self._reading_paused:
            self.resume_reading()  # Or aiohttp would drop what it has received but not yet parsed.
        if exc and self._payload:
            # A body of no stated length ends with its connection, but not with one that breaks.
            _cut_short(self._payload)
        super().connection_lost(exc)


def _cut_short(body: aiohttp.StreamReader) -> None:
    if not body.is_eof():
        body.set_exception(aiohttp.ClientPayloadError())
