"""Several engines on one port, to use a machine's cores. The kernel spreads the connections."""

import signal
import socket
import sys
import time
from typing import NoReturn

from ripresa_cli.local.processes import Process, exit_on_signals, ripresa
from ripresa_cli.output import Problem, say
from service_common.settings import host_and_port


def supervise_engines(count: int, address: str) -> NoReturn:
    """Runs this very command `count` times, and starts again one that dies."""
    host, port = host_and_port("RIPRESA_ADDRESS", address)
    try:
        # The engines bind with SO_REUSEPORT, so they would not notice another program on the port.
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError:
        raise Problem(f"cannot listen on {address}: is it free?") from None
    exit_on_signals()
    engines = [Process(ripresa(*sys.argv[1:], f"--process-number={n + 1}")) for n in range(count)]
    try:
        while True:
            time.sleep(0.5)
            for engine in engines:
                if not engine.alive:
                    say(f"engine process {engine.pid} stopped; starting another", err=True)
                    engine.start()
    finally:
        for engine in engines:
            engine.signal(signal.SIGTERM)  # All drain at once.
        for engine in engines:
            engine.stop()
