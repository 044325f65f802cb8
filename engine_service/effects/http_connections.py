"""Opens connections to permitted addresses, and keeps them a moment for the next request."""

import asyncio
import os
import ssl
from collections.abc import Sequence
from functools import partial
from time import monotonic

import aiohappyeyeballs
from async_lru import alru_cache
from yarl import URL

from engine_service.core.faults import Fault
from engine_service.effects.addresses import Network, resolve
from engine_service.effects.http_exchange import Connection
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason

# Shorter than any server waits. Otherwise a request could be sent just as the server closes.
_IDLE_SECONDS = 1
_ADDRESS_SECONDS = 10
# After this long, a host's next address is tried beside the last. The figure is RFC 8305's.
_HEAD_START_SECONDS = 0.25

_Origin = tuple[str, str | None, int | None]


class CannotConnect(Exception):
    """Its text is the cause."""


class Connections:
    """There is no limit to their number, or one run's slow server would make the others queue."""

    def __init__(self, allowed: Sequence[Network]) -> None:
        self.tls = ssl.create_default_context()
        self.tls.set_alpn_protocols(["http/1.1"])
        self._resolve = alru_cache(4_096, ttl=_ADDRESS_SECONDS)(partial(resolve, allowed))
        # Each with the time from which it is too old to use, the newest last.
        self._idle: dict[_Origin, list[tuple[float, Connection]]] = {}
        self._sweep: asyncio.TimerHandle | None = None

    async def open(self, url: URL) -> Connection:
        host, is_tls = url.raw_host or "", url.scheme == "https"
        try:
            sock = await aiohappyeyeballs.start_connection(
                await self._resolve(host, url.port), happy_eyeballs_delay=_HEAD_START_SECONDS
            )
            try:
                _, connection = await asyncio.get_running_loop().create_connection(
                    Connection,
                    sock=sock,
                    ssl=self.tls if is_tls else None,
                    server_hostname=host.rstrip(".") if is_tls else None,
                )
            except BaseException:
                sock.close()
                raise
        except UnicodeError:
            raise Fault(Reason.REASON_CONNECTION_FAILED, "the host's name is not valid") from None
        except OSError as error:
            has_name = isinstance(error, ConnectionError) and error.errno
            cause = os.strerror(error.errno or 0) if has_name else clip(str(error), 200)
            raise CannotConnect(cause or "the connection broke") from None
        if not connection.is_open:
            raise CannotConnect("the server hung up, or spoke before it was asked")
        return connection

    def take_idle(self, url: URL) -> Connection | None:
        idle = self._idle.get((url.scheme, url.raw_host, url.port))
        while idle and idle[-1][0] > monotonic():
            if (connection := idle.pop()[1]).is_open:
                return connection
        return None

    def keep(self, url: URL, connection: Connection) -> None:
        idle = self._idle.setdefault((url.scheme, url.raw_host, url.port), [])
        idle.append((monotonic() + _IDLE_SECONDS, connection))
        self._sweep_later()

    def close(self, before: float = float("inf")) -> None:
        """Closes the idle connections: all, or those that are too old at this time."""
        for origin, idle in list(self._idle.items()):
            for until, connection in idle:
                if until <= before:
                    connection.close()
            idle[:] = [each for each in idle if each[0] > before]
            if not idle:
                del self._idle[origin]

    def _sweep_later(self) -> None:
        def sweep() -> None:
            self._sweep = None
            self.close(before=monotonic())
            self._sweep_later()

        if self._sweep is None and self._idle:
            self._sweep = asyncio.get_running_loop().call_later(_IDLE_SECONDS, sweep)
