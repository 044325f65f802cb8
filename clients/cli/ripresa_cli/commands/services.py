"""The commands that run a service. Each declares the flags, and hands them to its `startup`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from ripresa import DEFAULT_ADDRESS
from ripresa_cli import settings
from ripresa_cli.output import Problem, say, say_json
from service_common.settings import malformed_database_url


def engine(
    context: typer.Context,
    database_url: settings.DatabaseUrl,
    address: settings.Address = DEFAULT_ADDRESS,
    http_allow: settings.HttpAllow = "",
    smtp_url: settings.SmtpUrl = "",
    mail_from: settings.MailFrom = "",
    mail_domains: settings.MailDomains = "",
    secret_keys: settings.SecretKeys = "",
    retention: settings.Retention = "",
    console_url: settings.ConsoleUrl = "",
    webhook_url: settings.WebhookUrl = "",
    oidc_issuer: settings.OidcIssuer = "",
    oidc_client_id: settings.OidcClientId = "",
    oidc_client_secret: settings.OidcClientSecret = "",
    oidc_name: settings.OidcName = "",
    processes: settings.Processes = 1,
    # Set for each of those processes, from 1.
    process_number: Annotated[int, typer.Option(hidden=True)] = 0,
    run_limit: settings.RunLimit = 10_000,
    memory_limit: settings.MemoryLimit = "2GB",
    tls_cert: settings.TlsCert = "",
    tls_key: settings.TlsKey = "",
    tls_client_ca: settings.TlsClientCa = "",
    plaintext: settings.Plaintext = False,
    metrics_address: settings.MetricsAddress = "",
    otlp_endpoint: settings.OtlpEndpoint = "",
    pass_limit: settings.PassLimit = 100,
    visit_limit: settings.VisitLimit = 500,
    pass_cap: settings.PassCap = 1_000_000,
    visit_cap: settings.VisitCap = 1_000_000,
    wait_cap_days: settings.WaitCapDays = 400,
    claim_seconds: settings.ClaimSeconds = "",
    child_fallback_seconds: settings.ChildFallbackSeconds = "",
    inline_delay_seconds: settings.InlineDelaySeconds = "",
) -> None:
    """Run the engine service. It brings the schema up to date first."""
    from engine_service import startup
    from ripresa_cli.local.supervisor import supervise_engines

    options = startup.Options(**context.params)
    with database_problems():
        prepared = startup.prepare(options)
    if options.is_supervisor:
        supervise_engines(processes, address)
    startup.run(prepared)


def worker(
    context: typer.Context,
    database_url: settings.DatabaseUrl,
    token: settings.Token,
    address: settings.Address = DEFAULT_ADDRESS,
    claim_seconds: settings.ClaimSeconds = "",
    poll_seconds: settings.PollSeconds = "",
    retry_base_seconds: settings.RetryBaseSeconds = "",
) -> None:
    """Run the gateway worker, which has the engine resume the waits that are due."""
    from gateway_worker import startup

    startup.run(**context.params)


def console(
    context: typer.Context,
    address: settings.Address = DEFAULT_ADDRESS,
    console_address: settings.ConsoleAddress = "127.0.0.1:7478",
    console_url: settings.ConsoleUrl = "",
    console_key: settings.ConsoleKey = "",
    webhooks_only: settings.WebhooksOnly = False,
    plaintext: settings.Plaintext = False,
) -> None:
    """Serve the web console and webhooks. It has no rights or secrets of its own."""
    from ripresa_console import startup

    startup.run(**context.params)


def migrate(database_url: settings.DatabaseUrl, json: settings.Json = False) -> None:
    """Bring the database's schema up to date."""
    from engine_service.store import schema

    with database_problems():
        applied = schema.migrate(database_url)
    if json:
        say_json({"applied": applied})
    else:
        say(f"applied {', '.join(applied)}" if applied else "the schema is up to date")


@contextmanager
def database_problems() -> Iterator[None]:
    """Turns an error from the database into one line for the operator."""
    import psycopg

    from engine_service.store.errors import StoreError
    from engine_service.store.schema import UnusableDatabase

    try:
        yield
    except (psycopg.Error, StoreError, UnusableDatabase) as error:
        if isinstance(error, psycopg.ProgrammingError) and error.sqlstate is None:
            raise malformed_database_url() from None
        raise Problem("cannot use the database: " + str(error).partition("\n")[0]) from None
