"""A mail, its bytes, and what became of it."""

import email.policy
import email.utils
import hashlib
import secrets
from email.header import Header
from email.mime.base import MIMEBase
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText

import msgspec

from engine_service.core.nodes.notify import one_line

_WIRE = email.policy.compat32.clone(linesep="\r\n")
# The most that RFC 2047 allows in a line with encoded text, the header's name included.
_ENCODED_LINE = 76


class Letter(msgspec.Struct):
    to: list[str]
    subject: str
    body: str
    category: str
    # The same whenever this letter is sent again, so that mail systems can drop the repeat.
    key: str
    # What `body` says, for mail programs that show HTML.
    html: str = ""

    def compose(self, sender: str, domain: str) -> bytes:
        # The older classes of `email`, which are many times faster than `EmailMessage`.
        is_plain = (
            _is_plain(self.body.replace("\n", "")) and max(map(len, self.body.split("\n"))) < 900
        )
        message: MIMEBase = MIMEText(self.body, "plain", "us-ascii" if is_plain else "utf-8")
        if self.html:
            # Random, so that no text can hold it and begin a part of its own.
            boundary = secrets.token_hex(16)
            parts = [message, MIMEText(self.html, "html", "utf-8")]
            message = MIMEMultipart("alternative", boundary, parts)
        message["From"] = sender
        message["To"] = ", ".join(self.to)
        message["Subject"] = _subject(one_line(self.subject))
        message["Date"] = email.utils.formatdate(usegmt=True)
        message["Message-ID"] = f"<{hashlib.sha256(self.key.encode()).hexdigest()[:32]}@{domain}>"
        message["Auto-Submitted"] = "auto-generated"
        message["X-Ripresa-Category"] = self.category
        return message.as_bytes(policy=_WIRE)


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


def not_taking_mail(cause: str) -> str:
    return f"the mail server is not taking mail: {cause}"


def _subject(text: str) -> str:
    # Text that only looks encoded is encoded too, or a reader would decode it.
    if _is_plain(text) and "=?" not in text:
        return text
    return Header(text, "utf-8", _ENCODED_LINE, header_name="Subject").encode()


def _is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable()
