import ipaddress
import re
from datetime import timedelta
from pathlib import Path

import grpc

from engine_service.api.listening import Listener
from engine_service.capacity.memory import LEAST_LIMIT
from engine_service.core.faults import Fault
from engine_service.core.times import check_duration, read_duration
from engine_service.effects.mail import Mailer
from engine_service.store.vault import Vault
from engine_service.telemetry import Metrics, Traces
from ripresa.tls import is_loopback
from ripresa_cli.output import Problem
from ripresa_cli.settings import host_and_port


def listener(
    address: str, certificate: str, key: str, client_ca: str, *, plaintext: bool, is_shared: bool
) -> Listener:
    if not (certificate or key or client_ca):
        if not (plaintext or is_loopback(address)):
            raise Problem(
                f"at {address} tokens would cross the network in the clear; "
                "give --tls-cert and --tls-key, or --plaintext"
            )
        return Listener(address, None, is_shared)
    if not (certificate and key):
        raise Problem("TLS needs both RIPRESA_TLS_CERT and RIPRESA_TLS_KEY")
    try:
        pair = (Path(key).read_bytes(), Path(certificate).read_bytes())
        authority = Path(client_ca).read_bytes() if client_ca else None
    except OSError as error:
        raise Problem(f"{error.filename}: {error.strerror}") from None
    credentials = grpc.ssl_server_credentials(
        [pair], authority, require_client_auth=bool(client_ca)
    )
    return Listener(address, credentials, is_shared)


def metrics(address: str, offset: int) -> Metrics:
    """Each of several processes takes the next port."""
    if not address:
        return Metrics()
    from engine_service.telemetry.prometheus import PrometheusMetrics

    host, number = host_and_port("RIPRESA_METRICS_ADDRESS", address)
    try:
        return PrometheusMetrics(host, number + offset)
    except (OSError, OverflowError):
        raise Problem(f"cannot serve metrics on {address}: is it free?") from None


def traces(endpoint: str) -> Traces:
    if not endpoint:
        return Traces()
    from engine_service.telemetry.otlp import OtlpTraces

    return OtlpTraces(endpoint)


def networks(text: str) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    try:
        return [ipaddress.ip_network(each) for each in text.replace(",", " ").split()]
    except ValueError as error:
        raise Problem(f"RIPRESA_HTTP_ALLOW: {error}; write networks like 10.0.0.0/8") from None


def mailer(url: str, sender: str) -> Mailer | None:
    try:
        return Mailer(url, sender) if url else None
    except ValueError:
        raise Problem(
            "write RIPRESA_SMTP_URL like smtp://user:password@host:587 or smtps://…, "
            "and set RIPRESA_MAIL_FROM to a mail address"
        ) from None


def vault(keys: str) -> Vault:
    try:
        return Vault(keys.replace(",", " ").split())
    except ValueError:
        raise Problem("RIPRESA_SECRET_KEYS: make each key with `ripresa admin new-key`") from None


def memory_limit(text: str) -> int:
    found = re.fullmatch(
        r"([0-9]{1,15}(?:\.[0-9]{1,6})?) *(?:([kmgt])(i?))?b?", text.strip().lower()
    )
    if not found:
        raise Problem("write RIPRESA_MEMORY_LIMIT in bytes, or like 2GB or 1536Mi")
    number, prefix, is_binary = found.groups()
    size = int(float(number) * (1024 if is_binary else 1000) ** " kmgt".index(prefix or " "))
    if size < LEAST_LIMIT:
        raise Problem(f"RIPRESA_MEMORY_LIMIT is {size:,} bytes; an engine needs {LEAST_LIMIT:,}")
    return size


def retention(text: str) -> timedelta | None:
    # Elsewhere a bare number is seconds. Whoever wrote 30 here meant days, and would lose them.
    if text and not re.search("[a-zA-Z]$", text.strip()):
        raise Problem("RIPRESA_RETENTION needs a unit, as in 30d")
    try:
        return (
            check_duration(read_duration(text), timedelta(seconds=1), timedelta(days=36_500))
            if text
            else None
        )
    except Fault as fault:
        raise fault.within("RIPRESA_RETENTION") from None
