"""The `ripresa` command, as a user runs it."""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.forking import Forked, can_fork
from tests.support.rig import clean_environment

ROOT = Path(__file__).parents[2]
RIPRESA = Path(sys.executable).with_name("ripresa")


class Shell:
    def __init__(self, folder, forks=True, **settings):
        self.folder, self._forks = folder, forks
        self.environment = clean_environment(XDG_STATE_HOME=folder / "state", **settings)

    def __call__(self, *arguments, status=0):
        """What the command printed, to either stream."""
        with tempfile.TemporaryDirectory() as scratch:
            files = Path(scratch, "stdout"), Path(scratch, "stderr")
            process = self._start(list(map(str, arguments)), *files)
            try:
                ended_with = process.wait(90)
            finally:
                process.kill()
            stdout, stderr = (file.read_text() for file in files)
        assert ended_with == status, stdout + stderr
        assert "Traceback" not in stderr
        return stdout + stderr

    def _start(self, arguments, stdout, stderr):
        if self._forks and can_fork(self.environment):
            return Forked(arguments, self.environment, self.folder, stdout, stderr)
        with stdout.open("wb") as out, stderr.open("wb") as err:
            return subprocess.Popen(
                [RIPRESA, *arguments], env=self.environment, cwd=self.folder, stdout=out, stderr=err
            )

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status))

    @contextlib.contextmanager
    def dev(self, *arguments, data="data"):
        """A running `ripresa dev`, and the line that it printed."""
        command = [RIPRESA, "dev", "--data", self.folder / data, "--port", "0", "--json"]
        command += arguments
        with subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE) as process:
            try:
                yield process, json.loads(process.stdout.readline())
            finally:
                process.terminate()
