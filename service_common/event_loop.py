"""The services' event loop: uvloop, with one mend for gRPC.

gRPC's own thread writes a byte to a socket for each event, to wake the loop. The loop then handles
all the events, but reads only one byte. So in a burst the socket fills, that thread blocks, and no
call moves until hundreds of passes have emptied it. Beside 2,000 callers, that took a small run's
p99 from 0.1 to 1.7 seconds.
"""

import socket
from collections.abc import Callable
from functools import partial
from typing import Any

import uvloop


class EventLoop(uvloop.Loop):
    def add_reader(  # type: ignore[override]  # As uvloop declares it.
        self, fd: Any, callback: Callable[..., Any], *args: Any
    ) -> None:
        if isinstance(callback, partial) and "_handle_events" in repr(callback.func):
            callback = partial(_read_wake_ups, fd, callback)
        super().add_reader(fd, callback, *args)


def _read_wake_ups(source: socket.socket, handle_events: Callable[[], None]) -> None:
    """Leaves one for gRPC, which expects to find it."""
    if spare := len(source.recv(4_096, socket.MSG_PEEK)[1:]):
        source.recv(spare)
    handle_events()
