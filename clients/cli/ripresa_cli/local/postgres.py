"""A private PostgreSQL: no TCP port, and a socket in a folder that only its owner can open."""

import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg import pq

from engine_service.store.schema import OLDEST_POSTGRESQL
from ripresa_cli.local import conda_forge
from ripresa_cli.local.processes import Process, tied_to_parent
from ripresa_cli.output import Problem

_USUAL_PLACES = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql*/bin")
# What is fetched for new data. Existing data needs the major version that wrote it.
_FETCHED_MAJOR = 16


class Postgres:
    def __init__(self, process: Process, url: str, data: Path, log: Path) -> None:
        self.process = process
        self.url = url
        self._data = data
        self._log = log

    def wait_until_ready(self) -> None:
        """Restarts a server that exits, as an earlier one may still be shutting down."""
        give_up = time.monotonic() + 10
        was_up = False
        while True:
            try:
                return psycopg.connect(self.url).close()
            except psycopg.OperationalError as error:
                # A server that was up both before and after the attempt has refused it for good.
                is_up = pq.PGconn.ping(self.url.encode()) == pq.Ping.OK
                if was_up and is_up:
                    why = str(error).partition("\n")[0].rpartition("failed: ")[2]
                    raise _not_ours(self._data, why) from None
                was_up = is_up
                time.sleep(0.02 if self.process.alive else 0.3)
            if not self.process.alive:
                if time.monotonic() > give_up:
                    raise Problem(f"PostgreSQL does not start: {_last_lines(self._log)}")
                self.process.start()


@contextmanager
def private_postgres(home: Path) -> Iterator[Postgres]:
    """Serves the data in `home/postgres`, which is created if it is not there."""
    data, log_path = home / "postgres", home / "postgres.log"
    binaries = find_binaries(_major_version(data) if data.exists() else None)
    with ExitStack() as stack:
        # In /tmp whatever TMPDIR says, as a socket's path must be short.
        sockets = Path(stack.enter_context(tempfile.TemporaryDirectory(None, "ripresa-", "/tmp")))
        log = stack.enter_context(log_path.open("ab"))
        user = _ServerUser(stack, sockets, binaries)
        options: dict[str, Any] = {
            "stdout": log,
            "stderr": log,
            "cwd": sockets,
            "env": _environment(),
        }

        if not data.exists():
            # Under another name until it is whole, so that an interruption leaves no half.
            fresh = home / "postgres.new"
            shutil.rmtree(fresh, ignore_errors=True)
            fresh.mkdir(0o700)
            path, handles = user.grant_access(fresh)
            command = [str(user.binaries / "initdb"), "-D", path, "-U", "ripresa", "--auth=trust"]
            command += ["--encoding=UTF8", "--locale=C"]
            if subprocess.run(
                tied_to_parent(command, signal.SIGINT, user.account), pass_fds=handles, **options
            ).returncode:
                raise Problem(f"cannot create the database: {_last_lines(log_path)}")
            fresh.rename(data)

        path, handles = user.grant_access(data)
        server = [str(user.binaries / "postgres"), "-D", path, "-k", str(sockets), "-h", ""]
        server += ["-p", "5432"]  # It names the socket, and the data's own settings may differ.
        process = Process(server, signal.SIGINT, user.account, pass_fds=handles, **options)
        stack.callback(process.stop)
        url = f"postgresql://ripresa@/postgres?host={sockets}&port=5432"
        postgres = Postgres(process, url, data, log_path)
        postgres.wait_until_ready()
        yield postgres


def _major_version(data: Path) -> int:
    version = (data / "PG_VERSION").read_text(errors="replace").strip()
    if not version.isdecimal() or int(version) < OLDEST_POSTGRESQL:
        raise _not_ours(data, f"its PG_VERSION is not {OLDEST_POSTGRESQL} or later")
    return int(version)


def _not_ours(data: Path, why: str) -> Problem:
    return Problem(f"{data} is not the data of `ripresa dev` ({why}); give another --data")


class _ServerUser:
    """The user that the server runs as: this one, unless it is root, which PostgreSQL refuses.

    Root's folders are often closed to all others, so that user must be let in to the data, and be
    given a copy of any binaries that it cannot reach.
    """

    def __init__(self, stack: ExitStack, sockets: Path, binaries: Path) -> None:
        self._stack = stack
        self.binaries = binaries
        self._account, self.account = None, ""
        if os.geteuid() == 0:
            accounts = {account.pw_name: account for account in pwd.getpwall()}
            self._account = accounts.get("postgres") or accounts["nobody"]
            self.account = f"{self._account.pw_uid}:{self._account.pw_gid}"
            if not all(each.stat().st_mode & 0o001 for each in (binaries, *binaries.parents)):
                self.binaries = (
                    shutil.copytree(binaries.parent, sockets / "install") / binaries.name
                )
            shutil.chown(sockets, self._account.pw_uid, self._account.pw_gid)

    def grant_access(self, folder: Path) -> tuple[str, list[int]]:
        """Returns the server's path to the folder, and the file descriptors it must inherit."""
        if self._account is None:
            return str(folder.resolve()), []
        version = folder / "PG_VERSION"
        if version.exists() and version.stat().st_uid != self._account.pw_uid:
            # Taking the folder would stop its owner's server from starting.
            raise _not_ours(folder, f"its files do not belong to the user {self._account.pw_name}")
        shutil.chown(folder, self._account.pw_uid, self._account.pw_gid)
        # A folder that is already open can be entered without any right to its parents, so their
        # permissions need not be widened.
        handle = os.open(folder, os.O_RDONLY)
        self._stack.callback(os.close, handle)
        return f"/proc/self/fd/{handle}", [handle]


def find_binaries(major: int | None = None) -> Path:
    """A `bin` folder of this major version, or of any that will do. Fetches one if need be."""
    chosen = os.environ.get("RIPRESA_POSTGRES_BIN")
    for folder in [Path(chosen)] if chosen else _installed():
        if (folder / "initdb").exists() and (folder / "postgres").exists():
            said = subprocess.run([folder / "postgres", "-V"], capture_output=True, text=True)
            version = int(found[0]) if (found := re.search(r"\d+", said.stdout)) else 0
            if version == major or (major is None and version >= OLDEST_POSTGRESQL):
                return folder.resolve()
    if not chosen:
        return conda_forge.postgres_binaries(major or _FETCHED_MAJOR)
    wanted = f"{major}, which wrote this data" if major else f"{OLDEST_POSTGRESQL} or later"
    raise Problem(f"found no PostgreSQL {wanted}; set RIPRESA_POSTGRES_BIN to its bin folder")


def _installed() -> Iterator[Path]:
    if on_path := shutil.which("postgres"):
        yield Path(on_path).resolve().parent
    for pattern in _USUAL_PLACES:
        yield from sorted(Path("/").glob(pattern), reverse=True)


def _environment() -> dict[str, str]:
    """The user's own PGPORT or PGDATA are meant for another server."""
    return {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}


def _last_lines(log: Path) -> str:
    return " ".join(log.read_text(errors="replace").strip().splitlines()[-3:])
