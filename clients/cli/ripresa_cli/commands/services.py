from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ripresa import DEFAULT_ADDRESS
from ripresa_cli import settings
from ripresa_cli.output import Problem, say, say_json

if TYPE_CHECKING:
    import asyncio


def engine(
    database_url: settings.DatabaseUrl,
    address: settings.Address = DEFAULT_ADDRESS,
    http_allow: settings.HttpAllow = "",
    smtp_url: settings.SmtpUrl = "",
    mail_from: settings.MailFrom = "",
    secret_keys: settings.SecretKeys = "",
    retention: settings.Retention = "",
    console_url: settings.ConsoleUrl = "",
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
    claim_seconds: settings.ClaimSeconds = "",
    child_fallback_seconds: settings.ChildFallbackSeconds = "",
    inline_delay_seconds: settings.InlineDelaySeconds = "",
) -> None:
    """Run the engine service. It brings the schema up to date first."""
    from engine_service import server
    from engine_service.api.listening import CannotListen
    from engine_service.core.limits import Limits
    from engine_service.store import schema
    from ripresa_cli.local.fleet import run_fleet
    from ripresa_cli.parts import engine as parts
    from ripresa_cli.parts.console import origin

    is_fleet = processes > 1 and not process_number
    chosen = server.Settings(
        database_url=database_url,
        listener=parts.listener(
            address,
            tls_cert,
            tls_key,
            tls_client_ca,
            plaintext=plaintext,
            is_shared=bool(process_number),
        ),
        http_allow=parts.networks(http_allow),
        claim=settings.claim_length(claim_seconds),
        child_fallback=settings.shortened(child_fallback_seconds, 86_400),
        limits=Limits(pass_limit, visit_limit, settings.shortened(inline_delay_seconds, 30)),
        mailer=parts.mailer(smtp_url, mail_from),
        vault=parts.vault(secret_keys),
        retention=parts.retention(retention),
        run_limit=run_limit,
        memory_limit=parts.memory_limit(memory_limit),
        metrics=parts.metrics("" if is_fleet else metrics_address, max(process_number - 1, 0)),
        traces=parts.traces("" if is_fleet else otlp_endpoint),
        console_url=origin(console_url),
    )
    with database_problems():
        schema.migrate(database_url)
    if is_fleet:
        run_fleet(processes, address)
    try:
        _until_stopped(lambda stop: server.serve(chosen, stop))
    except CannotListen as error:
        raise Problem(str(error)) from None


def worker(
    database_url: settings.DatabaseUrl,
    token: settings.Token,
    address: settings.Address = DEFAULT_ADDRESS,
    claim_seconds: settings.ClaimSeconds = "",
    poll_seconds: settings.PollSeconds = "",
    retry_base_seconds: settings.RetryBaseSeconds = "",
) -> None:
    """Run the gateway worker, which has the engine resume the waits that are due."""
    import psycopg

    from gateway_worker.worker import Settings, work
    from ripresa.tls import Tls

    try:
        psycopg.conninfo.conninfo_to_dict(database_url)
    except psycopg.ProgrammingError:
        raise _bad_url() from None
    try:
        credentials = Tls.from_environment().credentials(address)
    except (OSError, ValueError) as error:
        raise Problem(f"cannot use the TLS settings: {error}") from None
    chosen = Settings(
        database_url,
        address,
        settings.clean_token(token),
        credentials,
        settings.claim_length(claim_seconds),
        settings.shortened(poll_seconds, 1),
        settings.shortened(retry_base_seconds, 60),
    )
    _until_stopped(lambda stop: work(chosen, stop))


def console(
    address: settings.Address = DEFAULT_ADDRESS,
    console_address: settings.ConsoleAddress = "127.0.0.1:7478",
    console_url: settings.ConsoleUrl = "",
    console_key: settings.ConsoleKey = "",
    plaintext: settings.Plaintext = False,
) -> None:
    """Serve the web console. It has no rights of its own: each person signs in with a token."""
    from ripresa import AsyncClient
    from ripresa_cli.parts import console as parts
    from ripresa_console import app

    chosen = parts.settings(console_address, console_url, console_key, plaintext=plaintext)
    engine = AsyncClient(address, "none", patience=0.5)
    try:
        _until_stopped(lambda stop: app.serve(chosen, engine, stop))
    except OSError as error:
        raise Problem(f"cannot listen on {console_address}: {error.strerror}") from None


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
    import psycopg

    from engine_service.store.schema import UnusableDatabase

    try:
        yield
    except (psycopg.Error, UnusableDatabase) as error:
        if isinstance(error, psycopg.ProgrammingError) and error.sqlstate is None:
            raise _bad_url() from None
        raise Problem("cannot use the database: " + str(error).partition("\n")[0]) from None


def _bad_url() -> Problem:
    # PostgreSQL's own message would repeat the URL, password and all.
    return Problem("the database URL is malformed; write it like postgresql://user@host/name")


def _until_stopped(service: Callable[["asyncio.Event"], Coroutine[Any, Any, None]]) -> None:
    import asyncio
    import gc
    import resource
    import signal
    import sys

    import uvloop

    from ripresa_cli import logs

    logs.to_stderr()
    # Every effect in flight takes a socket.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
    # What was imported lives for good, so the collector need not look at it again.
    gc.freeze()
    gc.set_threshold(20_000)
    # gRPC's own thread hands every call to the event loop, and must soon get its turn to do so.
    sys.setswitchinterval(0.0002)

    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await service(stop)

    uvloop.run(main())
