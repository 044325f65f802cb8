"""Runs the image with buildah, which needs no container engine, and tries what it serves."""

import contextlib
import html
import json
import re
import shutil
import subprocess

import psutil

from ripresa.v1.admin_service_pb2 import Member, SaveMemberRequest
from ripresa_cli.local.processes import Process
from ripresa_cli.local.stack import wait_until_listening
from tests.support.flows import ask, chain, end, trigger
from tests.support.post import text_of
from tests.support.shell import ROOT
from tests.support.site import Visitor
from tests.support.waiting import until

HOME = ROOT / ".venv/deploy"
USER = 10001


def run(*command, **options):
    """What it printed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Containers(contextlib.ExitStack):
    """They run as the image's user, with no capabilities and no folder that they can write to."""

    def __init__(self, folder):
        super().__init__()
        hosts = [f"--add-host={name}:127.0.0.1" for name in ("engine", "ripresa-engines")]
        self._name = run("buildah", "from", "--pull-never", *hosts, "localhost/ripresa").strip()
        self.callback(run, "buildah", "rm", self._name)
        image = json.loads(run("buildah", "inspect", "--type", "image", "localhost/ripresa"))
        self.entrypoint = image["OCIv1"]["config"]["Entrypoint"]
        (empty := folder / "empty").mkdir()
        self._volumes = {"/tmp": empty, "/var/tmp": empty}
        self._services = []

    def run(self, command, environment=(), volumes=()):
        return run(*self._command(command, environment, volumes))

    def start(self, arguments, environment, volumes=(), port=None):
        service = Process(self._command([*self.entrypoint, *arguments], environment, volumes))
        self.callback(service.stop)
        self._services.append(service)
        if port:
            wait_until_listening(f"127.0.0.1:{port}", service)

    def users(self):
        """Of the processes of the services, which must all be running."""
        assert all(service.alive for service in self._services)
        return {
            child.uids().effective
            for service in self._services
            for child in psutil.Process(service.pid).children(recursive=True)
            if "python" in child.exe()
        }

    def _command(self, command, environment, volumes):
        volumes = self._volumes | dict(volumes)
        return [
            *(shutil.which("buildah"), "run", "--isolation=chroot", "--cap-drop=ALL"),
            *(f"--env={name}={value}" for name, value in dict(environment).items()),
            *(f"--volume={source}:{target}:ro" for target, source in volumes.items()),
            *(self._name, "--", *command),
        ]


def decide_from_a_mail(client, office, console_url):
    """Needs all three services. The engine checks the input in a subprocess."""
    roles = ["ROLE_ADMIN", "ROLE_APPROVER"]
    client.call(SaveMemberRequest(member=Member(name="admin", roles=roles, email="a@example.com")))
    start = trigger(input_schema={"pattern": r"^(?=.*\d).{4}$"})
    flow = chain(start=start, q=ask("Ship {{ input }}?"), done=end("{{ steps.q.outcome }}"))
    started = client.run(flow, "A-12")
    link = text_of(office.received(1)[0]).split()[-1]
    assert link.startswith(f"{console_url}/decide/")
    visitor, path = Visitor("http://127.0.0.1:7478"), link.removeprefix(console_url)
    page = visitor.get(path)
    assert "Ship A-12?" in page.text
    files = re.findall(r'(?:href|src)="(/[^"]*\.(?:css|js|svg)[^"]*)"', page.text)
    assert {visitor.get(html.unescape(file)).status for file in files} == {200}
    assert visitor.post(path, decision="approve").status == 303
    assert until(lambda: client.get_run(started.id).output) == "approved"
