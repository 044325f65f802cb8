"""Mail addresses outside the organisation, and the domains in which an installation allows them."""

import re
from collections.abc import Iterable

import idna

from engine_service.core import limits
from engine_service.core.faults import Fault, quote
from engine_service.core.pacing import pace
from engine_service.core.values import Json, describe
from ripresa.v1.reason_pb2 import Reason

# A member's name may look like an address. So among those whom a mail has reached, an outside
# address is stored behind this, which no name can begin with.
OUTSIDE = "mailto:"

_MOST_CHARACTERS = 254
# No quotes, `%` or `!`: with those, a mail server may pass `ann%elsewhere.com@listed.com` on to a
# domain that is not listed.
_MAILBOX = re.compile(r"(?=.{1,64}$)[\w#$&'*+/=^{}~-]+(\.[\w#$&'*+/=^{}~-]+)*", re.ASCII)


def read_addresses(value: Json) -> list[str]:
    """What a template gave, an address or a list of them, with each domain as it is sent."""
    given = value if type(value) is list else [value]
    check_count(len(given))
    return [_read_address(each) for each in given]


def check_count(count: int) -> None:
    if count > limits.OUTSIDE_ADDRESSES:
        message = f"{count:,} addresses are over the limit of {limits.OUTSIDE_ADDRESSES}"
        raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, message)


def as_shown(reached: Iterable[str]) -> list[str]:
    return [each.removeprefix(OUTSIDE) for each in reached]


class MailDomains:
    def __init__(self, listed: Iterable[str] = ()) -> None:
        """Each is like `example.com`, or `*.example.com` for all that are under it.

        Raises `ValueError`, with the first that is neither.
        """
        self._whole: set[str] = set()
        self._endings: tuple[str, ...] = ()
        for each in listed:
            if not (domain := _ascii_domain(each.removeprefix("*."))):
                raise ValueError(each)
            if each.startswith("*."):
                self._endings += (f".{domain}",)
            else:
                self._whole.add(domain)

    def check(self, address: str) -> None:
        """For one that `read_addresses` gave, so that what is judged is what is sent."""
        domain = address.partition("@")[2]
        if domain not in self._whole and not domain.endswith(self._endings):
            message = f"the engine's RIPRESA_MAIL_DOMAINS does not list {quote(domain)}"
            raise Fault(Reason.REASON_MAIL_DOMAIN_REFUSED, message)


def _read_address(value: Json) -> str:
    pace()
    if type(value) is not str:
        raise Fault(Reason.REASON_FIELD_INVALID, f"it gave {describe(value)}, not a mail address")
    mailbox, _, domain = value.strip().partition("@")
    if len(value) <= _MOST_CHARACTERS and _MAILBOX.fullmatch(mailbox):
        domain = _ascii_domain(domain)
        if domain and len(address := f"{mailbox}@{domain}") <= _MOST_CHARACTERS:
            return address
    message = f"{quote(value)} is not one plain mail address, such as ann@example.com"
    raise Fault(Reason.REASON_FIELD_INVALID, message)


def _ascii_domain(text: str) -> str:
    """In lower case, as DNS has it: `Bücher.de` is `xn--bcher-kva.de`. Empty if it is no domain."""
    try:
        # Not Python's own codec, whose older rules take `faß.de` for `fass.de`.
        domain = idna.encode(text, uts46=True, std3_rules=True).decode()
    except UnicodeError:
        return ""
    return "" if domain.endswith(".") else domain
