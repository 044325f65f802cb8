"""Child processes that can be started again, and that never outlive their parent."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any


class Process:
    _child: subprocess.Popen[bytes]

    def __init__(
        self,
        command: Sequence[str],
        stop_with: int = signal.SIGTERM,
        account: str = "",
        **options: Any,
    ) -> None:
        self._command = command
        self._stop_with = stop_with
        self._account = account
        self._options = options
        self.start()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def start(self) -> None:
        self._child = subprocess.Popen(
            tied_to_parent(self._command, self._stop_with, self._account),
            stdin=subprocess.DEVNULL,
            # Ctrl-C reaches only the parent, which stops its children in order.
            start_new_session=True,
            **self._options,
        )

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def stop(self) -> None:
        self.signal(self._stop_with)
        try:
            self._child.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()


def tied_to_parent(command: Sequence[str], stop_with: int, account: str) -> list[str]:
    """Wraps a command so that it gets the signal `stop_with` when this process dies.

    `account` is `UID:GID`, or empty to stay the same user.
    """
    wrapper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("tie_to_parent.py"))]
    return [*wrapper, str(os.getpid()), str(int(stop_with)), account, *command]


def ripresa(*arguments: str) -> list[str]:
    """The command line that runs this very installation."""
    return [sys.executable, "-P", "-m", "ripresa_cli", *arguments]


def free_port(wanted: int = 0) -> int:
    """Raises `OSError` if the port is taken. 0 asks for any."""
    with socket.create_server(("127.0.0.1", wanted)) as server:
        # Reserve the port by leaving a connection in TIME_WAIT. For a minute the kernel will not
        # pick it as a free port, but a server that asks for it by number still gets it.
        with socket.create_connection(server.getsockname()):
            server.accept()[0].close()
        return int(server.getsockname()[1])


def exit_on_signals(*, is_failure: bool = False) -> None:
    """Turns a request to stop into an orderly exit, through every `with` and `finally`.

    If being stopped is a failure, the status is 128 plus the signal's number, as in a shell.
    """
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda got, _: sys.exit(128 + got if is_failure else 0))
