"""Renews an agent's leases, and sends its progress with them.

This has a thread and a connection of its own, so that a command which blocks the event loop does
not cost every command its lease.
"""

import threading
from collections.abc import Callable
from typing import Self

from ripresa.agents.functions import log
from ripresa.client import Client
from ripresa.errors import Error, Invalid
from ripresa.v1.command_service_pb2 import Renewal, RenewLeasesRequest

MOST_IN_A_CALL = 1_000
_RENEWALS_IN_A_LEASE = 4
# However often there is progress to send.
_LEAST_PAUSE_SECONDS = 0.1


class Leases:
    def __init__(self, client: Client) -> None:
        self._client = client
        # By lease: what to call when its command is to stop, and the progress that is not yet sent.
        self._held: dict[str, Callable[[], object]] = {}
        self._progress: dict[str, str] = {}
        self._seconds = 10.0
        self._wake, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_renewing, name="leases", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.clear()
        self._closed.set()
        self._wake.set()

    def set_length(self, seconds: float) -> None:
        if seconds != self._seconds:
            self._seconds = seconds
            self._wake.set()

    def hold(self, lease: str, stop: Callable[[], object]) -> None:
        self._held[lease] = stop

    def release(self, lease: str) -> None:
        del self._held[lease]
        self._progress.pop(lease, None)

    def report(self, lease: str, progress_json: str) -> None:
        if lease in self._held:
            self._progress[lease] = progress_json
            self._wake.set()

    def _keep_renewing(self) -> None:
        with self._client:
            while not self._closed.wait(_LEAST_PAUSE_SECONDS):
                self._wake.wait(self._seconds / _RENEWALS_IN_A_LEASE - _LEAST_PAUSE_SECONDS)
                self._wake.clear()
                leases = list(self._held)
                for first in range(0, len(leases), MOST_IN_A_CALL):
                    self._renew(leases[first : first + MOST_IN_A_CALL])

    def _renew(self, leases: list[str]) -> None:
        request = RenewLeasesRequest(
            renewals=[Renewal(lease=id, progress_json=self._progress.pop(id, "")) for id in leases]
        )
        try:
            response = self._client.call(request, timeout=self._seconds / 2)
        except Invalid as error:
            log.warning("progress was refused: %s", error)
            if any(each.progress_json for each in request.renewals):
                self._renew(leases)
        except Error:
            # The agent's other calls say that the engine is away.
            for each in request.renewals:
                if each.progress_json and each.lease in self._held:
                    self._progress.setdefault(each.lease, each.progress_json)
            self._wake.set()
        else:
            for lease in response.stop_leases:
                if stop := self._held.get(lease):
                    stop()
