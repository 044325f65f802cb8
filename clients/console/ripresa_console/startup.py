"""Starts the console from its settings as the operator wrote them, or says which one is wrong."""

from functools import partial

from ripresa import AsyncClient
from ripresa.tls import is_loopback
from ripresa_console import app
from ripresa_console.settings import Settings
from service_common.process import run_until_stopped
from service_common.settings import CannotStart, console_origin, host_and_port


def run(
    *,
    address: str,
    console_address: str,
    console_url: str,
    console_key: str,
    webhooks_only: bool,
    plaintext: bool,
) -> None:
    """`address` is the engine's, and `console_address` the one to listen on."""
    host, port = host_and_port("RIPRESA_CONSOLE_ADDRESS", console_address)
    is_https = console_origin(console_url).startswith("https:")
    if not (is_https or plaintext or is_loopback(console_address)):
        raise CannotStart(
            f"at {console_address} tokens would cross the network in the clear; put a proxy that "
            "speaks HTTPS in front and give its --console-url, or give --plaintext"
        )
    if 0 < len(console_key) < 32:
        raise CannotStart("RIPRESA_CONSOLE_KEY is too short; make one with `ripresa admin new-key`")
    settings = Settings(host, port, is_https, console_key, webhooks_only)
    # The console has no token. Each page calls the engine with that of the person signed in.
    engine = AsyncClient(address, "none", patience=0.5)
    try:
        run_until_stopped(partial(app.serve, settings, engine))
    except OSError as error:
        raise CannotStart(f"cannot listen on {console_address}: {error.strerror}") from None
