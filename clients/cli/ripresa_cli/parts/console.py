import re

from ripresa.tls import is_loopback
from ripresa_cli.output import Problem
from ripresa_cli.settings import host_and_port
from ripresa_console.settings import Settings


def origin(text: str) -> str:
    if text and not re.fullmatch(r"https?://[\w.:\[\]-]+/?", text, re.ASCII):
        raise Problem("write RIPRESA_CONSOLE_URL like https://flows.example.com, with no path")
    return text.removesuffix("/")


def settings(address: str, url: str, key: str, *, plaintext: bool) -> Settings:
    is_https = origin(url).startswith("https:")
    if not (is_https or plaintext or is_loopback(address)):
        raise Problem(
            f"at {address} tokens would cross the network in the clear; put a proxy that "
            "speaks HTTPS in front and give its --console-url, or give --plaintext"
        )
    if 0 < len(key) < 32:
        raise Problem("RIPRESA_CONSOLE_KEY is too short; make one with `ripresa admin new-key`")
    return Settings(*host_and_port("RIPRESA_CONSOLE_ADDRESS", address), is_https, key)
