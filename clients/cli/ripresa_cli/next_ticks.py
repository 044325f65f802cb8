"""Tells the run that waits for a schedule's next tick from others that have yet to start."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache

from ripresa import Client, NotFound
from ripresa.results import Run
from ripresa.v1.continuation_pb2 import WAIT_KIND_START


def without_next_ticks(client: Client, runs: Iterable[Run]) -> Iterator[Run]:
    @cache
    def next_tick(flow: str) -> datetime | None:
        try:
            return client.get_flow(flow).next_tick_time
        except NotFound:
            return None

    for run in runs:
        is_unstarted = run.version and run.proto.waiting.kind == WAIT_KIND_START
        if not (is_unstarted and run.start_time == next_tick(run.flow)):
            yield run
