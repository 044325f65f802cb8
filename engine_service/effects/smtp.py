"""Speaks SMTP, and keeps a connection for a moment in case another mail follows."""

import asyncio
import contextlib
import ssl
from collections.abc import Callable, Iterator

import aiosmtplib
from msgspec.structs import astuple
from yarl import URL

from engine_service.core.nodes.notify import one_line
from engine_service.effects.letters import Delivery, Refusal, Trouble, not_taking_mail
from engine_service.tasks import Tasks

PORTS = {"smtp": 587, "smtps": 465}

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Every SMTP server must take at least this many in one transaction.
_MOST_RECIPIENTS = 100
# Exim takes more on one connection, but by default leaves them in its queue until its next round.
_MOST_MAILS = 10
_IDLE_SECONDS = _QUIT_SECONDS = 1


class Server:
    def __init__(self, url: URL, sender: str) -> None:
        self._url, self._sender = url, sender
        self._tls = ssl.create_default_context()
        # Each with the timer that ends it, the newest last.
        self._idle: dict[Connection, asyncio.TimerHandle] = {}
        self._goodbyes = Tasks()

    @contextlib.contextmanager
    def connection(self) -> Iterator["Connection"]:
        if self._idle:
            connection, timer = self._idle.popitem()
            timer.cancel()
        else:
            connection = Connection(self._new_client, self._sender)
        try:
            yield connection
        finally:
            loop = asyncio.get_running_loop()
            self._idle[connection] = loop.call_later(_IDLE_SECONDS, self._end, connection)

    def _end(self, connection: "Connection") -> None:
        del self._idle[connection]
        self._goodbyes.spawn(connection.quit())

    def _new_client(self) -> aiosmtplib.SMTP:
        url = self._url
        # Encryption is required, unless the server is on this machine or the URL waives it.
        waived = url.query.get("tls") == "off"
        starts_tls = None if url.host in _LOOPBACK else True
        return aiosmtplib.SMTP(
            hostname=url.host,
            port=url.explicit_port or PORTS[url.scheme],
            username=url.user,
            password=url.password,
            local_hostname=self._sender.rpartition("@")[2],
            use_tls=url.scheme == "smtps",
            start_tls=False if waived or url.scheme == "smtps" else starts_tls,
            tls_context=self._tls,
        )


class Connection:
    """Connects when it must, and gives SMTP's commands one by one, to know how far a mail got."""

    def __init__(self, new_client: Callable[[], aiosmtplib.SMTP], sender: str) -> None:
        self._new_client, self._sender = new_client, sender
        self._client = new_client()
        self._mails = 0
        self._needs_reset = self._is_sending_content = False

    async def send(self, content: bytes, addresses: list[str], give_up: float) -> Delivery:
        """`give_up` is a time of the event loop."""
        delivery, self._is_sending_content = Delivery(), False
        try:
            async with asyncio.timeout_at(give_up):
                for first in range(0, len(addresses), _MOST_RECIPIENTS):
                    await self._begin()
                    await self._finish(content, addresses[first:][:_MOST_RECIPIENTS], delivery)
        except BaseException as error:
            self._client.close()  # An answer may still be on its way, and be taken for the next.
            if not isinstance(error, aiosmtplib.SMTPException | OSError):
                raise
            delivery.trouble = _trouble(error, may_have_arrived=self._is_sending_content)
        return delivery

    async def quit(self) -> None:
        """What the server has taken is delivered, whatever it says now."""
        with (
            contextlib.closing(self._client),
            contextlib.suppress(aiosmtplib.SMTPException, OSError),
        ):
            await self._client.quit(timeout=_QUIT_SECONDS)

    async def _begin(self) -> None:
        if self._mails >= _MOST_MAILS:
            await self.quit()
        if not (self._client.is_connected and await self._begin_another()):
            self._client.close()
            self._client, self._mails = self._new_client(), 0
            await self._client.connect()
            await self._client.mail(self._sender)
        self._mails, self._needs_reset = self._mails + 1, True

    async def _begin_another(self) -> bool:
        """False if it is refused, as the server may only have had enough of this connection."""
        try:
            if self._needs_reset:
                await self._client.rset()
            await self._client.mail(self._sender)
        except (aiosmtplib.SMTPException, OSError):
            return False
        return True

    async def _finish(self, content: bytes, addresses: list[str], delivery: Delivery) -> None:
        accepted = []
        for address in addresses:
            try:
                await self._client.rcpt(address)
                accepted.append(address)
            except aiosmtplib.SMTPRecipientRefused as error:
                delivery.refused[address] = _refusal(error)
            except ValueError:
                delivery.refused[address] = Refusal("not an address", is_final=True)
        if accepted:
            self._is_sending_content = True
            try:
                await self._client.data(content)
                delivery.reached.update(accepted)
                self._needs_reset = False
            except aiosmtplib.SMTPDataError as error:
                delivery.refused |= dict.fromkeys(accepted, _refusal(error))
            self._is_sending_content = False


def _refusal(error: aiosmtplib.SMTPResponseException) -> Refusal:
    return Refusal(one_line(f"{error.code} {error.message}"), is_final=error.code >= 500)


def _trouble(error: Exception, *, may_have_arrived: bool) -> Trouble:
    cause, is_final = one_line(str(error)) or "no answer in time", False
    if isinstance(error, aiosmtplib.SMTPAuthenticationError | aiosmtplib.SMTPSenderRefused):
        cause, is_final = astuple(_refusal(error))
    return Trouble(not_taking_mail(cause), is_final, may_have_arrived)
