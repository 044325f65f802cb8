"""A process beside the engine, for calls into a library that cannot be suspended.

It is started when first needed, makes one call at a time, and ends when the engine does.
"""

import asyncio
import contextlib
import os
import pickle
import resource
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from typing import Any

from engine_service.core.limits import MIB

_MOST_BYTES = 256 * MIB
_LENGTH_BYTES = 8


class Subprocess:
    def __init__(self, cpu_seconds: float = 5) -> None:
        self._cpu_seconds = cpu_seconds
        self._process: Process | None = None

    async def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """Raises `TimeoutError` or `MemoryError` for a call that takes too much."""
        if self._process is None or self._process.returncode is not None:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__),
                stdin=PIPE,
                stdout=PIPE,
                # Ctrl-C is for the engine, which may need this process while it drains.
                start_new_session=True,
            )
        # Kept only if it answers: one that is cut short would answer the next call instead.
        process, self._process = self._process, None
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps((function, arguments, self._cpu_seconds)))
            length = int.from_bytes(await process.stdout.readexactly(_LENGTH_BYTES))
            result, error = pickle.loads(await process.stdout.readexactly(length))
            self._process = process
        except asyncio.IncompleteReadError:
            raise _cause_of_death(await process.wait()) from None
        finally:
            if self._process is None and process.returncode is None:
                process.kill()
        if error:
            raise error
        return result


def _cause_of_death(status: int) -> Exception:
    if status == -signal.SIGPROF:
        return TimeoutError()
    # A library in Rust aborts when it can allocate no more, and overflows its stack with a fault.
    if status in (-signal.SIGABRT, -signal.SIGSEGV):
        return MemoryError()
    return ChildProcessError(f"the engine's subprocess ended with status {status}")


def _serve() -> None:
    os.nice(10)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments, cpu_seconds = pickle.load(sys.stdin.buffer)
            # The signal has no handler, so it ends the process wherever that is.
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
            try:
                answer = pickle.dumps((function(*arguments), None))
            except Exception as error:
                answer = pickle.dumps((None, error))
            signal.setitimer(signal.ITIMER_PROF, 0)
            sys.stdout.buffer.write(len(answer).to_bytes(_LENGTH_BYTES) + answer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
