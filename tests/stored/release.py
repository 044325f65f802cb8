"""The last release, out of git, to run beside this version."""

import re
import subprocess

import pytest

from ripresa_cli.local.processes import ripresa
from tests.support.rig import clean_environment
from tests.support.shell import ROOT

COMMIT = re.search(r"^RELEASE := (\w+)$", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]


class Release:
    def __init__(self, folder):
        if subprocess.run(["git", "cat-file", "-e", f"{COMMIT}^{{commit}}"], cwd=ROOT).returncode:
            pytest.skip(f"This needs commit {COMMIT}: git fetch --unshallow")
        folder.mkdir()
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        # With these, a service runs the release's code on this environment's libraries.
        roots = [folder, *(folder / "clients" / name for name in ("python", "cli", "console"))]
        self.settings = {"PYTHONPATH": ":".join(map(str, roots))}

    def migrate(self, url):
        environment = clean_environment(database_url=url, **self.settings)
        subprocess.run(ripresa("migrate"), env=environment, check=True)
