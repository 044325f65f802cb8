"""PostgreSQL, the engine, the worker and the console, as processes on loopback."""

import fcntl
import json
import os
import socket
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from engine_service.api.access import ROLES
from engine_service.store import enrolment, schema, vault
from engine_service.store.members import Member
from engine_service.store.tokens import new_secret
from ripresa.transport import CHANNEL_OPTIONS
from ripresa_cli.commands.services import database_problems
from ripresa_cli.local.postgres import private_postgres
from ripresa_cli.local.processes import Process, free_port, ripresa
from ripresa_cli.output import Problem
from service_common.settings import host_and_port

LOOPBACK = "127.0.0.0/8,::1/128"
# A shell may hold production's settings. These would mail real people, delete local runs, or mix
# this stack's telemetry with production's.
NOT_INHERITED = (
    "RIPRESA_SMTP_URL",
    "RIPRESA_RETENTION",
    "RIPRESA_METRICS_ADDRESS",
    "RIPRESA_OTLP_ENDPOINT",
    "RIPRESA_OIDC_ISSUER",
)
_MEMBERS = {"dev": list(ROLES), "author": ["author"], "approver": ["approver"]}


@dataclass
class Stack:
    address: str
    database_url: str
    tokens: dict[str, str]
    postgres: Process | None
    engine: Process
    worker: Process
    console: Process | None
    console_url: str

    def restart_dead(self) -> Iterator[str]:
        """Starts again whatever has died, and names it."""
        for name in ("postgres", "engine", "worker", "console"):
            if (process := getattr(self, name)) and not process.alive:
                process.start()
                yield name


@contextmanager
def local_stack(
    home: Path,
    port: int,
    database_url: str,
    environment: Mapping[str, str],
    log: IO[bytes] | int = 2,
    *,
    keep: Collection[str] = (),
    with_console: bool = False,
) -> Iterator[Stack]:
    """With no `database_url`, the database is a private one in `home`."""
    with ExitStack() as stack:
        tokens = stack.enter_context(_lock_home(home))
        secret_key = tokens.pop("key")
        (mail := home.resolve() / "mail").mkdir(exist_ok=True)
        address = _free_address(port)
        console_address = _free_address(port and port % 65_535 + 1) if with_console else ""
        console_url = console_address and f"http://{console_address}"
        postgres = None
        with database_problems():
            if database_url:
                _refuse_if_in_use(database_url, tokens)
                _prepare(database_url, tokens)
            else:
                with _without_libpq_settings():
                    postgres = stack.enter_context(private_postgres(home))
                    _prepare(database_url := postgres.url, tokens)

        inherited = {
            name: value
            for name, value in environment.items()
            # A user's TLS and libpq settings are meant for other servers.
            if not name.startswith(("RIPRESA_TLS_", "PG") if postgres else "RIPRESA_TLS_")
            and (name in keep or name not in NOT_INHERITED)
        }
        settings = {
            "RIPRESA_HTTP_ALLOW": LOOPBACK,
            "RIPRESA_SMTP_URL": mail.as_uri(),
            "RIPRESA_MAIL_FROM": "Ripresa <ripresa@localhost>",
            **inherited,
            # The first key encrypts. It is the folder's own, so the data opens in any shell.
            "RIPRESA_SECRET_KEYS": f"{secret_key},{environment.get('RIPRESA_SECRET_KEYS', '')}",
            "RIPRESA_ADDRESS": address,
            "RIPRESA_DATABASE_URL": database_url,
            "RIPRESA_TOKEN": tokens["worker"],
        }
        if with_console:
            settings |= {"RIPRESA_CONSOLE_URL": console_url, "RIPRESA_WEBHOOK_URL": console_url}
        engine = Process(ripresa("engine"), env=settings, stdout=log, stderr=log)
        stack.callback(engine.stop)
        worker = Process(ripresa("worker"), env=settings, stdout=log, stderr=log)
        stack.callback(worker.stop)
        console = None
        if with_console:
            # The console needs no secret, so it gets none of the RIPRESA_* variables.
            bare = {name: value for name, value in environment.items() if "RIPRESA_" not in name}
            command = ripresa("console", "--address", address, "--console-address", console_address)
            console = Process(command, env=bare, stdout=log, stderr=log)
            stack.callback(console.stop)
            wait_until_listening(console_address, console)
        # An engine that cannot decrypt a credential is unhealthy. Go on all the same: it has logged
        # why, and must be up for the credential to be replaced.
        wait_until_serving(address, engine, even_if_unhealthy=True)
        server = postgres.process if postgres else None
        yield Stack(address, database_url, tokens, server, engine, worker, console, console_url)


