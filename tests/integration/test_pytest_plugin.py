"""A user's own tests, in a pytest process of their own."""

import re
import socket
import subprocess
import sys

import psutil
import pytest

from tests.support.rig import clean_environment
from tests.support.shell import ROOT

THEIRS = """
import asyncio, os, pathlib, time
import psutil, pytest, ripresa

NIGHTLY = {"name": "nightly", "nodes": {"id": "start", "trigger": {"cron": "0 0 * * *"}}}
left = {}

@pytest.fixture(scope="session")
def ripresa_settings():
    return {
        "RIPRESA_INLINE_DELAY_SECONDS": "0.01",
        "RIPRESA_MAIL_DOMAINS": "partner.test",
        "RIPRESA_CONSOLE_URL": "https://console.test",
        "RIPRESA_RETENTION": "30d",
    }

def test_settings_that_a_shell_may_not_give_reach_the_engine(ripresa_stack):
    [engine] = [each for each in psutil.Process().children() if "engine" in each.cmdline()]
    assert engine.environ().get("RIPRESA_RETENTION") == "30d"

def test_leaves_a_mess(ripresa_organisation, ripresa_client):
    ripresa_client.save_flow(NIGHTLY)
    ripresa_client.run(pathlib.Path("flows/refund.yaml"), {"amount": 900})
    while not (mails := ripresa_organisation.mails()):
        time.sleep(0.02)
    assert [mail["subject"] for mail in mails] == ["Approval needed: Refund 900 EUR?"]
    assert "https://console.test/decide/" in mails[0].get_body(["plain"]).get_content()
    left.update(address=ripresa_client.address, token=ripresa_organisation.token)
    ripresa_client.close()
    pathlib.Path("pids").write_text(" ".join(str(p.pid) for p in psutil.Process().children()))

def test_finds_it_clean(ripresa_organisation, ripresa_client):
    assert ripresa_organisation.mails() == []
    assert (list(ripresa_client.flows()), list(ripresa_client.runs())) == ([], [])
    assert ripresa_client.address == left["address"]
    with ripresa.Client(**left) as earlier:
        assert [run.state for run in earlier.runs()] == ["cancelled"]

def test_the_applications_own_client_finds_it(ripresa_client):
    async def application():
        async with ripresa.AsyncClient() as client:
            return await client.run({
                "nodes": [{"id": "a", "trigger": {}}, {"id": "b", "delay": {"duration": 1}}],
                "wires": {"source": "a", "target": "b"},
            })
    run = asyncio.run(application())
    assert run.state == "waiting"
    assert [each.id for each in ripresa_client.runs()] == [run.id]

@pytest.mark.parametrize("subject", ["First", "Second"])
def test_sees_only_its_own_outside_mail(ripresa_organisation, ripresa_client, subject):
    tell = {"id": "b", "notify": {"subject": subject, "emails": ["ann@partner.test"]}}
    nodes = [{"id": "a", "trigger": {}}, tell]
    ripresa_client.run({"nodes": nodes, "wires": {"source": "a", "target": "b"}})
    assert [mail["subject"] for mail in ripresa_organisation.mails("ann@partner.test")] == [subject]

def test_the_environment_is_given_back():
    assert os.environ["RIPRESA_TOKEN"] == "production"
    assert "PGHOSTADDR" in os.environ
"""


def run_pytest(folder, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "--basetemp", folder / "tmp"]
    environment = {**clean_environment(**environment), "PYTEST_ADDOPTS": ""}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_users_tests_get_a_stack_and_never_reach_the_one_in_their_environment(tmp_path):
    page = (ROOT / "docs/python.md").read_text()
    [documented] = re.findall(r"```python\n(# test_refund.py\n.*?)```", page, re.DOTALL)
    (tmp_path / "test_theirs.py").write_text(THEIRS + documented)
    (tmp_path / "flows").symlink_to(ROOT / "examples")
    with socket.create_server(("127.0.0.1", 0)) as production:
        port = production.getsockname()[1]
        printed = run_pytest(
            tmp_path,
            address=f"127.0.0.1:{port}",
            token="production",
            database_url=f"postgresql://127.0.0.1:{port}/production",
            smtp_url=f"smtp://127.0.0.1:{port}",
            tls_ca="absent.pem",
            PGHOSTADDR="127.0.0.1",
            PGPORT=port,
            PGSERVICE="absent",
        )
        production.setblocking(False)
        with pytest.raises(BlockingIOError):
            production.accept()
    assert "8 passed" in printed
    pids = list(map(int, (tmp_path / "pids").read_text().split()))
    assert (len(pids), any(map(psutil.pid_exists, pids))) == (3, False)


def test_tests_that_use_no_fixture_load_nothing_more(tmp_path):
    (tmp_path / "test_other.py").write_text("""
import sys
def test_modules():
    ours = {name for name in sys.modules if name.startswith(("ripresa", "engine", "grpc"))}
    assert ours == {"ripresa_cli", "ripresa_cli.pytest_plugin"}
""")
    assert "1 passed" in run_pytest(tmp_path)
