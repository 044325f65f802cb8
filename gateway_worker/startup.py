"""Starts a worker from its settings as the operator wrote them, or says which one is wrong."""

from functools import partial

import psycopg

from gateway_worker.worker import Settings, work
from ripresa.tls import Tls
from service_common.process import run_until_stopped
from service_common.settings import CannotStart, claim_length, malformed_database_url, shortened


def run(
    *,
    database_url: str,
    token: str,
    address: str,
    claim_seconds: str,
    poll_seconds: str,
    retry_base_seconds: str,
) -> None:
    try:
        psycopg.conninfo.conninfo_to_dict(database_url)
    except psycopg.ProgrammingError:
        raise malformed_database_url() from None
    try:
        credentials = Tls.from_environment().credentials(address)
    except (OSError, ValueError) as error:
        raise CannotStart(f"cannot use the TLS settings: {error}") from None
    settings = Settings(
        database_url,
        address,
        _clean_token(token),
        credentials,
        claim_length(claim_seconds),
        shortened(poll_seconds, 1),
        shortened(retry_base_seconds, 60),
    )
    run_until_stopped(partial(work, settings))


def _clean_token(text: str) -> str:
    """A token read from a file often ends in a line break, which a header cannot hold."""
    if not (text.isascii() and text.strip().isprintable()):
        raise CannotStart("the token holds characters that no token has")
    return text.strip()