def _refuse_if_in_use(database_url: str, tokens: Mapping[str, str]) -> None:
    """Sharing a database, this stack would resume another's runs with the wrong keys and mail."""
    if other := enrolment.other_user(database_url, tokens["worker"]):
        raise Problem(
            f"the database belongs to {other}, so `ripresa dev` has left it alone; unset "
            "RIPRESA_DATABASE_URL to use a private one, or name an empty database"
        )


def _prepare(database_url: str, tokens: Mapping[str, str]) -> None:
    schema.migrate(database_url)
    members = {
        tokens[name]: Member(name, roles, f"{name}@localhost") for name, roles in _MEMBERS.items()
    }
    enrolment.enrol(database_url, "dev", members, {"worker": tokens["worker"]})


@contextmanager
def _without_libpq_settings() -> Iterator[None]:
    """A variable such as PGHOSTADDR would lead the private database's URL to another server."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("PG")}
    try:
        yield
    finally:
        os.environ.update(hidden)


def wait_until_serving(address: str, engine: Process, *, even_if_unhealthy: bool = False) -> None:
    for _ in _while_starting(engine):
        with grpc.insecure_channel(address, CHANNEL_OPTIONS) as channel, suppress(grpc.RpcError):
            stub: Any = health_pb2_grpc.HealthStub(channel)
            health = stub.Check(health_pb2.HealthCheckRequest(), timeout=5)
            if even_if_unhealthy or health.status == health.SERVING:
                return
    raise Problem("the engine did not start")


def wait_until_listening(address: str, server: Process) -> None:
    target = host_and_port("the address", address)
    for _ in _while_starting(server):
        with suppress(OSError), socket.create_connection(target):
            return
    raise Problem(f"the server for {address} did not start")


def _while_starting(process: Process) -> Iterator[None]:
    """Yields every 50 ms, until the process dies or a minute has passed."""
    give_up = time.monotonic() + 60
    while process.alive and time.monotonic() < give_up:
        yield
        time.sleep(0.05)


def _free_address(port: int) -> str:
    try:
        return f"127.0.0.1:{free_port(port)}"
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise Problem(f"cannot use port {port}: {reason}; try --port 0") from None


@contextmanager
def _lock_home(home: Path) -> Iterator[dict[str, str]]:
    """Locks the folder, and gives its tokens and key, which last from one start to the next."""
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        handle = os.open(home / "secrets.json", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise Problem(f"cannot keep data in {home}: {error.strerror}") from None
    with os.fdopen(handle, "r+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Problem(f"another `ripresa dev` is using {home}") from None
        if not (text := file.read()):
            tokens = {name: new_secret() for name in (*_MEMBERS, "worker")}
            text = json.dumps({**tokens, "key": vault.new_key()})
            file.write(text)
            file.flush()
        yield _read_secrets(text, home / "secrets.json")


def _read_secrets(text: str, path: Path) -> dict[str, str]:
    try:
        secrets = json.loads(text)
        return {name: secrets[name] for name in (*_MEMBERS, "worker", "key")}
    except (ValueError, KeyError, TypeError):
        raise Problem(
            f"{path} is damaged, or is another program's; restore it, or give another --data"
        ) from None
