"""PostgreSQL for a machine that has none. Only the first test uses the real conda-forge."""

import hashlib
import io
import json
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import psycopg
import pytest

from engine_service.store import schema
from ripresa_cli.local import conda_forge, postgres
from ripresa_cli.output import Problem
from tests.support.waiting import until

PACKAGE = "postgresql-99.1-0.tar.bz2"


class Channel(ThreadingHTTPServer):
    """A conda channel on loopback, whose one package is a pretend PostgreSQL 99."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ChannelHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/channel"
        self.downloads = 0
        self.may_send = threading.Event()
        self.may_send.set()
        index = {"name": "postgresql", "version": "99.1", "build": "0", "build_number": 0}
        files = {"info/index.json": json.dumps(index), "info/files": "bin/postgres"}
        package = archive({**files, "bin/postgres": "the server"})
        record = {**index, "subdir": "noarch", "sha256": hashlib.sha256(package).hexdigest()}
        self.files = {
            "/channel/noarch/repodata.json": json.dumps({"packages": {PACKAGE: record}}).encode(),
            f"/channel/noarch/{PACKAGE}": package,
        }

    def handle_error(self, *_):
        """A fetch that is killed hangs up."""


class ChannelHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.endswith(PACKAGE):
            self.server.downloads += 1
            self.server.may_send.wait()
        body = self.server.files.get(self.path, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def archive(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:bz2") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


@pytest.fixture(autouse=True)
def nothing_installed(monkeypatch):
    monkeypatch.delenv("RIPRESA_POSTGRES_BIN", raising=False)
    monkeypatch.setattr(postgres, "_USUAL_PLACES", ())
    monkeypatch.setenv("PATH", "/nowhere")


@pytest.fixture
def channel(monkeypatch, tmp_path):
    with Channel() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(conda_forge, "CHANNEL", server.url)
        monkeypatch.setattr(conda_forge, "cache_folder", lambda: tmp_path)
        yield server
        server.may_send.set()
        server.shutdown()


def test_a_machine_with_no_postgresql_uses_conda_forges(tmp_path):
    tmp_path.chmod(0o700)
    assert postgres.find_binaries().is_relative_to(conda_forge.cache_folder().resolve())
    applied = []
    for _ in range(2):
        with postgres.private_postgres(tmp_path) as server:
            applied.append(schema.migrate(server.url))
            with psycopg.connect(server.url) as connection:
                # The zones are found by a path that is written into the server.
                connection.execute("SET timezone = 'Europe/Rome'")
    assert (applied[0][0], applied[1]) == ("0001_first.sql", [])
    assert tmp_path.stat().st_mode & 0o777 == 0o700


def test_several_at_once_fetch_it_once_and_say_so(channel, aside, tmp_path, capfd):
    fetches = [aside(postgres.find_binaries, 99) for _ in range(3)]
    assert {(fetch.result() / "postgres").read_text() for fetch in fetches} == {"the server"}
    assert channel.downloads == 1
    said = f"fetching PostgreSQL 99 from conda-forge into {tmp_path}/postgresql-99"
    assert capfd.readouterr().err.count(said) == 1
    channel.files.clear()
    assert postgres.find_binaries(99) == fetches[0].result()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a child outlives a killed parent")
def test_a_fetch_that_is_killed_leaves_nothing_in_the_way(channel, tmp_path):
    program = f"""if True:
        import pathlib, ripresa_cli.local.conda_forge as module
        module.CHANNEL = {channel.url!r}
        module.cache_folder = lambda: pathlib.Path({str(tmp_path)!r})
        module.postgres_binaries(99)
    """
    channel.may_send.clear()
    with subprocess.Popen([sys.executable, "-c", program]) as command:
        until(lambda: channel.downloads)
        [fetch] = psutil.Process(command.pid).children()
        command.kill()
    until(lambda: not fetch.is_running() or fetch.status() == psutil.STATUS_ZOMBIE)
    assert not (tmp_path / "postgresql-99").exists()
    channel.may_send.set()
    assert (postgres.find_binaries(99) / "postgres").read_text() == "the server"
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "postgresql-99",
        "postgresql-99.lock",
    ]


def test_a_package_that_is_not_the_listed_one_is_refused(channel, tmp_path):
    channel.files[f"/channel/noarch/{PACKAGE}"] = archive({"bin/postgres": "another"})
    with pytest.raises(Problem, match=r"cannot fetch it from conda-forge.*hash"):
        postgres.find_binaries(99)
    assert not (tmp_path / "postgresql-99").exists()


def test_with_no_network_it_says_what_to_do(channel):
    channel.shutdown()
    channel.server_close()
    with pytest.raises(Problem, match=r"no PostgreSQL 99.*refused.*set RIPRESA_POSTGRES_BIN"):
        postgres.find_binaries(99)


def test_nothing_is_fetched_where_a_folder_was_chosen(channel, monkeypatch, tmp_path):
    monkeypatch.setenv("RIPRESA_POSTGRES_BIN", str(tmp_path))
    with pytest.raises(Problem, match="found no PostgreSQL 99, which wrote this data"):
        postgres.find_binaries(99)
    assert list(tmp_path.iterdir()) == []
