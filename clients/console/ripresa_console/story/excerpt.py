"""Reads as many of a run's steps as a page can show, in a time that does not grow with the run."""

import ripresa
from ripresa import Step
from ripresa.v1.run_service_pb2 import ListStepsRequest

# Of a run with more steps than this, only the first and the newest are read.
_ALL = 500
_FIRST, _NEWEST = 20, 40
# How many more, once the reader asks for some from the middle.
WINDOW = 200
_MOST_OPEN = 1_000
# A page of large steps holds few.
_MOST_PAGES = 8


async def read_open(client: ripresa.AsyncClient, run_id: str) -> tuple[list[Step], int]:
    """The steps that have not ended, and how many there are in all."""
    found = await client.call(ListStepsRequest(run_id=run_id, only_open=True, page_size=_MOST_OPEN))
    return list(map(Step, found.steps)), found.total_size


async def read_excerpt(
    client: ripresa.AsyncClient, run_id: str, total: int, window: int | None
) -> dict[int, Step]:
    """By position. `window` is the position from which the reader has asked for more."""
    steps = await _read(client, run_id, 0, total if total <= _ALL else _FIRST)
    if len(steps) < total:
        steps |= await read_newest(client, run_id)
        if window is not None:
            steps |= await _read(client, run_id, window, WINDOW)
    return steps


async def read_newest(client: ripresa.AsyncClient, run_id: str) -> dict[int, Step]:
    return await _read(client, run_id, -_NEWEST, _NEWEST)


async def _read(
    client: ripresa.AsyncClient, run_id: str, start: int, count: int
) -> dict[int, Step]:
    request = ListStepsRequest(run_id=run_id, start_position=start)
    steps: dict[int, Step] = {}
    for _ in range(_MOST_PAGES):
        request.page_size = count - len(steps)
        found = await client.call(request)
        steps |= {step.position: Step(step) for step in found.steps}
        request.page_token = found.next_page_token
        if not request.page_token or len(steps) >= count:
            break
    return steps
