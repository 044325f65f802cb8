"""Hands mail to an SMTP server or, for development, to a folder."""

import asyncio
import contextlib
import email.utils
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import aiosmtplib
import msgspec
from yarl import URL

from engine_service.capacity.slices import compute
from engine_service.core.limits import KIB
from engine_service.core.nodes.notify import one_line
from engine_service.core.pacing import in_subprocess
from engine_service.effects.letters import Letter
from engine_service.effects.mail_slots import MailSlots

_PORTS = {"smtp": 587, "smtps": 465}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Every SMTP server must take at least this many in one transaction.
_MOST_RECIPIENTS = 100
_QUIT_SECONDS = 1
# A longer letter is composed in a subprocess, so that it holds up no other run.
_SHORT_LETTER = 32 * KIB


class Refusal(msgspec.Struct):
    words: str
    is_final: bool


class Trouble(Refusal):
    """What ended the session. It is about the server, and not about any one address."""

    may_have_arrived: bool = False


class Delivery(msgspec.Struct):
    """What became of a letter. An address that is in neither list was cut off by the trouble."""

    reached: set[str] = set()
    refused: dict[str, Refusal] = {}
    trouble: Trouble | None = None

    def add(self, later: "Delivery") -> None:
        self.reached |= later.reached
        self.refused |= later.refused
        self.trouble = later.trouble


# Sends one letter. Do not call it again after a delivery that has `trouble`.
Send = Callable[[Letter], Awaitable[Delivery]]


class Mailer:
    def __init__(self, url: str, sender: str) -> None:
        """Raises `ValueError` for settings that cannot work."""
        self._url = URL(url)
        if self._url.scheme != "file" and not (self._url.scheme in _PORTS and self._url.host):
            raise ValueError("not the URL of a mail server")
        name, self._address = email.utils.parseaddr(sender)
        if "@" not in self._address or not self._address.isascii():
            raise ValueError("not a sender's address")
        self._sender = email.utils.formataddr((name, self._address))
        self._domain = self._address.rpartition("@")[2]
        self._slots = MailSlots()
        self._tls = ssl.create_default_context() if self._url.scheme != "file" else None

    @contextlib.asynccontextmanager
    async def session(self, organisation_id: int, seconds: float) -> AsyncIterator[Send]:
        """Raises `MailBusy` on entry, and nothing later."""
        if self._url.scheme == "file":
            yield self._write
            return
        async with self._slots.take(organisation_id):
            connection = _Connection(self._client(), self._address, seconds)

            async def send(letter: Letter) -> Delivery:
                return await connection.send(await self._compose(letter), letter.to)

            with contextlib.closing(connection.client):
                yield send
                await connection.quit()

    def _client(self) -> aiosmtplib.SMTP:
        url = self._url
        # Encryption is required, unless the server is on this machine or the URL waives it.
        waived = url.query.get("tls") == "off"
        starts_tls = None if url.host in _LOOPBACK else True
        return aiosmtplib.SMTP(
            hostname=url.host,
            port=url.explicit_port or _PORTS[url.scheme],
            username=url.user,
            password=url.password,
            local_hostname=self._domain,
            use_tls=url.scheme == "smtps",
            start_tls=False if waived or url.scheme == "smtps" else starts_tls,
            tls_context=self._tls,
        )

    async def _write(self, letter: Letter) -> Delivery:
        folder, name = Path(self._url.path), f"{time.time_ns()}-{letter.category}.eml"
        content = await self._compose(letter)
        try:
            (draft := folder / f".{name}").write_bytes(content)
            draft.rename(folder / name)
        except OSError as error:
            return Delivery(trouble=_trouble(error, may_have_arrived=False))
        return Delivery(set(letter.to))

    async def _compose(self, letter: Letter) -> bytes:
        if len(letter.body) + len(letter.html) + sum(map(len, letter.to)) <= _SHORT_LETTER:
            return letter.compose(self._sender, self._domain)
        return await compute(in_subprocess, Letter.compose, letter, self._sender, self._domain)


class _Connection:
    """Gives SMTP's commands one by one, so that it knows how far a letter had got."""

    def __init__(self, client: aiosmtplib.SMTP, sender: str, seconds: float) -> None:
        self.client = client
        self._sender = sender
        self._give_up = asyncio.get_running_loop().time() + seconds
        self._needs_reset = False
        self._is_sending_content = False

    async def send(self, content: bytes, addresses: list[str]) -> Delivery:
        delivery = Delivery()
        try:
            async with asyncio.timeout_at(self._give_up):
                for first in range(0, len(addresses), _MOST_RECIPIENTS):
                    await self._transact(
                        content, addresses[first : first + _MOST_RECIPIENTS], delivery
                    )
        except (aiosmtplib.SMTPException, OSError) as error:
            delivery.trouble = _trouble(error, may_have_arrived=self._is_sending_content)
        return delivery

    async def quit(self) -> None:
        """What the server has taken is delivered, whatever it says now."""
        with contextlib.suppress(aiosmtplib.SMTPException, OSError):
            await self.client.quit(timeout=_QUIT_SECONDS)

    async def _transact(self, content: bytes, addresses: list[str], delivery: Delivery) -> None:
        if not self.client.is_connected:
            await self.client.connect()
        elif self._needs_reset:
            await self.client.rset()
        await self.client.mail(self._sender)
        self._needs_reset, accepted = True, []
        for address in addresses:
            try:
                await self.client.rcpt(address)
                accepted.append(address)
            except aiosmtplib.SMTPRecipientRefused as error:
                delivery.refused[address] = _refusal(error)
            except ValueError:
                delivery.refused[address] = Refusal("not an address", is_final=True)
        if accepted:
            self._is_sending_content = True
            try:
                await self.client.data(content)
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
        cause, is_final = msgspec.structs.astuple(_refusal(error))
    return Trouble(f"the mail server is not taking mail: {cause}", is_final, may_have_arrived)
