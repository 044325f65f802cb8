"""Hands mail to an SMTP server or, for development, to a folder."""

import asyncio
import contextlib
import email.utils
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from yarl import URL

from engine_service.capacity.slices import compute
from engine_service.core.limits import KIB
from engine_service.core.nodes.notify import one_line
from engine_service.core.pacing import in_subprocess
from engine_service.effects import smtp
from engine_service.effects.letters import Delivery, Letter, Trouble, not_taking_mail
from engine_service.effects.mail_slots import MailSlots

# A longer letter is composed in a subprocess, so that it holds up no other run.
_SHORT_LETTER = 32 * KIB


# Sends one letter. Do not call it again after a delivery that has `trouble`.
Send = Callable[[Letter], Awaitable[Delivery]]


class Mailer:
    def __init__(self, url: str, sender: str) -> None:
        """Raises `ValueError` for settings that cannot work."""
        self._url = URL(url)
        if self._url.scheme != "file" and not (self._url.scheme in smtp.PORTS and self._url.host):
            raise ValueError("not the URL of a mail server")
        name, self._address = email.utils.parseaddr(sender)
        if "@" not in self._address or not self._address.isascii():
            raise ValueError("not a sender's address")
        self._sender = email.utils.formataddr((name, self._address))
        self._domain = self._address.rpartition("@")[2]
        self._slots = MailSlots()
        self._server = smtp.Server(self._url, self._address) if self._url.scheme != "file" else None

    @contextlib.asynccontextmanager
    async def session(self, organisation_id: int, seconds: float) -> AsyncIterator[Send]:
        """Raises `MailBusy` on entry, and nothing later."""
        if self._server is None:
            yield self._write
            return
        async with self._slots.take(organisation_id):
            give_up = asyncio.get_running_loop().time() + seconds
            with self._server.connection() as connection:

                async def send(letter: Letter) -> Delivery:
                    return await connection.send(await self._compose(letter), letter.to, give_up)

                yield send

    async def _write(self, letter: Letter) -> Delivery:
        folder, name = Path(self._url.path), f"{time.time_ns()}-{letter.category}.eml"
        content = await self._compose(letter)
        try:
            (draft := folder / f".{name}").write_bytes(content)
            draft.rename(folder / name)
        except OSError as error:
            return Delivery(trouble=Trouble(not_taking_mail(one_line(str(error))), is_final=False))
        return Delivery(set(letter.to))

    async def _compose(self, letter: Letter) -> bytes:
        if len(letter.body) + len(letter.html) + sum(map(len, letter.to)) <= _SHORT_LETTER:
            return letter.compose(self._sender, self._domain)
        return await compute(in_subprocess, Letter.compose, letter, self._sender, self._domain)
