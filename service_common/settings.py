"""Reads the settings that more than one service takes."""

import re
from datetime import timedelta


class CannotStart(Exception):
    """A setting is wrong, or a port is taken. The message is for the operator."""


def shortened(text: str, production: float, least: float = 0.001) -> timedelta:
    """A clock's setting. Anything but a shorter, positive time gives the production one."""
    try:
        seconds = float(text)
    except ValueError:
        seconds = production
    return timedelta(seconds=max(seconds, least) if 0 < seconds < production else production)


def claim_length(text: str) -> timedelta:
    return shortened(text, 30, least=2)


def host_and_port(name: str, address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65_536):
        raise CannotStart(f"write {name} as HOST:PORT, not {address!r}")
    return host.strip("[]"), int(port)


def console_origin(url: str, setting: str = "CONSOLE_URL") -> str:
    if url and not re.fullmatch(r"https?://[\w.:\[\]-]+/?", url, re.ASCII):
        raise CannotStart(f"write RIPRESA_{setting} like https://flows.example.com, with no path")
    return url.removesuffix("/")


def malformed_database_url() -> CannotStart:
    # PostgreSQL's own message would repeat the URL, password and all.
    return CannotStart("the database URL is malformed; write it like postgresql://user@host/name")
