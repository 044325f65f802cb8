"""The tutorial, followed line by line."""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.support.shell import ROOT, Shell
from tests.support.waiting import until

TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def plain(text):
    """Its lines, without the ids, times and spacing that differ from one run to the next."""
    text = re.sub(r"[0-9a-f-]{36}|\+?\d[\d.]*m?s\b", "", text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


class Reader:
    """Does what the page says. Only the ports are others, as this machine's may be in use."""

    def __init__(self, folder, stack):
        (folder / "examples").symlink_to(ROOT / "examples")
        self.shell, self._stack = Shell(folder, forks=False), stack
        self._dev = stack.enter_context(ExitStack())
        self._ids, self._last = {}, []

    def start_dev(self):
        self._dev.close()
        self._dev.enter_context(self.shell.dev())

    def type(self, line):
        match shlex.split(line, comments=True):
            case ["make", "dev"]:
                self.start_dev()
            case [".", ".venv/bin/activate"]:
                pass
            case [setting, *_] if setting.startswith("RIPRESA_TOKEN="):
                self._start_agent(line.replace(".venv/bin", str(Path(sys.executable).parent)))
            case ["ripresa", *arguments]:
                self._last = [self._ids.get(each, each) for each in arguments]
                self._printed = self.shell(*self._last)
                if found := re.search(r"(?s)run (\S+).*ripresa approve (\S+)", self._printed):
                    self._ids = {"RUN": found[1], "APPROVAL": found[2]}
            case _:
                raise AssertionError(f"cannot follow: {line}")

    def _start_agent(self, line):
        options = {"cwd": self.shell.folder, "env": self.shell.environment}
        agent = subprocess.Popen(
            ["bash", "-c", f"exec env {line}"], stdout=subprocess.PIPE, **options
        )
        self._stack.enter_context(agent)
        self._stack.callback(agent.terminate)
        assert b"waiting for commands" in agent.stdout.readline()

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
