"""The tutorial, followed line by line."""

import re
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack

from ripresa import DEFAULT_PORT
from ripresa_cli.local.processes import free_port
from tests.support.shell import ROOT, Shell
from tests.support.waiting import until

TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
AGENT_PORT = re.search(r"agent\.py (\d+)", TUTORIAL)[1]


def plain(text):
    """Its lines, without the ids, times and spacing that differ from one run to the next."""
    text = re.sub(r"[0-9a-f-]{36}|\+?\d[\d.]*m?s\b", "", text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


class Reader:
    """Does what the page says. Only the ports are others, as this machine's may be in use."""

    def __init__(self, folder, stack):
        (folder / "examples").symlink_to(ROOT / "examples")
        self.shell, self._stack = Shell(folder), stack
        self._dev = stack.enter_context(ExitStack())
        self._agent_port = str(free_port())
        self._ids, self._last = {}, []

    def start_dev(self):
        self._dev.close()
        self._dev.enter_context(self.shell.dev())

    def type(self, line):
        match shlex.split(line.replace(AGENT_PORT, self._agent_port), comments=True):
            case ["make", "dev"]:
                self.start_dev()
            case [".", ".venv/bin/activate"]:
                pass
            case [".venv/bin/python", *arguments]:
                command = [sys.executable, *arguments]
                agent = subprocess.Popen(command, cwd=self.shell.folder, stdout=subprocess.PIPE)
                self._stack.enter_context(agent)
                self._stack.callback(agent.terminate)
                assert b"listening" in agent.stdout.readline()
            case ["ripresa", *arguments]:
                self._last = [self._ids.get(each, each) for each in arguments]
                self._printed = self.shell(*self._last)
                if found := re.search(r"(?s)run (\S+).*ripresa approve (\S+)", self._printed):
                    self._ids = {"RUN": found[1], "APPROVAL": found[2]}
            case _:
                raise AssertionError(f"cannot follow: {line}")

    def see(self, text):
        def is_shown():
            if "\n".join(plain(text)) in "\n".join(plain(self._printed)):
                return True
            # A person types more slowly than a run goes on.
            assert self._last[0] == "show", self._printed
            self._printed = self.shell(*self._last)
            return False

        until(is_shown)


def test_the_tutorial_runs_as_written(tmp_path):
    with ExitStack() as stack:
        reader = Reader(tmp_path, stack)
        for prose, kind, block in re.findall(r"(?s)(.*?)```(\w+)\n(.*?)```", TUTORIAL):
            if "Ctrl-C" in prose:
                reader.start_dev()
            if kind == "yaml":
                (tmp_path / re.search(r"Put this in `(.+?)`", prose)[1]).write_text(block)
            elif kind == "text":
                reader.see(block)
            else:
                for line in block.splitlines():
                    reader.type(line)
        assert "srv-1" in str(reader.shell.json("show", "provision:web-1"))
        for flow in ("dunning", "nightly"):
            until(lambda flow=flow: "succeeded" in reader.shell("runs", "--flow", flow))


def test_its_agent_has_a_port_of_its_own_and_says_if_that_is_taken():
    assert int(AGENT_PORT) not in (DEFAULT_PORT, DEFAULT_PORT + 1)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [sys.executable, ROOT / "examples/agent.py", str(taken.getsockname()[1])]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "already in use" in line) == (1, True)
