"""Hands mail to an SMTP server or, for development, to a folder."""

import asyncio
import contextlib
import email.policy
import email.utils
import hashlib
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from email.header import Header
from email.mime.text import MIMEText
from pathlib import Path

import aiosmtplib
import msgspec
from yarl import URL

from ripresa.text import clip

_PORTS = {"smtp": 587, "smtps": 465}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_MOST_CONNECTIONS = 16
# The least that a server must take in one transaction.
_MOST_RECIPIENTS = 100
_WIRE = email.policy.compat32.clone(linesep="\r\n")


class Letter(msgspec.Struct):
    to: list[str]
    subject: str
    body: str
    category: str
    # The same whenever this letter is sent again, so that mail systems can drop the repeat.
    key: str


class MailTrouble(Exception):
    """The server cannot take the mail just now."""


class Refusal(msgspec.Struct):
    words: str
    is_final: bool


# Sends a letter, and returns the addresses that were refused.
Send = Callable[[Letter], Awaitable[dict[str, Refusal]]]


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
        self._connections = asyncio.Semaphore(_MOST_CONNECTIONS)
        self._tls = ssl.create_default_context() if self._url.scheme != "file" else None

    @contextlib.asynccontextmanager
    async def session(self, seconds: float) -> AsyncIterator[Send]:
        """Raises `MailTrouble`."""
        try:
            async with asyncio.timeout(seconds), self._connections:
                if self._url.scheme == "file":
                    yield self._write
                    return
                async with self._client() as client:
                    yield lambda letter: self._transmit(client, letter)
        except (aiosmtplib.SMTPException, OSError) as error:
            cause = _one_line(str(error)) or "no answer in time"
            raise MailTrouble(f"the mail server is not taking mail: {cause}") from None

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
            local_hostname=self._address.rpartition("@")[2],
            use_tls=url.scheme == "smtps",
            start_tls=False if waived or url.scheme == "smtps" else starts_tls,
            tls_context=self._tls,
        )

    async def _transmit(self, client: aiosmtplib.SMTP, letter: Letter) -> dict[str, Refusal]:
        content, answers = self._compose(letter), dict[str, tuple[int, str]]()
        for first in range(0, len(letter.to), _MOST_RECIPIENTS):
            recipients = letter.to[first : first + _MOST_RECIPIENTS]
            try:
                # Some refused recipients are returned. Only all of them refused is raised.
                refused, _ = await client.sendmail(self._address, recipients, content)
                answers |= {to: (answer.code, answer.message) for to, answer in refused.items()}
            except aiosmtplib.SMTPRecipientsRefused as error:
                answers |= {each.recipient: (each.code, each.message) for each in error.recipients}
            except aiosmtplib.SMTPDataError as error:
                answers |= dict.fromkeys(recipients, (error.code, error.message))
        return {
            to: Refusal(_one_line(f"{code} {words}"), is_final=code >= 500)
            for to, (code, words) in answers.items()
        }

    async def _write(self, letter: Letter) -> dict[str, Refusal]:
        folder = Path(self._url.path)
        name = f"{time.time_ns()}-{letter.category}.eml"
        (draft := folder / f".{name}").write_bytes(self._compose(letter))
        draft.rename(folder / name)
        return {}

    def _compose(self, letter: Letter) -> bytes:
        # The older classes of `email`, which are many times faster than `EmailMessage`.
        is_plain = (
            _is_plain(letter.body.replace("\n", ""))
            and max(map(len, letter.body.split("\n"))) < 900
        )
        message = MIMEText(letter.body, "plain", "us-ascii" if is_plain else "utf-8")
        digest = hashlib.sha256(letter.key.encode()).hexdigest()[:32]
        message["From"] = self._sender
        message["To"] = ", ".join(letter.to)
        message["Subject"] = _header(_one_line(letter.subject, 300))
        message["Date"] = email.utils.formatdate(usegmt=True)
        message["Message-ID"] = f"<{digest}@{self._address.rpartition('@')[2]}>"
        message["Auto-Submitted"] = "auto-generated"
        message["X-Ripresa-Category"] = letter.category
        return message.as_bytes(policy=_WIRE)


def _header(text: str) -> str:
    # Text that only looks encoded is encoded too, or a reader would decode it.
    return text if _is_plain(text) and "=?" not in text else Header(text, "utf-8").encode()


def _is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable()


def _one_line(text: str, length: int = 200) -> str:
    return clip(" ".join(text.replace("\0", " ").split()), length).encode(errors="replace").decode()
