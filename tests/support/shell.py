"""The `ripresa` command, as a user runs it."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

from tests.support.rig import clean_environment

ROOT = Path(__file__).parents[2]
RIPRESA = Path(sys.executable).with_name("ripresa")


class Shell:
    def __init__(self, folder, **settings):
        self.folder = folder
        self.environment = clean_environment(XDG_STATE_HOME=folder / "state", **settings)

    def __call__(self, *arguments, status=0):
        """What the command printed, to either stream."""
        done = subprocess.run(
            [RIPRESA, *map(str, arguments)],
            env=self.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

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
