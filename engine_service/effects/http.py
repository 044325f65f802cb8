"""Makes one attempt at an `http` node's request."""

import asyncio
import email.utils
import errno
import os
import socket
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Self

import aiohttp
from yarl import URL

from engine_service.core import limits
from engine_service.core.faults import Fault
from engine_service.core.needs import Effect, HttpRequest, NodeFault, Reply
from engine_service.core.times import ZERO
from engine_service.core.values import Json, read_payload
from engine_service.effects.addresses import Network, permitted, refused
from engine_service.effects.credentials import NO_CREDENTIALS, Credentials
from ripresa.text import clip, write_duration
from ripresa.v1.reason_pb2 import Reason


class _Refused(OSError):
    """An `OSError`, so that a host's other addresses are still tried."""


class HttpClient:
    def __init__(self, allowed: Sequence[Network]) -> None:
        self._allowed = allowed
        # Idle connections are dropped before a server would, or a request could cross its goodbye.
        self._shared = self._session(keepalive_timeout=1)
        # A request that cannot be repeated takes not even that small risk.
        self._unshared = self._session(force_close=True)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._shared.close()
        await self._unshared.close()

    async def send(
        self, effect: Effect, request: HttpRequest, credentials: Credentials = NO_CREDENTIALS
    ) -> Reply | Fault:
        exchange = _Exchange(effect, request, credentials)
        try:
            async with (
                asyncio.timeout(effect.timeout.total_seconds()),
                (self._unshared if effect.at_most_once else self._shared).request(
                    request.method,
                    request.url,
                    headers={
                        "idempotency-key": effect.idempotency_key,
                        **effect.trace_headers,
                        **request.headers,
                    },
                    data=request.body,
                    middlewares=(exchange.hop,),
                ) as response,
            ):
                return exchange.conclude(response, await _read(response))
        except TimeoutError:
            cause = f"got no answer within {write_duration(effect.timeout)}"
            return exchange.broke(Reason.REASON_EFFECT_TIMEOUT, cause, may_have_arrived=True)
        except aiohttp.ClientConnectorError as error:
            if isinstance(error.os_error, _Refused):
                cause = f"was refused: {refused(error.host)}"
                return Fault(Reason.REASON_ADDRESS_REFUSED, exchange.tell(cause))
            cause = f"could not connect: {_cause_of(error)}"
            return exchange.broke(Reason.REASON_CONNECTION_FAILED, cause, exchange.hops > 1)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = f"broke off: {type(error.__cause__ or error).__name__}"
            return exchange.broke(Reason.REASON_CONNECTION_FAILED, cause, exchange.hops > 0)

    def _session(self, **connections: Json) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            # No limit, or one run's slow server would make the others queue.
            connector=aiohttp.TCPConnector(limit=0, socket_factory=self._socket, **connections),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"user-agent": "ripresa"},
            timeout=aiohttp.ClientTimeout(),
        )

    def _socket(self, target: aiohttp.AddrInfoType) -> socket.socket:
        """The guard stands here, after DNS and on every redirect, so no name can get round it."""
        family, kind, protocol, _, address = target
        if not permitted(str(address[0]), self._allowed):
            raise _Refused(errno.EACCES, "address refused")
        return socket.socket(family, kind, protocol)


class _Exchange:
    """One request, with its redirects."""

    def __init__(self, effect: Effect, request: HttpRequest, credentials: Credentials) -> None:
        self._effect = effect
        self._request = request
        self._credentials = credentials
        self.hops = 0
        url = request.url  # Shown without its query and its password.
        self._shown = f"{request.method} {clip(f'{url.origin()}{url.raw_path}', 200)}"

    async def hop(
        self, hop: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        self.hops += 1
        if self.hops == 1 or same_origin(hop.url, self._request.url):
            hop.headers.update(self._credentials.headers)
        else:
            # Any of the flow's own headers may be a credential too.
            private = {*self._request.headers, *self._credentials.headers}
            for name in private - {"content-type", "accept"}:
                hop.headers.popall(name, None)
        try:
            return await send(hop)
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
            if self._effect.at_most_once and not isinstance(error, aiohttp.ClientConnectorError):
                # After these two, aiohttp would send a GET, PUT or DELETE again by itself.
                raise aiohttp.ClientError from error
            raise

    def tell(self, what: str) -> str:
        return f"{self._shown} {self._credentials.redact(what)}"

    def broke(self, reason: Reason.ValueType, cause: str, may_have_arrived: bool) -> Fault:
        return self._effect.broke(reason, self.tell(cause), may_have_arrived=may_have_arrived)

    def conclude(self, response: aiohttp.ClientResponse, content: bytes) -> Reply | Fault:
        status, redact = response.status, self._credentials.redact
        output = {"status": status, "headers": redact(_headers(response)), "body": None}
        what = f"answered {status}"
        try:
            output["body"] = redact(_body(response, content))
        except Fault as fault:
            what += f", but {fault.message}"
            if status < 400:
                return NodeFault(fault.reason, self.tell(what), output=output)
        if status < 400:
            return Reply(output, {"request": self._shown, "status": str(status)})
        pause = _retry_after(response.headers.get("retry-after", ""))
        return self._effect.bad_status(output, self.tell(what), pause)


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.raw_host, one.port) == (other.scheme, other.raw_host, other.port)


async def _read(response: aiohttp.ClientResponse) -> bytes:
    """Reads the body, but stops as soon as it is over the limit."""
    content = bytearray()
    while len(content) <= limits.PAYLOAD_BYTES and not response.content.at_eof():
        content += await response.content.readany()
    return bytes(content)


def _body(response: aiohttp.ClientResponse, content: bytes) -> Json:
    if len(content) > limits.PAYLOAD_BYTES:
        raise Fault(Reason.REASON_PAYLOAD_TOO_LARGE, "the reply is over the limit of 1 MiB")
    kind = response.content_type
    if kind == "application/json" or kind.endswith("+json"):
        return read_payload("the reply", content) if content else None
    try:
        text = content.decode(response.charset or "utf-8")
        text.encode()  # A few charsets can spell a lone surrogate.
    except (ValueError, LookupError):
        raise Fault(Reason.REASON_PAYLOAD_INVALID, "the reply is not text") from None
    return text


def _headers(response: aiohttp.ClientResponse) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in response.raw_headers:
        name, value = raw_name.decode(errors="replace").lower(), raw_value.decode(errors="replace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _retry_after(header: str) -> timedelta:
    try:
        if header.isdigit():
            return timedelta(seconds=int(header))
        return email.utils.parsedate_to_datetime(header) - datetime.now(UTC)
    except (ValueError, TypeError, OverflowError):
        return ZERO


def _cause_of(error: aiohttp.ClientConnectorError) -> str:
    cause = error.os_error
    if isinstance(cause, ConnectionError) and cause.errno:
        return os.strerror(cause.errno)
    return clip(str(cause), 200)
