"""How other commands find a running `ripresa dev`: by a private file that it keeps locked."""

import fcntl
import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs


class Dev(NamedTuple):
    address: str
    token: str
    mail: str


def _folder() -> Path:
    return platformdirs.user_state_path("ripresa")


@contextmanager
def announce(dev: Dev) -> Iterator[None]:
    _folder().mkdir(parents=True, exist_ok=True)
    prefix = f"dev-{time.time_ns()}-"
    with tempfile.NamedTemporaryFile("w", dir=_folder(), prefix=prefix, suffix=".json") as file:
        json.dump(dev._asdict(), file)
        file.flush()
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def find(address: str = "") -> Dev | None:
    """The one at this address, or with none the newest."""
    wanted = address.replace("localhost:", "127.0.0.1:")
    return next((dev for dev in running() if wanted in ("", dev.address)), None)


def running() -> Iterator[Dev]:
    """Newest first. One that was killed has left its file, but not its lock."""
    for path in sorted(_folder().glob("dev-*.json"), reverse=True):
        with suppress(FileNotFoundError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                yield Dev(**json.load(file))
