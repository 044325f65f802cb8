"""Starts an engine from its settings as the operator wrote them, or says which one is wrong."""

import ipaddress
import re
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

import grpc
from yarl import URL

from engine_service import server
from engine_service.api.listening import CannotListen, Listener
from engine_service.capacity.memory import LEAST_LIMIT
from engine_service.core.addresses import MailDomains
from engine_service.core.faults import Fault
from engine_service.core.limits import Limits
from engine_service.core.times import check_duration, read_duration
from engine_service.effects.mail import Mailer
from engine_service.effects.openid import Registration, is_issuer
from engine_service.store import schema
from engine_service.store.vault import Vault
from engine_service.telemetry import Metrics, Traces
from ripresa.tls import is_loopback
from service_common.process import run_until_stopped
from service_common.settings import (
    CannotStart,
    claim_length,
    console_origin,
    host_and_port,
    shortened,
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The flags of `ripresa engine`. docs/reference/settings.md says what each one means."""

    database_url: str
    address: str
    http_allow: str
    smtp_url: str
    mail_from: str
    mail_domains: str
    secret_keys: str
    retention: str
    console_url: str
    webhook_url: str
    oidc_issuer: str
    oidc_client_id: str
    oidc_client_secret: str
    oidc_name: str
    processes: int
    # Which of those processes this is, from 1. 0 for a lone engine, and for their supervisor.
    process_number: int
    run_limit: int
    memory_limit: str
    tls_cert: str
    tls_key: str
    tls_client_ca: str
    plaintext: bool
    metrics_address: str
    otlp_endpoint: str
    pass_limit: int
    visit_limit: int
    pass_cap: int
    visit_cap: int
    wait_cap_days: int
    claim_seconds: str
    child_fallback_seconds: str
    inline_delay_seconds: str

    @property
    def is_supervisor(self) -> bool:
        """Whether this process only starts the others, and serves nothing itself."""
        return self.processes > 1 and not self.process_number


def prepare(options: Options) -> server.Settings:
    """Checks every setting, and only then brings the database's schema up to date."""
    settings = server.Settings(
        database_url=options.database_url,
        listener=_listener(options),
        http_allow=networks(options.http_allow),
        claim=claim_length(options.claim_seconds),
        child_fallback=shortened(options.child_fallback_seconds, 86_400),
        limits=Limits(
            options.pass_limit,
            options.visit_limit,
            shortened(options.inline_delay_seconds, 30),
            pass_cap=options.pass_cap,
            visit_cap=options.visit_cap,
            wait_cap=timedelta(days=options.wait_cap_days),
        ),
        mailer=_mailer(options.smtp_url, options.mail_from),
        mail_domains=mail_domains(options.mail_domains),
        vault=vault(options.secret_keys),
        retention=_retention(options.retention),
        run_limit=options.run_limit,
        memory_limit=memory_limit(options.memory_limit),
        metrics=_metrics(options),
        traces=_traces(options),
        console_url=console_origin(options.console_url),
        webhook_url=console_origin(options.webhook_url or options.console_url, "WEBHOOK_URL"),
        oidc=_registration(options),
    )
    schema.migrate(options.database_url)
    return settings


def run(settings: server.Settings) -> None:
    try:
        run_until_stopped(partial(server.serve, settings))
    except CannotListen as error:
        raise CannotStart(str(error)) from None


def _listener(options: Options) -> Listener:
    address, is_shared = options.address, bool(options.process_number)
    certificate, key, client_ca = options.tls_cert, options.tls_key, options.tls_client_ca
    if not (certificate or key or client_ca):
        if not (options.plaintext or is_loopback(address)):
            raise CannotStart(
                f"at {address} tokens would cross the network in the clear; "
                "give --tls-cert and --tls-key, or --plaintext"
            )
        return Listener(address, None, is_shared)
    if not (certificate and key):
        raise CannotStart("TLS needs both RIPRESA_TLS_CERT and RIPRESA_TLS_KEY")
    try:
        pair = (Path(key).read_bytes(), Path(certificate).read_bytes())
        authority = Path(client_ca).read_bytes() if client_ca else None
    except OSError as error:
        raise CannotStart(f"{error.filename}: {error.strerror}") from None
    credentials = grpc.ssl_server_credentials(
        [pair], authority, require_client_auth=bool(client_ca)
    )
    return Listener(address, credentials, is_shared)


def _registration(options: Options) -> Registration | None:
    issuer, client_id = options.oidc_issuer, options.oidc_client_id
    if not issuer:
        return None
    if not is_issuer(issuer):
        raise CannotStart("write RIPRESA_OIDC_ISSUER like https://login.example.com, with no query")
    if not (client_id and options.console_url):
        raise CannotStart("OpenID Connect needs RIPRESA_OIDC_CLIENT_ID and RIPRESA_CONSOLE_URL")
    redirect_uri = f"{console_origin(options.console_url)}/sign-in/return"
    name = options.oidc_name or str(URL(issuer).host)
    return Registration(issuer, client_id, options.oidc_client_secret, redirect_uri, name)


def _metrics(options: Options) -> Metrics:
    if options.is_supervisor or not (address := options.metrics_address):
        return Metrics()
    from engine_service.telemetry.prometheus import PrometheusMetrics

    host, number = host_and_port("RIPRESA_METRICS_ADDRESS", address)
    try:
        # Each of several processes takes the next port.
        return PrometheusMetrics(host, number + max(options.process_number - 1, 0))
    except (OSError, OverflowError):
        raise CannotStart(f"cannot serve metrics on {address}: is it free?") from None


def _traces(options: Options) -> Traces:
    if options.is_supervisor or not options.otlp_endpoint:
        return Traces()
    from engine_service.telemetry.otlp import OtlpTraces

    return OtlpTraces(options.otlp_endpoint)


def networks(text: str) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    try:
        return [ipaddress.ip_network(each) for each in text.replace(",", " ").split()]
    except ValueError as error:
        raise CannotStart(f"RIPRESA_HTTP_ALLOW: {error}; write networks like 10.0.0.0/8") from None


def _mailer(url: str, sender: str) -> Mailer | None:
    try:
        return Mailer(url, sender) if url else None
    except ValueError:
        raise CannotStart(
            "write RIPRESA_SMTP_URL like smtp://user:password@host:587 or smtps://…, "
            "and set RIPRESA_MAIL_FROM to a mail address"
        ) from None


def mail_domains(text: str) -> MailDomains:
    try:
        return MailDomains(text.replace(",", " ").split())
    except ValueError as error:
        raise CannotStart(
            f"RIPRESA_MAIL_DOMAINS: `{error}` is not like example.com or *.example.com"
        ) from None


def vault(keys: str) -> Vault:
    try:
        return Vault(keys.replace(",", " ").split())
    except ValueError:
        raise CannotStart(
            "RIPRESA_SECRET_KEYS: make each key with `ripresa admin new-key`"
        ) from None


def memory_limit(text: str) -> int:
    found = re.fullmatch(
        r"([0-9]{1,15}(?:\.[0-9]{1,6})?) *(?:([kmgt])(i?))?b?", text.strip().lower()
    )
    if not found:
        raise CannotStart("write RIPRESA_MEMORY_LIMIT in bytes, or like 2GB or 1536Mi")
    number, prefix, is_binary = found.groups()
    size = int(float(number) * (1024 if is_binary else 1000) ** " kmgt".index(prefix or " "))
    if size < LEAST_LIMIT:
        raise CannotStart(
            f"RIPRESA_MEMORY_LIMIT is {size:,} bytes; an engine needs {LEAST_LIMIT:,}"
        )
    return size


def _retention(text: str) -> timedelta | None:
    # Elsewhere a bare number is seconds. Whoever wrote 30 here meant days, and would lose them.
    if text and not re.search("[a-zA-Z]$", text.strip()):
        raise CannotStart("RIPRESA_RETENTION needs a unit, as in 30d")
    try:
        return (
            check_duration(read_duration(text), timedelta(seconds=1), timedelta(days=36_500))
            if text
            else None
        )
    except Fault as fault:
        raise fault.within("RIPRESA_RETENTION") from None
