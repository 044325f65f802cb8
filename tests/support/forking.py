"""Starts `ripresa` as a fork of a process that has already imported it.

Imports are most of what a short-lived engine or command costs, and the tests start hundreds. A fork
is still a process of its own, which runs `main` and can be signalled and killed.
"""

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import subprocess
import sys
import threading

from ripresa_cli.main import main

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    [
        __name__,
        *("engine_service.startup", "gateway_worker.startup", "ripresa_console.startup"),
        *("ripresa.client", "ripresa.files.flow", "ripresa_cli.testing"),
    ]
)
# An exit status can be read only once, and starting a process reads those of all the others.
_STATUSES = threading.Lock()


def can_fork(environment):
    """Not if a variable is set that Python or a library may read as it is loaded."""
    changed = dict(environment.items() - os.environ.items())
    return all(name.startswith(("RIPRESA_", "XDG_", "PYTEST_")) for name in changed)


class Forked:
    """As much of `subprocess.Popen` as the tests need. The two streams are added to those files."""

    def __init__(self, arguments, environment, folder, stdout, stderr):
        self._arguments = arguments
        self._process = _SERVER.Process(
            target=_run, args=(arguments, environment, folder, stdout, stderr)
        )
        with _STATUSES:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _STATUSES:
            return self._process.exitcode

    def wait(self, timeout=None):
        if not multiprocessing.connection.wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self._arguments, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            # It may end at any moment, and is then reaped at once.
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, environment, folder, stdout, stderr):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate((stdout, stderr), start=1):
        with path.open("ab") as file:
            os.dup2(file.fileno(), number)
    threading.Thread(target=_end_with_the_tests, daemon=True).start()
    sys.argv = ["ripresa", *arguments]
    main()


def _end_with_the_tests():
    multiprocessing.parent_process().join()
    os._exit(1)
